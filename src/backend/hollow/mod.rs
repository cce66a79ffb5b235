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
    Backend, Driver, Error, Parts, Traits, addons,
    kubernetes::{patiently, writes},
    tools::{self, Tools},
};
use crate::{
    fleet::Fleet,
    scenario::{Scenario, Stack},
};

/// Each is a Node and a Lease to write.
const MAX_HOSTS: u64 = 5000;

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
        check_fit(&scenario.fleet)?;
        if let Some(it) =
            scenario.manifests().find(|it| it.kind.is("RayJob") || it.kind.is("RayService"))
        {
            return Err(Error::Unsupported(format!(
                "{} {} needs Ray's dashboard, which hollow lacks",
                it.kind, it.name
            )));
        }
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
        let sidecars = Sidecars::new(plane.dock.clone(), python, stack.ray.clone());
        let traits = Traits {
            patience: Duration::from_mins(10),
            parts: parts(&self.tools, stack, true),
            ..Traits::default()
        };
        Ok(Box::new(Run::of_scenario(self.plane.insert(plane), sidecars, traits, scenario, seed)?))
    }
}

fn check_fit(fleet: &Fleet) -> Result<(), Error> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("the hollow backend needs Linux: use sim or kind".into()));
    }
    match fleet.size() {
        ..=MAX_HOSTS => Ok(()),
        size => Err(Error::Unsupported(format!(
            "hollow runs {MAX_HOSTS} hosts at most, and this fleet has {size}"
        ))),
    }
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
