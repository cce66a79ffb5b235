//! Joins the two things that run on fake nodes: their kubelets, and Ray in their pods.
//!
//! Both plan their events in one queue, so that one seed decides the order of all of them.

use std::collections::VecDeque;

use chipless_core::{
    manifest::PodTemplate,
    observation::{Change, Pod, World},
    ray::RayAction,
    units::{Name, Time},
};

use crate::{
    Deletion, Effect, EventQueue,
    delays::Delay,
    kubelet::{ContainerProcesses, FakeKubelets, PodStep, StopReason},
    ray::{HeadTimer, RayProcesses, gcs::Gcs},
};

/// The software on all fake nodes.
pub struct FakeNodes {
    pub(crate) queues: NodeQueues,
    pub(crate) kubelets: FakeKubelets,
    ray: RayProcesses,
}

/// The queues that the kubelets and Ray both write to.
pub(crate) struct NodeQueues {
    pub events: EventQueue<PlannedEvent>,
    pub effects: VecDeque<Effect>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum PlannedEvent {
    /// The named pod takes the next step of its life.
    Pod(Name, PodStep),
    /// A timer runs out in the head of the named RayCluster.
    Head(Name, HeadTimer),
    /// The submitter in the named pod tries to reach its dashboard.
    Submit(Name),
}

impl FakeNodes {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            queues: NodeQueues { events: EventQueue::new(seed), effects: VecDeque::new() },
            kubelets: FakeKubelets::default(),
            ray: RayProcesses::default(),
        }
    }

    /// Returns a cluster's GCS, if its head is up.
    pub fn gcs(&self, cluster: &str) -> Option<&Gcs> {
        self.ray.gcs(cluster)
    }

    /// Stops Ray nodes, as an autoscaler does. Their pods keep running.
    pub fn stop_ray(&mut self, now: Time, cluster: &Name, pods: &[Name]) {
        self.ray.stop_nodes(&mut self.queues, now, cluster, pods);
    }

    pub(crate) fn act_on_ray(&mut self, now: Time, action: &RayAction) {
        self.ray.act(&mut self.queues, now, action);
    }

    pub(crate) fn delete_pod(&mut self, pod: Name, how: Deletion) {
        self.queues.effects.push_back(Effect::DeletePod(pod, how));
    }

    /// Runs `ray start` on a VM, with the resources and labels of `template`.
    pub(crate) fn start_ray(&mut self, now: Time, pod: &Name, template: PodTemplate) {
        self.ray.start_by_hand(&mut self.queues, now, pod, template);
    }

    /// Ends Ray on a VM, whether it has joined or is still starting.
    pub(crate) fn end_ray(&mut self, now: Time, pod: &Pod, reason: StopReason) {
        self.queues.cancel_step(&pod.name, PodStep::FinishStartup);
        self.ray.stop(&mut self.queues, now, pod, reason);
    }

    pub(crate) fn observe_for_ray(&mut self, now: Time, before: &World, change: &Change) {
        self.ray.observe(&mut self.queues, now, (before, &self.kubelets.scripts), change);
    }

    pub(crate) fn observe_for_kubelets(&mut self, now: Time, before: &World, change: &Change) {
        self.kubelets.observe(&mut self.queues, now, before, change);
    }

    pub(crate) fn next_due(&self) -> Option<Time> {
        self.queues.events.next_due()
    }

    /// Carries out the event that is due next.
    pub(crate) fn advance(&mut self, world: &World) {
        let Some((now, event)) = self.queues.events.pop() else { return };
        match event {
            PlannedEvent::Pod(name, step) => {
                if let Some(pod) = world.pods.get(&name) {
                    self.kubelets.take_step(&mut self.queues, &mut self.ray, now, world, pod, step);
                }
            }
            PlannedEvent::Head(cluster, timer) => {
                self.ray.fire(&mut self.queues, now, &cluster, &timer)
            }
            PlannedEvent::Submit(pod) => {
                self.ray.submit(&mut self.queues, now, (world, &self.kubelets.scripts), &pod)
            }
        }
    }
}

impl NodeQueues {
    /// Plans a step of a pod for `delay` after `from`.
    pub fn plan_step(&mut self, from: Time, delay: Delay, pod: &Name, step: PodStep) {
        self.events.plan_after(from, delay, PlannedEvent::Pod(pod.clone(), step));
    }

    pub fn cancel_step(&mut self, pod: &Name, step: PodStep) {
        self.events.cancel(&PlannedEvent::Pod(pod.clone(), step));
    }

    pub fn publish(&mut self, change: Change) {
        self.effects.push_back(Effect::Publish(change));
    }
}
