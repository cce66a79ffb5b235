//! A real control plane, operator and autoscaler, over fake nodes and on a clock that skips.

mod autoscaler;
mod control_plane;
mod driver;
mod gcs;
mod kubelets;
mod pace;
mod process;
pub mod tools;

use control_plane::ControlPlane;
use driver::Run;
pub use tools::Tools;

use super::{Backend, Driver, Error, kubernetes::patiently};
use crate::scenario::Scenario;

/// Each is a Node and a Lease to write.
const MAX_HOSTS: u64 = 5000;

/// Keeps one control plane for as long as the operator's gates stay the same.
pub struct Hollow {
    tools: Tools,
    plane: Option<ControlPlane>,
}

impl Hollow {
    pub fn new(tools: Tools) -> Self {
        Self { tools, plane: None }
    }
}

impl Backend for Hollow {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        if !cfg!(target_os = "linux") {
            return Err(Error::Environment(
                "the hollow backend needs Linux: use sim or kind".into(),
            ));
        }
        if scenario.fleet.size() > MAX_HOSTS {
            return Err(Error::Unsupported(format!(
                "hollow runs {MAX_HOSTS} hosts at most, and this fleet has {}",
                scenario.fleet.size()
            )));
        }
        let (python, gates) =
            (self.tools.python(&scenario.stack.ray)?, scenario.stack.gates_flag());
        self.plane.take_if(|plane| plane.gates != gates || plane.check().is_err());
        let plane = match self.plane.take() {
            Some(plane) => plane,
            None => patiently("start a control plane", ControlPlane::start(&self.tools, gates))?,
        };
        Ok(Box::new(Run::start(self.plane.insert(plane), &self.tools, python, scenario, seed)?))
    }
}
