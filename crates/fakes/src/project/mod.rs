//! Fakes a Google Cloud project in which Ray's cluster launcher runs one cluster.
//!
//! Ray calls the project's [`api`] and reaches its VMs over [`ssh`]. The machines come from the
//! cloud that node pools use, and Ray on them is the fake that runs in pods.

pub mod api;
mod delays;
pub mod ssh;
#[cfg(test)]
mod tests;
mod vms;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    action::{Action, Intervention},
    driver::Error,
    fleet::{ClusterFaults, Fleet, Node},
    observation::{Author, Change, Observation, Pod, World},
    ray::{RayCluster, RayNodeState},
    units::{Name, Time},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use ssh::StartedRaylet;
use vms::{Instance, VmTimer};

use crate::{
    Deletion, Effect, EffectTarget, EventQueue, Fakes, Machines, PodStatusUpdate,
    kubelet::PodStep,
    ray::{TIME_BETWEEN_QUIET_ROUNDS, gcs::Gcs},
};

/// Every round is run for this long after a change, which is time enough for Ray to miss a raylet.
const TIME_TO_REACT: Duration = Duration::from_secs(70);

pub struct FakeProject {
    pub now: Time,
    pub world: World,
    /// The changes that nobody has taken yet.
    pub observations: VecDeque<Observation>,
    /// The last `ray start` of each host.
    pub raylets: BTreeMap<Name, StartedRaylet>,
    fakes: Fakes,
    timers: EventQueue<VmTimer>,
    /// The VMs and slices that exist, oldest first.
    instances: Vec<Instance>,
    /// How many VMs or slices each pool has ever made. A name is never used twice.
    made: BTreeMap<Name, u32>,
    addresses_given: u32,
    operations: Vec<api::Operation>,
    last_change: Time,
}

