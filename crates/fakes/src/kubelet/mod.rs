//! Fakes the kubelets of all nodes: they admit, start, probe, restart and terminate pods.
//!
//! No container runs. [`ContainerProcesses`] says what the software in a pod would do, and a
//! scenario's scripts say when a container exits.

mod devices;
mod processes;

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    fleet::{Node, slow_start},
    manifest::ScriptedExit,
    observation::{Change, Phase, Pod, Role, World},
    units::{Name, Time},
};
use foldhash::{HashMap, HashSet};
pub use processes::{ContainerProcesses, StopReason};

use crate::{
    Deletion, Effect, PodStatusUpdate, delays,
    nodes::{NodeQueues, PlannedEvent},
    scripts::Scripts,
};

/// A kubelet restarts a container at once, and then backs off for up to this long.
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);
pub const SIGTERM_EXIT_CODE: u8 = 143;

#[derive(Default)]
pub struct FakeKubelets {
    /// The steps that wait for a node to be Ready again, by node. Each has its pod's name.
    postponed: BTreeMap<Name, Vec<(Name, PodStep)>>,
    /// The pods whose probes pass, whatever the API server has been told.
    healthy: HashSet<Name>,
    /// The time when each pod came to its node. A pod's deadline counts from then.
    bound_at: HashMap<Name, Time>,
    /// The `Exit` or the `Refuse` that was last planned for each pod, so that it can be cancelled.
    endings: HashMap<Name, PodStep>,
    pub scripts: Scripts,
}

/// A step in the life of a pod on its node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum PodStep {
    /// The kubelet allocates the pod's devices.
    Admit,
    /// The kubelet reports this error of a device plugin, and the pod fails.
    Refuse(String),
    /// The containers start.
    Start,
    /// The software in the containers is up.
    FinishStartup,
    /// The readiness probe passes.
    Ready,
    /// The readiness probe fails, after it has passed.
    NotReady,
    /// The containers exit with this code.
    Exit(u8),
    /// The sidecar that submitted a RayJob exits with this code, and the rest of the head runs on.
    SubmitterExit(u8),
    /// The pod has been on its node for its `activeDeadlineSeconds`.
    ExceedDeadline,
    /// The containers get SIGTERM.
    Terminate,
    /// The containers of a terminating pod stop.
    Kill,
    /// The kubelet removes the pod from the API server.
    Remove,
}

impl FakeKubelets {
    pub fn observe(&mut self, queues: &mut NodeQueues, now: Time, before: &World, change: &Change) {
        match change {
            Change::Pod(pod) if pod.role != Role::Foreign => {
                self.sync_pod(queues, now, before, pod)
            }
            Change::PodGone(name) => {
                self.healthy.remove(name);
                self.bound_at.remove(name);
                // A StatefulSet gives the next pod the same name. KubeRay never does.
                if let Some(pod) = before.pods.get(name).filter(|pod| pod.cluster().is_none()) {
                    self.cancel_steps(queues, pod);
                }
                self.endings.remove(name);
            }
            Change::Node(node)
                if before.nodes.get(&node.name).is_some_and(|old| old.ready != node.ready) =>
            {
                self.follow_node_readiness(queues, now, before, node);
            }
            _ => {}
        }
    }

    pub fn take_step(
        &mut self,
        queues: &mut NodeQueues,
        processes: &mut impl ContainerProcesses,
        now: Time,
        world: &World,
        pod: &Pod,
        step: PodStep,
    ) {
        let Some(node) = world.node_of(pod) else { return };
        if !node.ready {
            self.postponed.entry(node.name.clone()).or_default().push((pod.name.clone(), step));
            return;
        }
        match step {
            PodStep::Terminate => self.terminate(queues, processes, now, pod),
            PodStep::Kill => self.kill(queues, processes, now, pod),
            PodStep::Remove => {
                queues.effects.push_back(Effect::DeletePod(pod.name.clone(), Deletion::Immediate));
            }
            // The other steps do not apply to a pod that has ended or is being deleted.
            _ if !pod.is_live() => {}
            PodStep::Admit => self.admit(queues, processes, now, world, node, pod),
            PodStep::Refuse(why) => self.report(queues, pod, PodStatusUpdate::Refused(why)),
            PodStep::Start => self.start(queues, processes, now, world, pod),
            PodStep::FinishStartup => processes.finish_startup(queues, now, world, pod),
            PodStep::Ready if pod.submitter_exit.is_some() => {}
            PodStep::Ready => self.report(queues, pod, PodStatusUpdate::Ready),
            PodStep::NotReady if !self.healthy.contains(&pod.name) => {}
            PodStep::NotReady => self.report(queues, pod, PodStatusUpdate::Running),
            PodStep::SubmitterExit(code) => {
                self.report(queues, pod, PodStatusUpdate::SubmitterExited(code))
            }
            PodStep::Exit(code) => self.exit(queues, processes, now, pod, code),
            PodStep::ExceedDeadline => {
                processes.stop(queues, now, pod, StopReason::Terminated);
                self.report(queues, pod, PodStatusUpdate::DeadlineExceeded);
            }
        }
    }

