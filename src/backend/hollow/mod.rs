//! A real control plane, operators and autoscaler, over fake nodes and on a clock that skips.

mod autoscaler;
mod control_plane;
mod driver;
mod gcs;
pub mod kept;
mod kubelets;
mod pace;
mod pod;
mod process;
mod scratch;
mod sidecars;
mod statuses;

use std::{path::PathBuf, time::Duration};

use control_plane::ControlPlane;
use driver::Run;
pub use scratch::Scratch;
use sidecars::Sidecars;

use super::{
    Backend, Driver, Error, Parts, Traits, addons, check_playable, check_size,
    kubernetes::{patiently, schema, writes},
    tools::{self, Tools},
};
use crate::{
    fleet::Fleet,
    scenario::{BackendName, Scenario, Stack},
};

/// Keeps one control plane for as long as the scenarios can share it.
pub struct Hollow {
    tools: Tools,
    plane: Option<ControlPlane>,
    /// A scenario has left cluster-scoped objects on it.
    is_spent: bool,
}

impl Hollow {
    pub fn new(tools: Tools) -> Self {
        Self { tools, plane: None, is_spent: false }
    }
}

impl Backend for Hollow {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Hollow, scenario)?;
        check_fit(&scenario.fleet)?;
        let (stack, python) = (&scenario.stack, self.tools.python(&scenario.stack.ray)?);
        let spoils = |plane: &ControlPlane| {
            patiently("look up kinds", writes::cluster_scoped(&plane.dock.client, scenario))
        };
        self.plane.take_if(|plane| {
            self.is_spent
                || !plane.has_the_add_ons_of(stack)
                || plane.check().is_err()
                || !matches!(spoils(plane), Ok(None))
        });
        let mut plane = match self.plane.take() {
            Some(plane) => plane,
            None => patiently("start a control plane", ControlPlane::start(&self.tools, stack))?,
        };
        patiently("restart the operator", async { plane.take_the_gates_of(stack) })?;
        self.is_spent = spoils(&plane)?.is_some();
        let plane = self.plane.insert(plane);
        patiently("check the queries", schema::check_queries(&plane.dock.client, scenario))?;
        let sidecars = Sidecars::new(plane.dock.clone(), python, stack.ray.clone());
        let traits = Traits {
            patience: Duration::from_mins(10),
            parts: parts(&self.tools, stack, true),
            ..Traits::default()
        };
        Ok(Box::new(Run::of_scenario(plane, sidecars, traits, scenario, seed)?))
    }
}

fn check_fit(fleet: &Fleet) -> Result<(), Error> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("the hollow backend needs Linux: use sim or kind".into()));
    }
    check_size(BackendName::Hollow, fleet.size())
}

fn parts(own: &Tools, stack: &Stack, skips_time: bool) -> Parts {
    let which = |own: &Option<PathBuf>, pinned: &str| {
        own.as_ref().map_or_else(|| pinned.into(), |path| format!("({})", path.display()))
    };
    let real = [
        Some(format!("the control plane of Kubernetes {}", which(&own.bin_dir, tools::KUBERNETES))),
        (!own.no_operator).then(|| format!("KubeRay {}", which(&own.operator, Stack::KUBERAY))),
        Some(format!("the autoscaler of Ray {}", which(&own.python, stack.ray.as_str()))),
    ];
    let fake = ["nodes", "containers", "Ray's GCS and raylets", "GKE's admission"].into_iter();
    Parts {
        real: real.into_iter().flatten().chain(addons::titles(stack)).collect(),
        fake: fake.chain(skips_time.then_some("the clock")).map(String::from).collect(),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::*;
    use crate::{
        manifest::{Kind, Schema},
        scenario::AddOn,
    };

    /// Kubernetes' own come first, so that their types keep their names.
    const KINDS: [(&str, &[&str]); 7] = [
        ("v1", &["Pod", "Node", "Service", "ConfigMap", "Secret", "ServiceAccount", "Event"]),
        ("apps/v1", &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]),
        ("batch/v1", &["Job", "CronJob"]),
        ("rbac.authorization.k8s.io/v1", &["Role", "RoleBinding"]),
        ("ray.io/v1", &["RayCluster", "RayJob", "RayService"]),
        ("ray.io/v1alpha1", &["RayCluster", "RayJob", "RayService"]),
        ("jobset.x-k8s.io/v1alpha2", &["JobSet"]),
    ];

    #[test]
    #[ignore = "needs `chipless setup --add-on jobset`"]
    fn the_bundled_schema_is_that_of_the_real_api_server() {
        let (tools, mut stack) = (Tools::default(), Stack::default());
        stack.add([AddOn::JobSet]);
        let plane = patiently("start", ControlPlane::start(&tools, &stack)).unwrap();
        let kinds = KINDS.into_iter().flat_map(|(api_version, names)| {
            names
                .iter()
                .map(move |&name| Kind { api_version: api_version.into(), name: name.into() })
        });
        let real = patiently("read", schema::of(&plane.dock.client, kinds)).unwrap();
        if std::env::var_os("CHIPLESS_TEST_RECORD").is_none() {
            return assert!(real == *Schema::bundled(), "CHIPLESS_TEST_RECORD=1 rewrites it");
        }
        let types = json!(real);
        let mut lines =
            types.as_object().unwrap().iter().map(|(name, it)| format!("{}: {it}", json!(name)));
        let text = format!("{{\n{}\n}}\n", lines.join(",\n"));
        std::fs::write("src/manifest/schema/fields.json", text).unwrap();
    }
}
