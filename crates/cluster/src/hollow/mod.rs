//! The hollow backend runs a real control plane, real operators and the real autoscaler over fake
//! nodes. Its clock skips idle time.

mod autoscaler;
mod clock;
mod control_plane;
mod dashboards;
mod dra;
mod driver;
mod dry_runs;
mod gcs;
mod idleness;
pub mod kept;
mod kubelets;
mod launcher;
mod leases;
mod process;
mod sandbox;
mod sidecars;
mod statuses;
mod supervisor;
mod threads;
mod tracebacks;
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
use control_plane::{ControlPlane, Needs};
use driver::{HollowDriver, OwnControlPlane};
pub use dry_runs::DryRuns;
use launcher::LauncherDriver;
pub(crate) use sandbox::NAMESPACES;
#[cfg(target_os = "linux")]
pub use sandbox::run as run_sandbox;
use sidecars::Sidecars;
use supervisor::Purpose;
pub use work_dir::WorkDir;

use crate::{
    controllers,
    kubernetes::{LAG, block_on_with_timeout, schema, writes},
    prerequisites, toolchain,
    toolchain::Toolchain,
};

/// Keeps one control plane for as long as the scenarios can share it.
pub struct HollowBackend {
    toolchain: Toolchain,
    plane: Option<ControlPlane>,
    /// Whether a scenario has left cluster-scoped objects on the control plane.
    has_cluster_scoped_objects: bool,
}

impl HollowBackend {
    pub fn new(toolchain: Toolchain) -> Self {
        Self { toolchain, plane: None, has_cluster_scoped_objects: false }
    }
}

impl Backend for HollowBackend {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Hollow, scenario)?;
        if scenario.uses_the_launcher() {
            // An idle control plane would only take memory.
            self.plane = None;
            return Ok(Box::new(LauncherDriver::new(&self.toolchain, scenario, seed)?));
        }
        let (toolchain, stack) = (&self.toolchain, &scenario.stack);
        check_supported(&scenario.fleet)?;
        check_ray_installed(toolchain, stack)?;
        let writes_cluster_scoped = |plane: &ControlPlane| {
            writes::cluster_scoped_kind(&plane.api.client, scenario).map(|kind| kind.is_some())
        };
        let needs = Needs::of(scenario);
        let is_reusable = |plane: &ControlPlane| {
            !self.has_cluster_scoped_objects
                && plane.can_run(stack, needs)
                && matches!(writes_cluster_scoped(plane), Ok(false))
        };
        let load_ray = |plane: &ControlPlane| {
            let mut clusters = scenario.ray_clusters();
            let Some((cluster, options)) =
                clusters.find_map(|it| Some((&it.name, it.autoscaling.as_ref()?)))
            else {
                return Ok(());
            };
            Sidecars::new(plane, toolchain, &stack.ray).prepare(cluster, options)
        };
        let mut plane = match self.plane.take().filter(is_reusable) {
            Some(plane) => load_ray(&plane).map(|()| plane)?,
            None => ControlPlane::start(toolchain, stack, Purpose::Scenarios, needs, load_ray)?,
        };
        plane.set_gates(toolchain, stack)?;
        self.has_cluster_scoped_objects = writes_cluster_scoped(&plane)?;
        let plane = self.plane.insert(plane);
        block_on_with_timeout(
            "check the queries",
            schema::check_queries(&plane.api.client, scenario),
        )?;
        let info = scenario_info(plane, toolchain, stack);
        let sidecars = Sidecars::new(plane, toolchain, &stack.ray);
        let own = OwnControlPlane { sidecars, plane };
        Ok(Box::new(HollowDriver::for_scenario(own, info, scenario, seed)?))
    }
}

fn check_supported(fleet: &Fleet) -> Result<(), Error> {
    prerequisites::check_linux()?;
    check_size(BackendName::Hollow, fleet.initial_host_count())
}

fn check_ray_installed(toolchain: &Toolchain, stack: &Stack) -> Result<(), Error> {
    if !stack.omits_kuberay {
        toolchain.python(&stack.ray)?;
    }
    Ok(())
}

fn scenario_info(plane: &ControlPlane, toolchain: &Toolchain, stack: &Stack) -> DriverInfo {
    let mut info = DriverInfo {
        default_timeout: Duration::from_mins(10),
        parts: parts(toolchain, stack),
        ..DriverInfo::default()
    };
    if plane.supervisor.clock.is_some() {
        info.parts.fake.push("the clock".into());
    } else {
        info.lag = LAG;
        info.parts.real.push("the clock".into());
    }
    if let Some(why) = &plane.why_real_time {
        tracing::warn!("playing in real time, because {why}");
        info.notes.push(format!("played in real time, because {why}"));
    }
    info
}

/// Lists the real and the fake parts of a hollow cluster, for reports.
fn parts(toolchain: &Toolchain, stack: &Stack) -> RealAndFakeParts {
    let version = |own: &Option<PathBuf>, pinned: &str| match own {
        Some(path) => format!("({})", path.display()),
        None => pinned.into(),
    };
    let kubernetes = version(&toolchain.bin_dir, toolchain::KUBERNETES);
    let mut real = vec![format!("the control plane of Kubernetes {kubernetes}")];
    let mut fake = vec!["nodes".into(), "containers".into()];
    if !stack.omits_kuberay {
        let ray = version(&toolchain.python, stack.ray.as_str());
        real.push(format!("{} {}", KUBERAY.title, version(&toolchain.operator, KUBERAY.version)));
        real.push(format!("the autoscaler of Ray {ray}"));
        fake.push("Ray's GCS and raylets".into());
    }
    real.extend(controllers::titles(stack));
    fake.push("GKE's admission".into());
    RealAndFakeParts { real, fake }
}