    /// Plans the steps that a change to a pod calls for.
    fn sync_pod(&mut self, queues: &mut NodeQueues, now: Time, before: &World, pod: &Pod) {
        let old = before.pods.get(&pod.name);
        if pod.node.is_some() && old.is_none_or(|old| old.node.is_none()) {
            queues.plan_step(now, delays::CONTROLLER, &pod.name, PodStep::Admit);
            self.bound_at.insert(pod.name.clone(), now);
        }
        // A deadline may be set or lowered while the pod runs.
        if let Some(deadline) = pod.behaviour.deadline.filter(|_| pod.is_live())
            && let Some(&bound_at) = self.bound_at.get(&pod.name)
        {
            let event = PlannedEvent::Pod(pod.name.clone(), PodStep::ExceedDeadline);
            queues.events.plan(now.max(bound_at + deadline), event);
        }
        if pod.terminating && old.is_none_or(|old| !old.terminating) {
            queues.plan_step(now, delays::CONTROLLER, &pod.name, PodStep::Terminate);
        }
        // Kubernetes marks the pods of a NotReady node as not ready, even after the node is back.
        if !pod.ready && self.healthy.contains(&pod.name) {
            queues.plan_step(now, delays::CONTROLLER, &pod.name, PodStep::Ready);
        }
    }

    fn cancel_steps(&mut self, queues: &mut NodeQueues, pod: &Pod) {
        use PodStep::*;
        let steps = [Admit, Start, Ready, ExceedDeadline, Terminate, Kill, Remove];
        for step in steps.into_iter().chain(self.endings.get(&pod.name).cloned()) {
            queues.cancel_step(&pod.name, step);
        }
        if let Some(steps) = pod.node.as_ref().and_then(|node| self.postponed.get_mut(node)) {
            steps.retain(|(name, _)| *name != pod.name);
        }
    }

    /// Makes a node's healthy pods as ready as the node is, and resumes its postponed steps.
    fn follow_node_readiness(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        before: &World,
        node: &Node,
    ) {
        let status = if node.ready { PodStatusUpdate::Ready } else { PodStatusUpdate::Running };
        for pod in before.pods.on_node(&node.name) {
            if self.healthy.contains(&pod.name) {
                queues.effects.push_back(Effect::PodStatus(pod.name.clone(), status.clone()));
            }
        }
        for (pod, step) in self.postponed.remove(&node.name).into_iter().flatten() {
            queues.plan_step(now, delays::CONTROLLER, &pod, step);
        }
    }

    /// Allocates a pod's devices, and plans its start or its refusal.
    fn admit(
        &mut self,
        queues: &mut NodeQueues,
        processes: &impl ContainerProcesses,
        now: Time,
        world: &World,
        node: &Node,
        pod: &Pod,
    ) {
        // The kubelet tries for ever to prepare such a claim, and the pod stays Pending.
        if node.refuses_tpu_claim(&pod.requirements) {
            return;
        }
        match devices::allocate(node, &pod.requirements, &devices::in_use(world, node)) {
            Ok(ids) => {
                queues.publish(Change::Devices { pod: pod.name.clone(), ids });
                let from = now + slow_start(&world.cluster_faults).unwrap_or_default();
                let delay = processes.init_time(pod).unwrap_or(delays::START);
                queues.plan_step(from, delay, &pod.name, PodStep::Start);
            }
            Err(refusal) => {
                let step = PodStep::Refuse(refusal.to_string());
                self.endings.insert(pod.name.clone(), step.clone());
                queues.plan_step(now, delays::START, &pod.name, step);
            }
        }
    }

