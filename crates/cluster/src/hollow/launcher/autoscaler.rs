//! Runs the head's `monitor.py`, and answers it for the cloud and for the GCS.

use std::time::Duration;

use chipless_core::driver::{Driver, Error};
use serde_json::Value;

use super::{
    LauncherDriver,
    program::{RayProgram, Request},
};
use crate::hollow::{
    gcs::{GcsServer, PodIdentity},
    tracebacks,
};

const MONITOR_FLAGS: [&str; 4] = [
    "--gcs-address=127.0.0.1:6379",
    "--autoscaling-config=~/ray_bootstrap_config.yaml",
    "--logs-dir=/tmp/ray/logs",
    "--logging-filename=",
];

pub struct Autoscaler {
    pub program: RayProgram,
    /// This is absent until the head is up.
    gcs: Option<GcsServer>,
    has_reported: bool,
}

impl Autoscaler {
    pub fn new(program: RayProgram) -> Self {
        Self { program, gcs: None, has_reported: false }
    }
}

impl LauncherDriver {
    /// Lets the autoscaler run until all its threads wait.
    pub(super) fn wake_autoscaler(&mut self, is_round_due: bool) -> Result<(), Error> {
        let Some(mut autoscaler) = self.autoscaler.take() else { return Ok(()) };
        let served = self.serve_autoscaler(&mut autoscaler, is_round_due);
        self.autoscaler = Some(autoscaler);
        served
    }

    fn serve_autoscaler(
        &mut self,
        autoscaler: &mut Autoscaler,
        is_round_due: bool,
    ) -> Result<(), Error> {
        let Autoscaler { program, gcs, has_reported } = autoscaler;
        let gcs = match gcs {
            Some(gcs) => gcs,
            None => gcs.insert(self.start_autoscaler(program)?),
        };
        self.show_ray_to(gcs);
        program.wake(self.now(), is_round_due, std::mem::take(&mut self.head_files))?;
        loop {
            let request = program.next_request()?;
            let changes = self.project.observations.len();
            let calls = gcs.end_round();
            *has_reported |= calls.has_reported;
            self.project.stop_ray(&calls.nodes_to_stop)?;
            let answer = match request {
                Request::Idle { .. } => return Ok(()),
                Request::RoundEnded { interval, is_busy } => {
                    let log = (!*has_reported).then(|| program.process.log());
                    if let Some(error) = log.as_deref().and_then(tracebacks::last_exception) {
                        self.note(format!("a round of the autoscaler failed: {error}"));
                    }
                    let interval = Duration::try_from_secs_f64(interval).unwrap_or_default();
                    self.project.end_round(interval, std::mem::take(has_reported), is_busy);
                    Value::Null
                }
                Request::Ended { .. } => return Err(program.process.crash()),
                request => self.answer_for_the_cloud(&request)?.unwrap_or_default(),
            };
            if self.project.observations.len() > changes {
                self.show_ray_to(gcs);
            }
            program.answer(&answer)?;
        }
    }

    /// Starts the version that the head's `ray start` asked for, and returns its GCS.
    fn start_autoscaler(&self, program: &mut RayProgram) -> Result<GcsServer, Error> {
        let mut starts = self.project.raylets.values().map(|raylet| &raylet.start);
        let is_v2 = starts.any(|start| start.is_head() && start.runs_v2());
        let gcs = GcsServer::new(is_v2);
        program.serve(gcs.clone())?;
        program.start(&[&[if is_v2 { "v2" } else { "v1" }], &MONITOR_FLAGS[..]].concat())?;
        Ok(gcs)
    }

    fn show_ray_to(&self, server: &GcsServer) {
        let Some(gcs) = self.project.gcs() else { return };
        server.begin_round(self.now(), gcs, |host| {
            let raylet = self.project.raylets.get(host)?;
            Some(PodIdentity {
                key: raylet.key.clone(),
                name: raylet.instance_id.clone(),
                group: raylet.node_type.clone(),
                address: raylet.address.to_string(),
                is_head: raylet.start.is_head(),
            })
        });
    }
}
