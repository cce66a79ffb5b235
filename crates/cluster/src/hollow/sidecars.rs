//! The autoscaler of each head, and its turns.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use chipless_core::{
    driver::Error,
    ray::RayVersion,
    units::{Name, Time},
};
use chipless_fakes::gcs::Raylet;

use super::{
    autoscaler::{Autoscaler, Sidecar},
    gcs::{Asked, Identity, Server},
    kubelets::Kubelets,
    pod::ApiEndpoint,
    process::Process,
};
use crate::kubernetes::{Mirror, block_on_with_timeout};

/// The longest jump between rounds, since the autoscaler has timers of its own.
const LONGEST_NAP: Duration = Duration::from_mins(1);

pub struct Sidecars {
    api: ApiEndpoint,
    python: PathBuf,
    ray: RayVersion,
    running: BTreeMap<Name, Autoscaler>,
}

/// What came of a turn.
#[derive(Default)]
pub struct Turn {
    pub asked: Asked,
    /// Why it did not get to the end of its round.
    pub trouble: Option<String>,
}

impl Sidecars {
    pub fn new(api: ApiEndpoint, python: PathBuf, ray: RayVersion) -> Self {
        Self { api, python, ray, running: BTreeMap::new() }
    }

    pub fn processes(&self) -> impl Iterator<Item = (String, &Process)> {
        self.running.iter().map(|(cluster, it)| (format!("{cluster}.autoscaler"), &it.process))
    }

    pub fn stop(&mut self, cluster: &Name) {
        self.running.remove(cluster);
    }

    /// Runs one round of a cluster's autoscaler, and plans the next.
    pub fn turn(
        &mut self,
        name: &Name,
        mirror: &mut Mirror,
        kubelets: &mut Kubelets,
    ) -> Result<Turn, Error> {
        let (now, Mirror { world, fakes, session, .. }) = (mirror.now(), mirror);
        let (Some(cluster), Some(head), Some(gcs)) =
            (world.ray.cluster(name), world.pods.ray_head(name), fakes.nodes.gcs(name))
        else {
            return Ok(Turn::default());
        };
        let Some(options) = &cluster.autoscaling else { return Ok(Turn::default()) };
        let times_out = |(pod, raylet): (&Name, &Raylet)| -> Option<Time> {
            let (_, group) = world.ray.group(&world.pods.get(pod)?.worker()?.group)?;
            Some(raylet.idle_since()? + group.idle_timeout).filter(|&deadline| deadline >= now)
        };
        let deadline = || gcs.nodes().filter_map(times_out).chain([now + LONGEST_NAP]).min();
        fakes.rounds.finish(now, name, cluster.round_interval(), true, deadline);

        let is_v2 = self.ray.runs_v2(options.version);
        let running = self.running.remove(name);
        let server = running.as_ref().map_or_else(|| Server::new(is_v2), |it| it.gcs.clone());
        server.begin_round(now, gcs, |pod| {
            let (group, is_head) =
                world.pods.get(pod).map(|pod| (pod.ray_group().into(), pod.worker().is_none()))?;
            let (name, address) =
                (session.scope.split(pod).1.into(), kubelets.address_of(pod).to_string());
            Some(Identity { name, group, address, is_head })
        });

        let (namespace, cluster) = session.scope.split(name);
        let head = session.scope.split(&head.name).1;
        let sidecar = Sidecar { python: &self.python, namespace, cluster, head, env: &options.env };
        let has_run = running.is_some();
        let mut autoscaler = match running {
            Some(autoscaler) => autoscaler,
            None => block_on_with_timeout(
                "start the autoscaler",
                Autoscaler::start(now, &self.api, &sidecar, server),
            )?,
        };
        let finished = block_on_with_timeout("see the autoscaler finish a round", async {
            Ok(autoscaler.round(now).await)
        })?;
        block_on_with_timeout("see what the autoscaler wrote", session.catch_up_with(name))?;

        let asked = autoscaler.gcs.end_round();
        let error = || autoscaler.last_error();
        let trouble = match finished {
            Ok(()) if asked.reported => None,
            Ok(()) => error().map(|error| format!("a round of the autoscaler failed: {error}")),
            // A kubelet would start it again. One that never ran is more likely a broken installation.
            Err(_) if has_run => {
                let trouble = format!(
                    "the autoscaler exited, and was started again: {}",
                    error().unwrap_or_default()
                );
                return Ok(Turn { asked, trouble: Some(trouble) });
            }
            Err(exit_error) => return Err(exit_error),
        };
        self.running.insert(name.clone(), autoscaler);
        Ok(Turn { asked, trouble })
    }
}
