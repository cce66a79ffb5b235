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
mod sidecars;
mod statuses;
mod work_dir;

use std::{path::PathBuf, time::Duration};

use chipless_core::{
    driver::{BackendName, Driver, DriverInfo, Error, Parts},
    fleet::Fleet,
    stack::{KUBERAY, Stack},
};
use chipless_engine::{
    backend::{Backend, check_playable, check_size},
    scenario::Scenario,
};
use control_plane::ControlPlane;
use driver::HollowDriver;
pub use pace::HasWork;
use sidecars::Sidecars;
pub use work_dir::WorkDir;

use crate::{
    addons,
    kubernetes::{block_on_with_timeout, schema, writes},
    toolchain,
    toolchain::Toolchain,
};

/// Keeps one control plane for as long as the scenarios can share it.
pub struct Hollow {
    toolchain: Toolchain,
    has_work: HasWork,
    plane: Option<ControlPlane>,
    /// A scenario has left cluster-scoped objects on it.
    is_spent: bool,
}

impl Hollow {
    pub fn new(toolchain: Toolchain, has_work: HasWork) -> Self {
        Self { toolchain, has_work, plane: None, is_spent: false }
    }
}

impl Backend for Hollow {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Hollow, scenario)?;
        check_fit(&scenario.fleet)?;
        let (stack, python) = (&scenario.stack, self.toolchain.python(&scenario.stack.ray)?);
        let spoils = |plane: &ControlPlane| {
            block_on_with_timeout(
                "look up kinds",
                writes::cluster_scoped(&plane.api.client, scenario),
            )
        };
        self.plane.take_if(|plane| {
            self.is_spent
                || !plane.has_the_add_ons_of(stack)
                || plane.check().is_err()
                || !matches!(spoils(plane), Ok(None))
        });
        let mut plane = match self.plane.take() {
            Some(plane) => plane,
            None => block_on_with_timeout(
                "start a control plane",
                ControlPlane::start(&self.toolchain, stack),
            )?,
        };
        block_on_with_timeout("restart the operator", async { plane.take_the_gates_of(stack) })?;
        self.is_spent = spoils(&plane)?.is_some();
        let plane = self.plane.insert(plane);
        block_on_with_timeout(
            "check the queries",
            schema::check_queries(&plane.api.client, scenario),
        )?;
        let sidecars = Sidecars::new(plane.api.clone(), python, stack.ray.clone());
        let info = DriverInfo {
            default_timeout: Duration::from_mins(10),
            parts: parts(&self.toolchain, stack, true),
            ..DriverInfo::default()
        };
        Ok(Box::new(HollowDriver::of_scenario(
            plane,
            sidecars,
            info,
            scenario,
            seed,
            self.has_work,
        )?))
    }
}

fn check_fit(fleet: &Fleet) -> Result<(), Error> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("the hollow backend needs Linux: use sim or kind".into()));
    }
    check_size(BackendName::Hollow, fleet.size())
}

fn parts(own: &Toolchain, stack: &Stack, skips_time: bool) -> Parts {
    let which = |own: &Option<PathBuf>, pinned: &str| {
        own.as_ref().map_or_else(|| pinned.into(), |path| format!("({})", path.display()))
    };
    let real = [
        Some(format!(
            "the control plane of Kubernetes {}",
            which(&own.bin_dir, toolchain::KUBERNETES)
        )),
        (!own.no_operator).then(|| format!("KubeRay {}", which(&own.operator, KUBERAY.version))),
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
    use chipless_core::{
        manifest::{Kind, Schema},
        stack::AddOn,
    };
    use itertools::Itertools;
    use serde_json::json;

    use super::*;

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
        let (toolchain, mut stack) = (Toolchain::default(), Stack::default());
        stack.add(AddOn::named("jobset"));
        let plane =
            block_on_with_timeout("start", ControlPlane::start(&toolchain, &stack)).unwrap();
        let kinds = KINDS.into_iter().flat_map(|(api_version, names)| {
            names
                .iter()
                .map(move |&name| Kind { api_version: api_version.into(), name: name.into() })
        });
        let real = block_on_with_timeout("read", schema::of(&plane.api.client, kinds)).unwrap();
        if std::env::var_os("CHIPLESS_TEST_RECORD").is_none() {
            return assert!(real == *Schema::bundled(), "CHIPLESS_TEST_RECORD=1 rewrites it");
        }
        let types = json!(real);
        let mut lines =
            types.as_object().unwrap().iter().map(|(name, it)| format!("{}: {it}", json!(name)));
        let text = format!("{{\n{}\n}}\n", lines.join(",\n"));
        std::fs::write("../core/src/manifest/schema/fields.json", text).unwrap();
    }
}
