//! [`Sidecars`] runs the autoscaler sidecar of each RayCluster's head pod, and schedules its
//! rounds.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use chipless_core::{driver::Error, ray::RayVersion, units::Name};
use chipless_fakes::ray::TIME_BETWEEN_QUIET_ROUNDS;

use super::{
    autoscaler::{Autoscaler, Head, SpareAutoscaler},
    control_plane::ControlPlane,
    gcs::{GcsServer, PodIdentity, RoundCalls},
    kubelets::Kubelets,
    process::Component,
    sandbox::ApiEndpoint,
    supervisor::Supervisor,
    tracebacks,
};
use crate::{
    kubernetes::{ClusterCache, block_on_with_timeout},
    toolchain::Toolchain,
};

pub struct Sidecars {
    api: ApiEndpoint,
    supervisor: Rc<Supervisor>,
    toolchain: Toolchain,
    ray: RayVersion,
    running: BTreeMap<Name, Autoscaler>,
    pub spare: Option<SpareAutoscaler>,
}

/// The result of one round of an autoscaler.
#[derive(Default)]
pub struct RoundOutcome {
    pub calls: RoundCalls,
    /// Why the autoscaler did not finish the round.
    pub failure: Option<String>,
}

impl Sidecars {
    pub fn new(plane: &ControlPlane, toolchain: &Toolchain, ray: &RayVersion) -> Self {
        Self {
            api: plane.api.clone(),
            supervisor: plane.supervisor.clone(),
            toolchain: toolchain.clone(),
            ray: ray.clone(),
            running: BTreeMap::new(),
            spare: None,
        }
    }

    pub fn stop(&mut self, cluster: &Name) {
        self.supervisor.kill(&Component::Autoscaler(cluster.clone()));
        self.running.remove(cluster);
    }

    /// Runs one round of a cluster's autoscaler, and plans the next. Its timers may be as late
    /// as `lateness`.
    pub fn run_round(
        &mut self,
        name: &Name,
        lateness: Duration,
        cache: &mut ClusterCache,
        kubelets: &mut Kubelets,
    ) -> Result<RoundOutcome, Error> {
        let now = cache.now();
        let ClusterCache { world, fakes, connection, .. } = cache;
        let (Some(cluster), Some(head), Some(gcs)) =
            (world.ray.cluster(name), world.pods.ray_head(name), fakes.nodes.gcs(name))
        else {
            return Ok(RoundOutcome::default());
        };
        let Some(options) = &cluster.autoscaling else { return Ok(RoundOutcome::default()) };
        // After a long silence, it runs only as often as keeps its timers on time.
        let latest = now + TIME_BETWEEN_QUIET_ROUNDS.max(lateness);
        let deadline = || Some(gcs.next_idle_deadline(now, world, latest));
        fakes.rounds.finish(now, name, cluster.round_interval(), true, deadline);

        let is_v2 = self.ray.runs_v2(options.version);
        let running = self.running.remove(name);
        let server = running
            .as_ref()
            .map_or_else(|| GcsServer::new(is_v2), |autoscaler| autoscaler.gcs.clone());
        server.begin_round(now, gcs, |pod| {
            let seen = world.pods.get(pod)?;
            Some(PodIdentity {
                key: pod.clone(),
                name: connection.scope.split(pod).1.into(),
                group: seen.ray_group().into(),
                address: kubelets.address_of(pod).to_string(),
                is_head: seen.worker().is_none(),
            })
        });

        let component = Component::Autoscaler(name.clone());
        let mut autoscaler = match running {
            Some(autoscaler) => autoscaler,
            None => {
                self.supervisor.kill(&component);
                let (namespace, cluster) = connection.scope.split(name);
                let head = Head { namespace, cluster, pod: connection.scope.split(&head.name).1 };
                let spare = match self.spare.take_if(|spare| spare.is_for(name, &options.env)) {
                    Some(spare) => spare,
                    None => {
                        let python = self.toolchain.python(&self.ray)?;
                        SpareAutoscaler::spawn(&self.api, &python, name, &options.env)?
                    }
                };
                let start = spare.assign(&self.api.client, &head, server);
                let (autoscaler, process) = block_on_with_timeout("start the autoscaler", start)?;
                self.supervisor.adopt(process, None)?;
                autoscaler
            }
        };
        let finished = block_on_with_timeout("see the autoscaler finish a round", async {
            Ok(autoscaler.run_round(self.supervisor.wall_time()).await)
        })?;
        if finished.is_err() {
            return Err(self.supervisor.exit_error_of(&component));
        }
        block_on_with_timeout("see what the autoscaler wrote", connection.catch_up_with(name))?;

        let calls = autoscaler.gcs.end_round();
        self.running.insert(name.clone(), autoscaler);
        let exception = || tracebacks::last_exception(&self.supervisor.log_of(&component)?);
        let failure = if calls.has_reported { None } else { exception() };
        let failure = failure.map(|error| format!("a round of the autoscaler failed: {error}"));
        Ok(RoundOutcome { calls, failure })
    }
}

/// The control plane may serve another scenario.
impl Drop for Sidecars {
    fn drop(&mut self) {
        self.supervisor.kill_autoscalers();
    }
}
