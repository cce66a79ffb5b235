//! [`Sidecars`] runs the autoscaler sidecar of each RayCluster's head pod, and schedules its
//! rounds.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use chipless_core::{
    driver::Error,
    ray::{Autoscaling, RayVersion},
    units::Name,
};
use chipless_fakes::ray::TIME_BETWEEN_QUIET_ROUNDS;

use super::{
    autoscaler::{Autoscaler, AutoscalerConfig, Head, SpareAutoscaler, Spares},
    control_plane::ControlPlane,
    gcs::{GcsServer, PodIdentity, RoundCalls},
    kubelets::Kubelets,
    process::Component,
    sandbox::ApiEndpoint,
    supervisor::{Purpose, Supervisor},
    tracebacks,
};
use crate::{
    kubernetes::{ClusterCache, block_on_with_timeout},
    runtime,
    toolchain::Toolchain,
};

pub struct Sidecars {
    api: ApiEndpoint,
    supervisor: Rc<Supervisor>,
    toolchain: Toolchain,
    ray: RayVersion,
    running: BTreeMap<Name, Autoscaler>,
    spares: Spares,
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
            spares: plane.spares.clone(),
        }
    }

    pub fn stop(&mut self, cluster: &Name) {
        let process = self.supervisor.take(&Component::Autoscaler(cluster.clone()));
        if let Some((autoscaler, mut process)) = self.running.remove(cluster).zip(process)
            && process.check_running().is_ok()
            && !process.is_stopped()
            && self.supervisor.purpose == Purpose::Scenarios
            && let Ok(Ok(spare)) =
                runtime::block_on(async { Ok(autoscaler.release(process).await) })
        {
            self.spares.add(spare);
        }
    }

    /// Begins to load an autoscaler for a cluster whose head is yet to start.
    pub fn prepare(&self, cluster: &Name, options: &Autoscaling) -> Result<(), Error> {
        self.spares.add(self.spare_for(cluster, options)?);
        Ok(())
    }

    fn spare_for(&self, cluster: &Name, options: &Autoscaling) -> Result<SpareAutoscaler, Error> {
        let config = AutoscalerConfig {
            python: self.toolchain.python(&self.ray)?,
            env: options.env.clone(),
        };
        match self.spares.take(&config) {
            Some(spare) => Ok(spare),
            None => SpareAutoscaler::spawn(&self.api, config, cluster, self.supervisor.purpose),
        }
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
                let spare = self.spare_for(name, options)?;
                let start = spare.assign(&self.api.client, component.clone(), &head, server);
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
        for cluster in Vec::from_iter(self.running.keys().cloned()) {
            self.stop(&cluster);
        }
        self.supervisor.kill_autoscalers();
    }
}
