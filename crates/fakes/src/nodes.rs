//! What runs on fake nodes: their kubelets, and Ray in their pods.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    manifest::{ScriptedExit, Template},
    observation::{Change, Phase, Pod, Role, World},
    ray::{AllocationState, RayAction, RayNodeState, ReplicaHostIndex, raylet},
    units::{Name, Time},
};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use wildmatch::WildMatch;

use crate::{
    Effect, EventQueue, PodStatusUpdate, delays, delays::Delay, effect::Deletion, gcs::Gcs, kubelet,
};

/// A kubelet restarts a container at once, then after this long, and doubles that up to a limit.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);
/// The `initialDelaySeconds` of KubeRay's own readiness probe, which the usual delays allow for.
const KUBERAY_FIRST_PROBE: Duration = Duration::from_secs(10);
const TERMINATED: u8 = 143;

pub struct Nodes {
    pub(super) effects: VecDeque<Effect>,
    queue: EventQueue<Event>,
    /// For each node whose kubelet is down, what that has yet to do.
    parked: BTreeMap<Name, Vec<Event>>,
    /// What each Ray pod was made from, which a later edit of its group does not change.
    templates: HashMap<Name, Arc<Template>>,
    /// Workers whose init container waits for their head.
    waiting: BTreeSet<Name>,
    /// Pods whose probes pass, whatever the API server has been told.
    healthy: HashSet<Name>,
    /// The last that matches a pod's name counts.
    scripts: Vec<(WildMatch, Option<ScriptedExit>)>,
    /// For each cluster whose head is up.
    rays: BTreeMap<Name, Gcs>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Event {
    Pod(Name, Stage),
    ActorEnds(Name),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Stage {
    Admit,
    Refuse(String),
    Start,
    Join,
    Ready,
    Exit(u8),
    Terminate,
    Kill,
    Remove,
}

impl Nodes {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            effects: VecDeque::new(),
            queue: EventQueue::new(seed),
            parked: BTreeMap::new(),
            templates: HashMap::default(),
            waiting: BTreeSet::new(),
            healthy: HashSet::default(),
            scripts: Vec::new(),
            rays: BTreeMap::new(),
        }
    }

    pub fn gcs(&self, cluster: &str) -> Option<&Gcs> {
        self.rays.get(cluster)
    }

    /// An autoscaler stops Ray nodes. Their pods go on running.
    pub fn stop_ray(&mut self, now: Time, cluster: &Name, pods: &[Name]) {
        self.with_gcs(now, cluster, |gcs| gcs.stop_together(pods, RayNodeState::Stopped));
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.queue.next_due()
    }

    pub(super) fn observe(&mut self, now: Time, before: &World, change: &Change) {
        match change {
            Change::Pod(pod) if pod.role != Role::Foreign => self.follow(now, before, pod),
            Change::PodGone(name) => {
                // A pod that is deleted by force has had no time to leave Ray.
                before
                    .pods
                    .get(name)
                    .into_iter()
                    .for_each(|pod| self.end_ray(now, pod, RayNodeState::Lost));
                self.templates.remove(name);
                self.waiting.remove(name);
                self.healthy.remove(name);
            }
            Change::Node(node)
                if before.nodes.get(&node.name).is_some_and(|old| old.ready != node.ready) =>
            {
                for pod in
                    before.pods.on_node(&node.name).filter(|pod| self.healthy.contains(&pod.name))
                {
                    let status =
                        if node.ready { PodStatusUpdate::Ready } else { PodStatusUpdate::Running };
                    self.effects.push_back(Effect::PodStatus(pod.name.clone(), status));
                }
                for event in self.parked.remove(&node.name).into_iter().flatten() {
                    self.queue.plan_after(now, delays::CONTROLLER, event);
                }
            }
            _ => {}
        }
    }

    /// Carries out the event that is due next.
    pub(super) fn advance(&mut self, world: &World) {
        let (now, name, stage) = match self.queue.pop() {
            Some((now, Event::Pod(name, stage))) => (now, name, stage),
            Some((now, Event::ActorEnds(name))) => {
                return self.act(now, &RayAction::End(vec![name]));
            }
            None => return,
        };
        let Some((pod, node)) =
            world.pods.get(&name).and_then(|pod| Some((pod, world.node_of(pod)?)))
        else {
            return;
        };
        match stage {
            _ if !node.ready => {
                self.parked.entry(node.name.clone()).or_default().push(Event::Pod(name, stage))
            }
            Stage::Terminate => self.terminate(now, pod),
            Stage::Kill => self.kill(now, pod),
            Stage::Remove => self.effects.push_back(Effect::DeletePod(name, Deletion::Immediate)),
            _ if !pod.is_live() => {}
            Stage::Admit => self.admit(now, world, pod),
            Stage::Refuse(why) => self.report(pod, PodStatusUpdate::Refused(why)),
            Stage::Start => self.start(now, pod),
            Stage::Join => self.join(now, world, pod),
            Stage::Ready => self.report(pod, PodStatusUpdate::Ready),
            Stage::Exit(code) => self.exit(now, pod, code),
        }
    }

