//! The hollow backend runs a real control plane, real operators and the real autoscaler over fake
//! nodes. Its clock skips idle time.

mod autoscaler;
mod control_plane;
mod driver;
mod gcs;
pub mod kept;
mod kubelets;
mod process;
mod sandbox;
mod sidecars;
mod statuses;
mod time_skip;
mod work_dir;

use std::{path::PathBuf, time::Duration};

use chipless_core::{
    driver::{BackendName, Driver, DriverInfo, Error, RealAndFakeParts},
    fleet::Fleet,
    stack::{KUBERAY, Stack},
};
use chipless_engine::{
    backend::{Backend, check_playable, check_size},
    scenario::Scenario,
};
use control_plane::ControlPlane;
use driver::{HollowDriver, OwnControlPlane};
use sidecars::Sidecars;
pub use time_skip::HasWork;
pub use work_dir::WorkDir;

use crate::{
    addons,
    kubernetes::{block_on_with_timeout, schema, writes},
    toolchain,
    toolchain::Toolchain,
};

/// Keeps one control plane for as long as the scenarios can share it.
pub struct HollowBackend {
    toolchain: Toolchain,
    has_work: HasWork,
    plane: Option<ControlPlane>,
    /// Whether a scenario has left cluster-scoped objects on the control plane.
    has_cluster_scoped_objects: bool,
}

impl HollowBackend {
    pub fn new(toolchain: Toolchain, has_work: HasWork) -> Self {
        Self { toolchain, has_work, plane: None, has_cluster_scoped_objects: false }
    }
}

impl Backend for HollowBackend {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Hollow, scenario)?;
        check_supported(&scenario.fleet)?;
        let stack = &scenario.stack;
        let python = self.toolchain.python(&stack.ray)?;
        let writes_cluster_scoped = |plane: &ControlPlane| {
            writes::cluster_scoped_kind(&plane.api.client, scenario).map(|kind| kind.is_some())
        };
        let is_reusable = !self.has_cluster_scoped_objects
            && self.plane.as_mut().is_some_and(|plane| {
                plane.has_same_add_ons(stack)
                    && plane.check().is_ok()
                    && matches!(writes_cluster_scoped(plane), Ok(false))
            });
        if !is_reusable {
            self.plane = None;
        }
        let mut plane = match self.plane.take() {
            Some(plane) => plane,
            None => block_on_with_timeout(
                "start a control plane",
                ControlPlane::start(&self.toolchain, stack),
            )?,
        };
        block_on_with_timeout("restart the operator", async { plane.set_feature_gates(stack) })?;
        self.has_cluster_scoped_objects = writes_cluster_scoped(&plane)?;
        let plane = self.plane.insert(plane);
        block_on_with_timeout(
            "check the queries",
            schema::check_queries(&plane.api.client, scenario),
        )?;
        let sidecars = Sidecars::new(plane.api.clone(), python, stack.ray.clone());
        let mut parts = parts(&self.toolchain, stack);
        parts.fake.push("the clock".into());
        let info =
            DriverInfo { default_timeout: Duration::from_mins(10), parts, ..DriverInfo::default() };
        let own = OwnControlPlane { plane, sidecars };
        Ok(Box::new(HollowDriver::for_scenario(own, info, scenario, seed, self.has_work)?))
    }
}

fn check_supported(fleet: &Fleet) -> Result<(), Error> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("the hollow backend needs Linux: use sim or kind".into()));
    }
    check_size(BackendName::Hollow, fleet.initial_host_count())
}

/// Lists the real and the fake parts of a hollow cluster, for reports.
fn parts(toolchain: &Toolchain, stack: &Stack) -> RealAndFakeParts {
    let version = |own: &Option<PathBuf>, pinned: &str| match own {
        Some(path) => format!("({})", path.display()),
        None => pinned.into(),
    };
    let kubernetes = version(&toolchain.bin_dir, toolchain::KUBERNETES);
    let mut real = vec![format!("the control plane of Kubernetes {kubernetes}")];
    if !toolchain.no_operator {
        real.push(format!("{} {}", KUBERAY.title, version(&toolchain.operator, KUBERAY.version)));
    }
    real.push(format!("the autoscaler of Ray {}", version(&toolchain.python, stack.ray.as_str())));
    real.extend(addons::titles(stack));
    let fake = ["nodes", "containers", "Ray's GCS and raylets", "GKE's admission"];
    RealAndFakeParts { real, fake: fake.map(String::from).into() }
}

#[cfg(test)]
mod tests {
    use chipless_core::{
        manifest::{Kind, Schema},
        stack::AddOn,
    };

    use super::*;

    /// Kubernetes' own kinds come first, so that their types keep their names.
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
        let toolchain = Toolchain::default();
        let mut stack = Stack::default();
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
        std::fs::write("../core/src/manifest/schema/fields.txt", real.to_text()).unwrap();
    }
}
