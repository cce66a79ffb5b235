//! Fakes the Ray processes in the pods of RayClusters: they join a head, drain and stop.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    manifest::PodTemplate,
    observation::{Change, Pod, Role, World},
    ray::{AllocationState, RayAction, RayNodeState, ReplicaHostIndex, raylet},
    units::{Name, Time},
};
use foldhash::HashMap;

use super::{delays, gcs::Gcs};
use crate::{
    Effect,
    delays::Delay,
    kubelet::{ContainerProcesses, PodStep, StopReason},
    nodes::{NodeQueues, PlannedEvent},
};

/// The `initialDelaySeconds` of KubeRay's own readiness probe, which the usual delays include.
const KUBERAY_PROBE_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RayProcesses {
    /// The template that each Ray pod was made from. A later edit of its group does not change it.
    templates: HashMap<Name, Arc<PodTemplate>>,
    /// The workers whose init container waits for their head.
    waiting_for_head: BTreeSet<Name>,
    /// The GCS of each cluster whose head is up.
    heads: BTreeMap<Name, Gcs>,
}

impl RayProcesses {
    pub fn gcs(&self, cluster: &str) -> Option<&Gcs> {
        self.heads.get(cluster)
    }

    pub fn observe(&mut self, queues: &mut NodeQueues, now: Time, before: &World, change: &Change) {
        match change {
            Change::Pod(pod) if before.pods.get(&pod.name).is_none() => {
                if let Some(template) = template_of(before, pod) {
                    self.templates.insert(pod.name.clone(), template.clone());
                }
            }
            Change::PodGone(name) => {
                // A pod that is deleted by force has had no time to leave Ray.
                if let Some(pod) = before.pods.get(name) {
                    self.leave(queues, now, pod, RayNodeState::Lost);
                }
                self.templates.remove(name);
                self.waiting_for_head.remove(name);
            }
            _ => {}
        }
    }

    pub fn act(&mut self, queues: &mut NodeQueues, now: Time, action: &RayAction) {
        for (cluster, gcs) in &mut self.heads {
            if action.concerns(cluster) {
                gcs.act(now, action);
                publish_changes(queues, now, gcs);
            }
        }
    }

    pub fn stop_nodes(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        cluster: &Name,
        pods: &[Name],
    ) {
        if let Some(gcs) = self.heads.get_mut(cluster) {
            gcs.stop_together(pods, RayNodeState::Stopped);
            publish_changes(queues, now, gcs);
        }
    }

    fn start_head(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name) {
        self.heads.insert(cluster.clone(), Gcs::default());
        queues.effects.push_back(Effect::HeadUp { cluster: cluster.clone() });
        // The workers of other clusters try too, and go back to waiting.
        for worker in std::mem::take(&mut self.waiting_for_head) {
            queues.plan_step(now, delays::WORKER_INIT, &worker, PodStep::Start);
        }
    }

    /// Takes a pod's Ray node out of its cluster. A head takes the whole cluster with it.
    fn leave(&mut self, queues: &mut NodeQueues, now: Time, pod: &Pod, state: RayNodeState) {
        let Some(cluster) = pod.cluster() else { return };
        let Some(gcs) = self.heads.get_mut(cluster) else { return };
        if pod.worker().is_some() {
            gcs.stop(&pod.name, state);
            publish_changes(queues, now, gcs);
        } else if gcs.node(&pod.name).is_some() {
            for (worker, _) in gcs.nodes().filter(|(name, _)| **name != pod.name) {
                queues.plan_step(now, delays::HEAD_LOST, worker, PodStep::Exit(1));
            }
            gcs.shut_down(now);
            publish_changes(queues, now, gcs);
            self.heads.remove(cluster);
            queues.publish(Change::RequestedResources {
                cluster: cluster.clone(),
                bundles: Vec::new(),
            });
            queues.effects.push_back(Effect::HeadDown { cluster: cluster.clone() });
        }
    }
}