    fn start(
        &mut self,
        queues: &mut NodeQueues,
        processes: &mut impl ContainerProcesses,
        now: Time,
        world: &World,
        pod: &Pod,
    ) {
        if !processes.try_init(pod) {
            return;
        }
        let status = match (processes.startup_time(pod), pod.behaviour.first_probe) {
            (Some(startup_time), _) => {
                queues.plan_step(now, startup_time, &pod.name, PodStep::FinishStartup);
                PodStatusUpdate::Running
            }
            (None, Some(delay)) => {
                queues.plan_step(now + delay, delays::CONTROLLER, &pod.name, PodStep::Ready);
                PodStatusUpdate::Running
            }
            // Unless a probe holds it back, a container is ready as soon as it runs.
            (None, None) => PodStatusUpdate::Ready,
        };
        self.report(queues, pod, status);
        if let Some(ScriptedExit { after, code }) = self.scripts.exit_of(pod) {
            self.endings.insert(pod.name.clone(), PodStep::Exit(code));
            queues
                .events
                .plan(now + after, PlannedEvent::Pod(pod.name.clone(), PodStep::Exit(code)));
        } else {
            processes.start_unscripted(queues, now, world, pod);
        }
    }

    fn exit(
        &mut self,
        queues: &mut NodeQueues,
        processes: &mut impl ContainerProcesses,
        now: Time,
        pod: &Pod,
        code: u8,
    ) {
        processes.stop(queues, now, pod, StopReason::Exited);
        for step in [PodStep::FinishStartup, PodStep::Ready] {
            queues.cancel_step(&pod.name, step);
        }
        if pod.behaviour.restarts_after(code) {
            self.report(queues, pod, PodStatusUpdate::Crashed(code));
            queues.plan_step(
                now + back_off(pod.restarts),
                delays::START,
                &pod.name,
                PodStep::Start,
            );
        } else {
            self.report(queues, pod, PodStatusUpdate::Exited(code));
        }
    }

    /// Sends SIGTERM. A pod that does not exit at once is killed within its grace period.
    fn terminate(
        &mut self,
        queues: &mut NodeQueues,
        processes: &mut impl ContainerProcesses,
        now: Time,
        pod: &Pod,
    ) {
        if let Some(shutdown) = processes.terminate(pod) {
            let wait = pod.behaviour.grace_period.map_or(shutdown, |grace| grace.min(shutdown));
            queues.plan_step(now, delays::exactly(wait), &pod.name, PodStep::Kill);
        } else {
            self.kill(queues, processes, now, pod);
        }
    }

    fn kill(
        &mut self,
        queues: &mut NodeQueues,
        processes: &mut impl ContainerProcesses,
        now: Time,
        pod: &Pod,
    ) {
        processes.stop(queues, now, pod, StopReason::Terminated);
        // A Job may wait to see how its pod ended.
        if matches!(pod.role, Role::JobPod(_))
            && matches!(pod.phase, Phase::Pending | Phase::Running)
        {
            self.report(queues, pod, PodStatusUpdate::Exited(SIGTERM_EXIT_CODE));
        }
        queues.plan_step(now, delays::CLEAN_UP, &pod.name, PodStep::Remove);
    }

    fn report(&mut self, queues: &mut NodeQueues, pod: &Pod, status: PodStatusUpdate) {
        if status == PodStatusUpdate::Ready {
            self.healthy.insert(pod.name.clone());
        } else {
            self.healthy.remove(&pod.name);
        }
        queues.effects.push_back(Effect::PodStatus(pod.name.clone(), status));
    }
}

/// Returns how long a container stays in CrashLoopBackOff after this many earlier restarts.
fn back_off(restarts: u32) -> Duration {
    let Some(doublings) = restarts.checked_sub(1) else { return Duration::ZERO };
    delays::back_off(doublings, LONGEST_BACK_OFF)
}
