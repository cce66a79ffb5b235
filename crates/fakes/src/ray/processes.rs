//! Fakes the Ray processes in the pods of RayClusters: they join a head, drain and stop.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    manifest::PodTemplate,
    observation::{Change, Pod, Role, World},
    ray::{DashboardCall, DashboardChange, RayAction, RayNodeState, ReplicaHostIndex, raylet},
    units::{Name, Time},
};
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    dashboards, delays,
    gcs::Gcs,
    head::{Head, HeadContext, HeadTimer},
    submitters::Submitters,
};
use crate::{
    Effect,
    delays::Delay,
    kubelet::{ContainerProcesses, PodStep, StopReason},
    nodes::NodeQueues,
    scripts::Scripts,
};

/// The `initialDelaySeconds` of KubeRay's own readiness probe, which the usual delays include.
const KUBERAY_PROBE_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RayProcesses {
    /// The template that each Ray pod was made from. A later edit of its group does not change it.
    templates: HashMap<Name, Arc<PodTemplate>>,
    /// The workers whose init container waits for their head.
    waiting_for_head: BTreeSet<Name>,
    /// Each head that is up, or that is down and fault tolerant.
    pub(super) heads: BTreeMap<Name, Head>,
    fault_tolerant: BTreeSet<Name>,
    pub(super) submitters: Submitters,
}

impl RayProcesses {
    /// Returns a cluster's GCS, if its head is up.
    pub fn gcs(&self, cluster: &str) -> Option<&Gcs> {
        Some(&self.heads.get(cluster)?.gcs).filter(|gcs| gcs.is_up())
    }

    pub fn observe(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        (before, scripts): (&World, &Scripts),
        change: &Change,
    ) {
        match change {
            Change::Pod(pod) if before.pods.get(&pod.name).is_none() => {
                if let Some(template) = template_of(before, pod) {
                    self.templates.insert(pod.name.clone(), template.clone());
                }
            }
            Change::PodGone(name) => {
                // A pod that is deleted by force has had no time to leave Ray.
                if let Some(pod) = before.pods.get(name) {
                    self.stop(queues, now, pod, StopReason::Exited);
                }
                self.templates.remove(name);
                self.waiting_for_head.remove(name);
            }
            Change::RayCluster(cluster, _) if cluster.is_fault_tolerant => {
                self.fault_tolerant.insert(cluster.name.clone());
            }
            Change::RayClusterGone(cluster) => {
                self.fault_tolerant.remove(cluster);
                if self.gcs(cluster).is_none() {
                    self.shut_down(queues, now, cluster);
                }
            }
            Change::DashboardCall { cluster, call } => {
                self.answer(queues, now, (before, scripts), cluster, call)
            }
            Change::Dashboard { cluster, change: DashboardChange::Job(job) }
                if job.status.has_ended() =>
            {
                self.submitters.job_ended(queues, now, (cluster, &job.id), job.status)
            }
            Change::Object(object) => {
                if let Some((cluster, job)) = dashboards::submitted_by_hand(before, object) {
                    queues.publish(Change::DashboardCall {
                        cluster,
                        call: DashboardCall::Submit(job),
                    });
                }
            }
            _ => {}
        }
    }

    pub fn act(&mut self, queues: &mut NodeQueues, now: Time, action: &RayAction) {
        for cluster in self.heads.keys().filter(|it| action.concerns(it)).cloned().collect_vec() {
            self.with_head(queues, now, &cluster, |head, context| head.act(context, action));
        }
    }

    pub fn fire(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name, timer: &HeadTimer) {
        self.with_head(queues, now, cluster, |head, context| head.fire(context, timer));
    }

    pub fn stop_nodes(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        cluster: &Name,
        pods: &[Name],
    ) {
        self.with_head(queues, now, cluster, |head, _| head.gcs.stop(pods, RayNodeState::Stopped));
    }

    /// Starts Ray in a pod that no kubelet manages.
    pub fn start_by_hand(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        pod: &Name,
        template: PodTemplate,
    ) {
        self.templates.insert(pod.clone(), template.into());
        queues.plan_step(now, delays::JOIN, pod, PodStep::FinishStartup);
    }