impl FakeProject {
    pub fn new(fleet: &Fleet, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            now: Time::ZERO,
            world: World::default(),
            observations: VecDeque::new(),
            raylets: BTreeMap::new(),
            fakes: Fakes::new(fleet, Machines::Vms, rng.random()),
            timers: EventQueue::new(rng.random()),
            instances: Vec::new(),
            made: BTreeMap::new(),
            addresses_given: 0,
            operations: Vec::new(),
            last_change: Time::ZERO,
        }
    }

    pub fn cluster(&self) -> Option<&Arc<RayCluster>> {
        self.world.ray.clusters().next()
    }

    /// Returns the cluster's GCS, if its head is up.
    pub fn gcs(&self) -> Option<&Gcs> {
        self.fakes.nodes.gcs(&self.cluster()?.name)
    }

    /// Publishes a cluster's settings, with as many replicas as it has live VMs and slices.
    pub fn set_cluster(&mut self, mut cluster: RayCluster, author: Author) {
        for group in &mut cluster.groups {
            let workers = self.instances.iter().filter(|it| !it.is_head && it.vm.is_alive());
            group.replicas = workers.filter(|it| it.vm.group.group == group.name).count() as u32;
        }
        self.publish(Change::RayCluster(cluster.into(), author));
    }

    /// Forgets the cluster and its autoscaler. Its VMs stay until `ray down` deletes them.
    pub fn remove_cluster(&mut self, name: &Name) {
        self.publish(Change::RayClusterGone(name.clone()));
        self.fakes.rounds.stop(name);
        self.raylets.clear();
    }

    /// Carries out what a step does to Ray or to the cloud.
    pub fn act(&mut self, action: &Action) -> Result<(), Error> {
        let harmed = match action {
            Action::Intervene(Intervention::DeletePods { names, .. }) => names.as_slice(),
            Action::Intervene(Intervention::InjectFault { node, .. }) => node.as_slice(),
            _ => &[],
        };
        if harmed
            .iter()
            .any(|name| self.world.pods.get(name).is_some_and(|it| it.worker().is_none()))
        {
            return Err(Error::Unsupported(
                "hollow does not model the loss of a launcher's head".into(),
            ));
        }
        if let Action::Intervene(Intervention::DeletePods { names, .. }) = action {
            self.delete_vms_of(names);
        } else {
            self.fakes.act(self.now, &self.world, action);
        }
        self.carry_out_effects()
    }

    /// Plans the rounds that let the autoscaler's timers fire before `deadline`.
    pub fn approach(&mut self, deadline: Time) {
        self.fakes.rounds.approach(self.now, deadline);
    }

    pub fn next_due(&self) -> Option<Time> {
        [self.timers.next_due(), self.fakes.next_due()].into_iter().flatten().min()
    }

    /// Carries out what is due next, and returns whether that is a round of the autoscaler.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let mut is_a_round = false;
        if self.timers.next_due() != self.next_due() {
            is_a_round = self.fakes.advance(&self.world).is_some();
        } else if let Some((_, timer)) = self.timers.pop() {
            self.fire(timer);
        }
        self.carry_out_effects().map(|()| is_a_round)
    }

    /// Stops the Ray nodes that the autoscaler has drained.
    pub fn stop_ray(&mut self, hosts: &[Name]) -> Result<(), Error> {
        if let Some(cluster) = self.world.ray.clusters().next() {
            self.fakes.nodes.stop_ray(self.now, &cluster.name, hosts);
        }
        self.carry_out_effects()
    }

    /// Ends a round of the autoscaler, and plans the next. `has_succeeded` is false after an
    /// exception, and `is_busy` is true while the autoscaler has work in other threads.
    pub fn end_round(&mut self, interval: Duration, has_succeeded: bool, is_busy: bool) {
        let Some(cluster) = self.cluster().map(|cluster| cluster.name.clone()) else { return };
        for index in 0..self.instances.len() {
            self.edit_vm(index, |instance| instance.vm.is_unlisted = instance.is_on_a_later_page);
        }
        if has_succeeded {
            self.publish(Change::AutoscalerRound(cluster.clone()));
        }
        let now = self.now;
        let latest = now + TIME_BETWEEN_QUIET_ROUNDS;
        let gcs = self.fakes.nodes.gcs(&cluster);
        let was_quiet = !is_busy && now > self.last_change + TIME_TO_REACT;
        self.fakes.rounds.cancel(&cluster);
        let deadline =
            || Some(gcs.map_or(latest, |it| it.next_idle_deadline(now, &self.world, latest)));
        self.fakes.rounds.finish(now, &cluster, interval, was_quiet, deadline);
    }

    fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.world.pods.get(name).cloned() {
            edit(Arc::make_mut(&mut pod));
            self.publish(Change::Pod(pod));
        }
    }
}

impl EffectTarget for FakeProject {
    fn next_effect(&mut self) -> Option<Effect> {
        self.fakes.next_effect(self.now)
    }

    fn publish(&mut self, change: Change) {
        if !self.world.is_news(&change) {
            return;
        }
        self.fakes.observe(self.now, &self.world, &change);
        self.world.apply(&change);
        if !matches!(change, Change::AutoscalerRound(_)) {
            self.last_change = self.now;
        }
        self.observations.push_back(Observation { at: self.now, change: change.clone() });
        // A VM counts as Ready only while Ray runs on it.
        if let Change::RayNode(node) = change
            && node.state != RayNodeState::Alive
        {
            self.fakes.nodes.queues.cancel_step(&node.pod, PodStep::Ready);
            self.edit_pod(&node.pod, |pod| pod.ready = false);
        }
    }

    fn set_node(&mut self, node: Node) -> Result<(), Error> {
        let node = Arc::new(node);
        self.publish(Change::Node(node.clone()));
        self.follow_node(&node);
        Ok(())
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        self.publish(Change::NodeGone(name));
        Ok(())
    }

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        self.publish(Change::ClusterFaults(faults));
        Ok(())
    }

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error> {
        self.edit_pod(name, |pod| status.apply(pod));
        Ok(())
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        match how {
            Deletion::Immediate => self.publish(Change::PodGone(name.clone())),
            Deletion::Graceful | Deletion::Eviction => {
                self.edit_pod(name, |pod| pod.terminating = true)
            }
        }
        Ok(())
    }

    /// The autoscaler ends with `ray down`, which is the only way for the head to go.
    fn head_changed(&mut self, _cluster: &Name, _is_up: bool) {}
}