    pub(super) fn act(&mut self, now: Time, action: &RayAction) {
        for cluster in self.rays.keys().filter(|name| action.concerns(name)).cloned().collect_vec()
        {
            self.with_gcs(now, &cluster, |gcs| gcs.act(now, action));
        }
    }

    pub(super) fn script(&mut self, pods: &WildMatch, exit: Option<ScriptedExit>) {
        self.scripts.push((pods.clone(), exit));
    }

    pub(super) fn delete(&mut self, pods: &[Name], force: bool) {
        let how = if force { Deletion::Immediate } else { Deletion::Graceful };
        self.effects.extend(pods.iter().map(|pod| Effect::DeletePod(pod.clone(), how)));
    }

    fn follow(&mut self, now: Time, before: &World, pod: &Pod) {
        let old = before.pods.get(&pod.name);
        if old.is_none() {
            self.templates.extend(
                template_of(before, pod).map(|template| (pod.name.clone(), template.clone())),
            );
        }
        if pod.node.is_some() && old.is_none_or(|old| old.node.is_none()) {
            self.plan(now, delays::CONTROLLER, pod, Stage::Admit);
        }
        if pod.terminating && old.is_none_or(|old| !old.terminating) {
            self.plan(now, delays::CONTROLLER, pod, Stage::Terminate);
        }
        // Kubernetes marks the pods of a node that was not Ready, and may do so late.
        if !pod.ready && self.healthy.contains(&pod.name) {
            self.plan(now, delays::CONTROLLER, pod, Stage::Ready);
        }
    }

    fn admit(&mut self, now: Time, world: &World, pod: &Pod) {
        let Some(node) = world.node_of(pod) else { return };
        let holders = world
            .pods
            .on_node(&node.name)
            .take_while(|_| node.host.pool.hardware.machine.accelerator.is_some());
        let in_use = holders.flat_map(|holder| world.pods.devices(&holder.name)).collect_vec();
        match kubelet::admit(node, &pod.requirements, &in_use) {
            Ok(ids) => {
                self.effects
                    .push_back(Effect::Observed(Change::Devices { pod: pod.name.clone(), ids }));
                let slowness = world.cluster_faults.iter().filter_map(|fault| fault.by).max();
                let delay =
                    if pod.worker().is_some() { delays::WORKER_START } else { delays::START };
                self.plan(
                    now + slowness.map_or(Duration::ZERO, |by| by.0),
                    delay,
                    pod,
                    Stage::Start,
                );
            }
            Err(refusal) => self.plan(now, delays::START, pod, Stage::Refuse(refusal.to_string())),
        }
    }

    fn start(&mut self, now: Time, pod: &Pod) {
        let is_ray = self.templates.contains_key(&pod.name);
        if is_ray
            && pod.worker().is_some_and(|worker| !self.rays.contains_key(&worker.group.cluster))
        {
            self.waiting.insert(pod.name.clone());
            return;
        }
        self.report(pod, PodStatusUpdate::Running);
        match is_ray {
            true => self.plan(now, delays::RAY_START, pod, Stage::Join),
            false => {
                let first_probe = now + pod.behaviour.first_probe.unwrap_or_default();
                self.plan(first_probe, delays::CONTROLLER, pod, Stage::Ready)
            }
        }
        let scripted = self.scripts.iter().rfind(|(pods, _)| pods.matches(&pod.name));
        if let Some(ScriptedExit { after, code }) =
            scripted.map_or(pod.behaviour.exit, |(_, exit)| *exit)
        {
            self.queue.plan(now + after, Event::Pod(pod.name.clone(), Stage::Exit(code)));
        }
    }

    fn join(&mut self, now: Time, world: &World, pod: &Pod) {
        let (Some(cluster), Some(node), Some(template)) =
            (pod.cluster(), world.node_of(pod), self.templates.get(&pod.name))
        else {
            return;
        };
        let host_index = pod.worker().and_then(ReplicaHostIndex::of).unwrap_or_default();
        let resources = raylet::resources(template, &node.host, pod.ray_group(), host_index);
        if pod.worker().is_none() {
            self.rays.insert(cluster.clone(), Gcs::default());
            self.effects.push_back(Effect::HeadUp { cluster: cluster.clone() });
            for worker in std::mem::take(&mut self.waiting) {
                self.queue.plan_after(now, delays::WORKER_START, Event::Pod(worker, Stage::Start));
            }
        } else if !self.rays.contains_key(cluster) {
            self.waiting.insert(pod.name.clone());
            return;
        }
        self.with_gcs(now, cluster, |gcs| gcs.join(now, &pod.name, resources));
        let later =
            pod.behaviour.first_probe.unwrap_or_default().saturating_sub(KUBERAY_FIRST_PROBE);
        self.plan(now + later, delays::FIRST_PROBE, pod, Stage::Ready);
    }