    /// Changes a cluster's head, if it has one, and publishes all that follows from that.
    pub(super) fn with_head(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        cluster: &Name,
        change: impl FnOnce(&mut Head, &mut HeadContext<'_>),
    ) {
        if let Some(head) = self.heads.get_mut(cluster) {
            let mut context = HeadContext { now, cluster, queues };
            change(head, &mut context);
            head.publish_changes(&mut context);
        }
    }

    fn start_head(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name) {
        let gcs = &mut self.heads.entry(cluster.clone()).or_default().gcs;
        for (worker, _) in gcs.nodes() {
            queues.cancel_step(worker, PodStep::Exit(1));
        }
        gcs.come_up();
        queues.effects.push_back(Effect::HeadUp { cluster: cluster.clone() });
        // The workers of other clusters try too, and go back to waiting.
        for worker in std::mem::take(&mut self.waiting_for_head) {
            queues.plan_step(now, delays::WORKER_INIT, &worker, PodStep::Start);
        }
        self.submitters.head_came_up(queues, now, cluster);
    }

    /// Without fault tolerance, a head takes the whole cluster with it.
    fn stop_head(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name, pod: &Name) {
        let Some(gcs) = self.gcs(cluster).filter(|gcs| gcs.node(pod).is_some()) else { return };
        let is_fault_tolerant = self.fault_tolerant.contains(cluster);
        let time_to_exit =
            if is_fault_tolerant { delays::FAULT_TOLERANT_HEAD_LOST } else { delays::HEAD_LOST };
        for (worker, _) in gcs.nodes().filter(|(name, _)| *name != pod) {
            queues.plan_step(now, time_to_exit.clone(), worker, PodStep::Exit(1));
        }
        self.submitters.head_went_down(queues, now, cluster);
        if is_fault_tolerant {
            self.with_head(queues, now, cluster, |head, context| {
                head.go_down(context);
                head.gcs.stop(std::slice::from_ref(pod), RayNodeState::Lost);
            });
        } else {
            self.shut_down(queues, now, cluster);
        }
        queues.effects.push_back(Effect::HeadDown { cluster: cluster.clone() });
    }

    fn shut_down(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name) {
        self.with_head(queues, now, cluster, Head::shut_down);
        self.heads.remove(cluster);
    }
}

impl ContainerProcesses for RayProcesses {
    fn init_time(&self, pod: &Pod) -> Option<Delay> {
        pod.worker().is_some().then_some(delays::WORKER_INIT)
    }

    fn try_init(&mut self, pod: &Pod) -> bool {
        let must_wait = self.templates.contains_key(&pod.name)
            && pod.worker().is_some_and(|worker| self.gcs(&worker.group.cluster).is_none());
        if must_wait {
            self.waiting_for_head.insert(pod.name.clone());
        }
        !must_wait
    }

    fn start_unscripted(&mut self, queues: &mut NodeQueues, now: Time, world: &World, pod: &Pod) {
        self.submitters.start(queues, now, world, pod);
        if matches!(&pod.role, Role::JobPod(job_pod) if job_pod.clears_redis) {
            queues.plan_step(now, delays::REDIS_CLEAN_UP, &pod.name, PodStep::Exit(0));
        }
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
        let offer = raylet::offer(template, &node.host.pool.hardware, pod.ray_group(), host_index);
        if pod.worker().is_none() {
            self.start_head(queues, now, cluster);
        }
        if self.gcs(cluster).is_none() {
            self.waiting_for_head.insert(pod.name.clone());
            return;
        }
        let probe_delay = pod.behaviour.first_probe.unwrap_or(Duration::ZERO);
        let from = now + probe_delay.saturating_sub(KUBERAY_PROBE_DELAY);
        let probes_serve = world.probes_serve(pod);
        self.with_head(queues, now, cluster, |head, _| {
            if probes_serve {
                head.serve.probe(&pod.name, from);
            }
            head.gcs.join(now, &pod.name, offer.into());
        });
        if !probes_serve {
            queues.plan_step(from, delays::FIRST_PROBE, &pod.name, PodStep::Ready);
        }
    }

    /// A busy worker drains: it runs until its work ends or its time is up.
    fn terminate(&mut self, pod: &Pod) -> Option<Duration> {
        let head = self.heads.get_mut(&pod.worker()?.group.cluster)?;
        head.gcs.drain_if_busy(&pod.name).then_some(delays::DRAIN)
    }

    fn stop(&mut self, queues: &mut NodeQueues, now: Time, pod: &Pod, reason: StopReason) {
        self.submitters.stop(&pod.name);
        let Some(cluster) = pod.cluster() else { return };
        let state = match reason {
            StopReason::Exited => RayNodeState::Lost,
            StopReason::Terminated => RayNodeState::Stopped,
        };
        if pod.worker().is_some() {
            let pods = std::slice::from_ref(&pod.name);
            self.with_head(queues, now, cluster, |head, _| head.gcs.stop(pods, state));
        } else {
            self.stop_head(queues, now, cluster, &pod.name);
        }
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
