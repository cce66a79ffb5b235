//! Ray in the simulation: nodes that come and go with their pods, and the autoscaler's rounds.

use std::time::Duration;

use rand::RngExt;

use super::{Event, Simulation, delays};
use crate::{
    fake::{gcs::Gcs, raylet},
    model::autoscaler::Autoscaler,
    observation::{Author, Change, RayNodeState, Role},
    units::{Name, Time},
};

/// After this many rounds that change nothing, the rest are skipped until something could.
const QUIET_ROUNDS: u32 = 3;
/// A round itself takes time, so even an interval of zero lets the clock move.
const ROUND: Duration = Duration::from_millis(80);

/// What lives and dies with a head.
pub struct Ray {
    gcs: Gcs,
    autoscaler: Autoscaler,
    first_round: Time,
    quiet_rounds: u32,
}

impl Simulation {
    pub(super) fn join(&mut self, name: &Name) {
        let Some(pod) = self.world.pod(name).filter(|pod| pod.is_live()).cloned() else { return };
        let Some((cluster, node)) =
            pod.cluster().zip(pod.node.as_ref().and_then(|node| self.world.node(node)))
        else {
            return;
        };
        let record = &self.pods[name];
        let resources = raylet::resources(&record.template, &node.host, &record.group, record.slot);
        if matches!(pod.role, Role::Head { .. }) {
            self.bring_up(cluster);
        }
        self.with_gcs(cluster, |gcs, now| gcs.join(now, name, resources));
        self.plan(delays::FIRST_PROBE, Event::Ready(name.clone()));
    }

    fn bring_up(&mut self, cluster: &Name) {
        let first_round =
            self.now + Duration::from_millis(self.rng.random_range(delays::AUTOSCALER_START));
        self.rays.insert(
            cluster.clone(),
            Ray {
                gcs: Gcs::default(),
                autoscaler: Autoscaler::default(),
                first_round,
                quiet_rounds: 0,
            },
        );
        let waiting = self.pods.iter().filter(|(_, record)| record.is_waiting);
        for pod in waiting.map(|(pod, _)| pod.clone()).collect::<Vec<_>>() {
            self.plan(delays::WORKER_START, Event::Start(pod));
        }
    }

    /// SIGTERM reaches a pod.
    pub(super) fn terminate(&mut self, name: &Name) {
        let Some(pod) = self.world.pod(name).cloned() else { return };
        let Some(cluster) = pod.cluster() else { return };
        if matches!(pod.role, Role::Head { .. }) {
            self.with_gcs(cluster, Gcs::shut_down);
            self.rays.remove(cluster);
        }
        self.with_gcs(cluster, |gcs, _| gcs.drain(name));
        match self.world.runs_ray(name) {
            true => self.plan(delays::DRAIN, Event::Kill(name.clone())),
            false => self.plan(delays::CLEAN_UP, Event::Remove(name.clone())),
        }
    }

    /// The drain that SIGTERM began runs out.
    pub(super) fn kill(&mut self, name: &Name) {
        if let Some(cluster) = self.world.pod(name).and_then(|pod| pod.cluster()).cloned() {
            self.with_gcs(&cluster, |gcs, _| gcs.stop(name));
        }
    }

    /// Lets `act` loose on a cluster's GCS, if its head is up, and publishes what comes of it.
    pub(super) fn with_gcs(&mut self, cluster: &Name, act: impl FnOnce(&mut Gcs, Time)) {
        let Some(ray) = self.rays.get_mut(cluster) else { return };
        act(&mut ray.gcs, self.now);
        for change in ray.gcs.changes() {
            if let Change::RayNode(node) = &change
                && node.state != RayNodeState::Alive
                && self.world.pod(&node.pod).is_some_and(|pod| pod.terminating)
            {
                self.plan(delays::CLEAN_UP, Event::Remove(node.pod.clone()));
            }
            self.publish(change);
        }
    }

    pub(super) fn autoscale(&mut self, name: &Name) {
        let Some((ray, cluster)) = self.rays.get_mut(name).zip(self.world.cluster(name)) else {
            return;
        };
        let round = ray.autoscaler.round(self.now, &self.world, cluster, &ray.gcs);
        ray.quiet_rounds = if round.quiet { ray.quiet_rounds + 1 } else { 0 };
        let wake = match ray.quiet_rounds {
            0..QUIET_ROUNDS => Some(self.now),
            _ => ray.autoscaler.next_deadline(self.now, cluster, &ray.gcs),
        };
        wake.into_iter().for_each(|after| self.plan_round(name, after));

        self.with_gcs(name, |gcs, _| round.stop.iter().for_each(|pod| gcs.stop(pod)));
        round
            .patches
            .into_iter()
            .for_each(|patched| self.publish(Change::Cluster(patched.into(), Author::Autoscaler)));
        if !round.failed {
            self.publish(Change::Round(name.clone()));
        }
    }

    /// All of them, since settling counts every autoscaler's rounds from the last change anywhere.
    pub(super) fn wake_autoscalers(&mut self) {
        self.rays.values_mut().for_each(|ray| ray.quiet_rounds = 0);
        for cluster in self.rays.keys().cloned().collect::<Vec<_>>() {
            self.plan_round(&cluster, self.now);
        }
    }

    /// Plans the first round after a moment, in step with those that were skipped.
    fn plan_round(&mut self, name: &Name, after: Time) {
        let Some((ray, cluster)) = self.rays.get(name).zip(self.world.cluster(name)) else {
            return;
        };
        if cluster.autoscaling.is_some() {
            let period = (cluster.round_interval() + ROUND).as_millis() as u64;
            let rounds = after
                .checked_sub(ray.first_round)
                .map_or(0, |since| since.as_millis() as u64 / period + 1);
            self.agenda.plan(
                ray.first_round + Duration::from_millis(rounds * period),
                Event::Round { cluster: name.clone() },
            );
        }
    }
}