    fn exit(&mut self, now: Time, pod: &Pod, code: u8) {
        self.end_ray(now, pod, RayNodeState::Lost);
        for stage in [Stage::Join, Stage::Ready] {
            self.queue.cancel(&Event::Pod(pod.name.clone(), stage));
        }
        if !pod.behaviour.restarts_after(code) {
            return self.report(pod, PodStatusUpdate::Exited(code));
        }
        self.report(pod, PodStatusUpdate::Crashed(code));
        let doubled =
            |times| FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(times)).min(LONGEST_BACK_OFF);
        self.plan(
            now + pod.restarts.checked_sub(1).map_or(Duration::ZERO, doubled),
            delays::START,
            pod,
            Stage::Start,
        );
    }

    /// SIGTERM reaches a pod. A busy worker holds out until its actors end, or its drain or
    /// its grace period runs out.
    fn terminate(&mut self, now: Time, pod: &Pod) {
        let gcs = pod.worker().and_then(|worker| self.rays.get_mut(&worker.group.cluster));
        match gcs.is_some_and(|gcs| gcs.drain_if_busy(&pod.name)) {
            true => {
                let drain = pod.behaviour.grace_period.unwrap_or(delays::DRAIN).min(delays::DRAIN);
                let millis = drain.as_millis() as u64;
                self.plan(now, millis..=millis, pod, Stage::Kill);
            }
            false => self.kill(now, pod),
        }
    }

    fn kill(&mut self, now: Time, pod: &Pod) {
        self.end_ray(now, pod, RayNodeState::Stopped);
        // A Job may wait to see how its pod ended.
        if matches!(pod.role, Role::JobPod(_))
            && matches!(pod.phase, Phase::Pending | Phase::Running)
        {
            self.report(pod, PodStatusUpdate::Exited(TERMINATED));
        }
        self.plan(now, delays::CLEAN_UP, pod, Stage::Remove);
    }

    fn end_ray(&mut self, now: Time, pod: &Pod, how: RayNodeState) {
        let Some((cluster, gcs)) =
            pod.cluster().and_then(|name| Some((name, self.rays.get(name)?)))
        else {
            return;
        };
        if pod.worker().is_some() {
            self.with_gcs(now, cluster, |gcs| gcs.stop(&pod.name, how));
        } else if gcs.node(&pod.name).is_some() {
            for (worker, _) in gcs.nodes().filter(|(name, _)| **name != pod.name) {
                self.queue.plan_after(
                    now,
                    delays::ORPHANED,
                    Event::Pod(worker.clone(), Stage::Exit(1)),
                );
            }
            self.with_gcs(now, cluster, |gcs| gcs.shut_down(now));
            self.rays.remove(cluster);
            let requested_resources =
                Change::RequestedResources { cluster: cluster.clone(), bundles: Vec::new() };
            self.effects.extend([
                Effect::Observed(requested_resources),
                Effect::HeadDown { cluster: cluster.clone() },
            ]);
        }
    }

    fn report(&mut self, pod: &Pod, status: PodStatusUpdate) {
        match status {
            PodStatusUpdate::Ready => self.healthy.insert(pod.name.clone()),
            _ => self.healthy.remove(&pod.name),
        };
        self.effects.push_back(Effect::PodStatus(pod.name.clone(), status));
    }

    fn plan(&mut self, now: Time, delay: Delay, pod: &Pod, stage: Stage) {
        self.queue.plan_after(now, delay, Event::Pod(pod.name.clone(), stage));
    }

    /// Lets `act` loose on a cluster's GCS, if its head is up.
    fn with_gcs(&mut self, now: Time, cluster: &Name, act: impl FnOnce(&mut Gcs)) {
        let Some(gcs) = self.rays.get_mut(cluster) else { return };
        act(gcs);
        for change in gcs.changes() {
            match &change {
                // A drain that ends early need not run out.
                Change::RayNode(node) if node.state != RayNodeState::Alive => {
                    self.queue.hasten(now, &Event::Pod(node.pod.clone(), Stage::Kill));
                }
                Change::RayAllocation(allocation) => {
                    let end = Event::ActorEnds(allocation.name.clone());
                    match (&allocation.state, gcs.lifetime(&allocation.name)) {
                        (AllocationState::Alive(_), Some(lifetime)) => {
                            self.queue.plan(now + lifetime, end)
                        }
                        _ => self.queue.cancel(&end),
                    }
                }
                _ => {}
            }
            self.effects.push_back(Effect::Observed(change));
        }
    }
}

fn template_of<'a>(world: &'a World, pod: &Pod) -> Option<&'a Arc<Template>> {
    match &pod.role {
        Role::Head { cluster } => Some(&world.ray.cluster(cluster)?.head),
        _ => Some(&world.ray.group(&pod.worker()?.group)?.1.template),
    }
}
