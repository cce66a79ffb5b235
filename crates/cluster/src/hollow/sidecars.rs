//! [`Sidecars`] runs the autoscaler sidecar of each RayCluster's head pod, and schedules its
//! rounds.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use chipless_core::{
    driver::Error,
    ray::RayVersion,
    units::{Name, Time},
};
use chipless_fakes::ray::gcs::Raylet;

use super::{
    autoscaler::{Autoscaler, AutoscalerConfig},
    gcs::{GcsServer, PodIdentity, RoundCalls},
    kubelets::Kubelets,
    process::Process,
    sandbox::ApiEndpoint,
};
use crate::kubernetes::{ClusterCache, block_on_with_timeout};

/// The longest jump between rounds, since the autoscaler has timers of its own.
const MAX_TIME_BETWEEN_ROUNDS: Duration = Duration::from_mins(1);

pub struct Sidecars {
    api: ApiEndpoint,
    python: PathBuf,
    ray: RayVersion,
    running: BTreeMap<Name, Autoscaler>,
}

/// The result of one round of an autoscaler.
#[derive(Default)]
pub struct RoundOutcome {
    pub calls: RoundCalls,
    /// Why the autoscaler did not finish the round.
    pub failure: Option<String>,
}

impl Sidecars {
    pub fn new(api: ApiEndpoint, python: PathBuf, ray: RayVersion) -> Self {
        Self { api, python, ray, running: BTreeMap::new() }
    }

    pub fn processes(&self) -> impl Iterator<Item = (String, &Process)> {
        self.running
            .iter()
            .map(|(cluster, autoscaler)| (format!("{cluster}.autoscaler"), &autoscaler.process))
    }

    pub fn stop(&mut self, cluster: &Name) {
        self.running.remove(cluster);
    }

    /// Runs one round of a cluster's autoscaler, and plans the next.
    pub fn run_round(
        &mut self,
        name: &Name,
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
        let idle_deadline = |(pod, raylet): (&Name, &Raylet)| -> Option<Time> {
            let (_, group) = world.ray.group(&world.pods.get(pod)?.worker()?.group)?;
            Some(raylet.idle_since()? + group.idle_timeout).filter(|&deadline| deadline >= now)
        };
        let deadline =
            || gcs.nodes().filter_map(idle_deadline).chain([now + MAX_TIME_BETWEEN_ROUNDS]).min();
        fakes.rounds.finish(now, name, cluster.round_interval(), true, deadline);

        let is_v2 = self.ray.runs_v2(options.version);
        let running = self.running.remove(name);
        let server = running
            .as_ref()
            .map_or_else(|| GcsServer::new(is_v2), |autoscaler| autoscaler.gcs.clone());
        server.begin_round(now, gcs, |pod| {
            let seen = world.pods.get(pod)?;
            Some(PodIdentity {
                name: connection.scope.split(pod).1.into(),
                group: seen.ray_group().into(),
                address: kubelets.address_of(pod).to_string(),
                is_head: seen.worker().is_none(),
            })
        });

        let (namespace, cluster) = connection.scope.split(name);
        let head = connection.scope.split(&head.name).1;
        let config =
            AutoscalerConfig { python: &self.python, namespace, cluster, head, env: &options.env };
        let has_run = running.is_some();
        let mut autoscaler = match running {
            Some(autoscaler) => autoscaler,
            None => block_on_with_timeout(
                "start the autoscaler",
                Autoscaler::start(now, &self.api, &config, server),
            )?,
        };
        let finished = block_on_with_timeout("see the autoscaler finish a round", async {
            Ok(autoscaler.run_round(now).await)
        })?;
        block_on_with_timeout("see what the autoscaler wrote", connection.catch_up_with(name))?;

        let calls = autoscaler.gcs.end_round();
        let error = || autoscaler.last_error();
        let failure = match finished {
            Ok(()) if calls.has_reported => None,
            Ok(()) => error().map(|error| format!("a round of the autoscaler failed: {error}")),
            // A kubelet would restart it. If it never ran, the installation is probably broken.
            Err(_) if has_run => {
                let failure = format!(
                    "the autoscaler exited, and was started again: {}",
                    error().unwrap_or_default()
                );
                return Ok(RoundOutcome { calls, failure: Some(failure) });
            }
            Err(exit_error) => return Err(exit_error),
        };
        self.running.insert(name.clone(), autoscaler);
        Ok(RoundOutcome { calls, failure })
    }
}