impl ContainerProcesses for RayProcesses {
    fn init_time(&self, pod: &Pod) -> Option<Delay> {
        pod.worker().is_some().then_some(delays::WORKER_INIT)
    }

    fn try_init(&mut self, pod: &Pod) -> bool {
        let must_wait = self.templates.contains_key(&pod.name)
            && pod.worker().is_some_and(|worker| !self.heads.contains_key(&worker.group.cluster));
        if must_wait {
            self.waiting_for_head.insert(pod.name.clone());
        }
        !must_wait
    }

    fn startup_time(&self, pod: &Pod) -> Option<Delay> {
        self.templates.contains_key(&pod.name).then_some(delays::JOIN)
    }

    fn finish_startup(&mut self, queues: &mut NodeQueues, now: Time, world: &World, pod: &Pod) {
        let Some(cluster) = pod.cluster() else { return };
        let Some(node) = world.node_of(pod) else { return };
        let Some(template) = self.templates.get(&pod.name) else { return };
        // A pod that nothing has numbered counts as the first host of the first replica.
        let host_index = pod.worker().and_then(ReplicaHostIndex::of).unwrap_or_default();
        let resources = raylet::resources(template, &node.host, pod.ray_group(), host_index);
        if pod.worker().is_none() {
            self.start_head(queues, now, cluster);
        }
        let Some(gcs) = self.heads.get_mut(cluster) else {
            self.waiting_for_head.insert(pod.name.clone());
            return;
        };
        gcs.join(now, &pod.name, resources);
        publish_changes(queues, now, gcs);
        let probe_delay = pod.behaviour.first_probe.unwrap_or(Duration::ZERO);
        let from = now + probe_delay.saturating_sub(KUBERAY_PROBE_DELAY);
        queues.plan_step(from, delays::FIRST_PROBE, &pod.name, PodStep::Ready);
    }

    /// A busy worker drains: it runs until its actors end or its time is up.
    fn terminate(&mut self, pod: &Pod) -> Option<Duration> {
        let gcs = self.heads.get_mut(&pod.worker()?.group.cluster)?;
        gcs.drain_if_busy(&pod.name).then_some(delays::DRAIN)
    }

    fn stop(&mut self, queues: &mut NodeQueues, now: Time, pod: &Pod, reason: StopReason) {
        let state = match reason {
            StopReason::Exited => RayNodeState::Lost,
            StopReason::Terminated => RayNodeState::Stopped,
        };
        self.leave(queues, now, pod, state);
    }
}

/// Publishes what has changed in a GCS, and plans the events that follow from it.
fn publish_changes(queues: &mut NodeQueues, now: Time, gcs: &mut Gcs) {
    for change in gcs.take_changes() {
        match &change {
            // A pod whose drain ends early stops at once.
            Change::RayNode(node) if node.state != RayNodeState::Alive => {
                queues
                    .events
                    .bring_forward(now, &PlannedEvent::Pod(node.pod.clone(), PodStep::Kill));
            }
            Change::RayAllocation(allocation) => {
                let end = PlannedEvent::ActorEnds(allocation.name.clone());
                match (&allocation.state, gcs.lifetime(&allocation.name)) {
                    (AllocationState::Alive(_), Some(lifetime)) => {
                        queues.events.plan(now + lifetime, end)
                    }
                    _ => queues.events.cancel(&end),
                }
            }
            _ => {}
        }
        queues.publish(change);
    }
}

/// Returns the template of a Ray head or worker. Any other pod has none.
fn template_of<'a>(world: &'a World, pod: &Pod) -> Option<&'a Arc<PodTemplate>> {
    if let Role::Head { cluster } = &pod.role {
        return Some(&world.ray.cluster(cluster)?.head);
    }
    let (_, group) = world.ray.group(&pod.worker()?.group)?;
    Some(&group.template)
}
