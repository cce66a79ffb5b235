//! What runs on fake nodes: their kubelets, and Ray in their pods. From changes and time to effects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Agenda, Slot, delays, gcs::Gcs, kubelet, raylet};
use crate::{
    manifest::Template,
    observation::{Change, Pod, RayNodeState, Role, World},
    scenario::ActorSet,
    units::{Name, Time},
};

pub struct Nodes {
    agenda: Agenda<Event>,
    /// What each Ray pod was made from, which a later edit of its group does not change.
    templates: BTreeMap<Name, Arc<Template>>,
    /// Workers whose init container waits for their head.
    waiting: BTreeSet<Name>,
    /// For each cluster whose head is up.
    rays: BTreeMap<Name, Gcs>,
    effects: Vec<Effect>,
}

/// What the owner of the nodes has to carry out or pass on.
pub enum Effect {
    Status(Name, Status),
    /// A terminating pod's containers have exited.
    Remove(Name),
    Observed(Change),
    HeadUp {
        cluster: Name,
    },
    HeadDown {
        cluster: Name,
    },
}

#[derive(Clone, PartialEq)]
pub enum Status {
    /// At the kubelet's admission, with the plugin's words.
    Refused(String),
    Running,
    Ready,
}

impl Status {
    /// The kubelet's reason for a refusal.
    pub const REFUSED: &str = "UnexpectedAdmissionError";
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Admit,
    Start,
    Join,
    Ready,
    Terminate,
    Kill,
    Remove,
}

type Event = (Stage, Name);

impl Nodes {
    pub fn new(seed: u64) -> Self {
        Self {
            agenda: Agenda::new(seed),
            templates: BTreeMap::new(),
            waiting: BTreeSet::new(),
            rays: BTreeMap::new(),
            effects: Vec::new(),
        }
    }

    /// Hands over the effects of the calls so far.
    pub fn effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn gcs(&self, cluster: &str) -> Option<&Gcs> {
        self.rays.get(cluster)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.agenda.next_due()
    }

    /// `before` is the world without this change.
    pub fn observe(&mut self, now: Time, before: &World, change: &Change) {
        match change {
            Change::Pod(pod) if pod.role != Role::Foreign => {
                let old = before.pod(&pod.name);
                if old.is_none() {
                    self.templates.extend(
                        template_of(before, pod)
                            .map(|template| (pod.name.clone(), template.clone())),
                    );
                }
                if pod.node.is_some() && old.is_none_or(|old| old.node.is_none()) {
                    self.agenda.plan_after(
                        now,
                        delays::CONTROLLER,
                        (Stage::Admit, pod.name.clone()),
                    );
                }
                if pod.terminating && old.is_none_or(|old| !old.terminating) {
                    self.agenda.plan_after(
                        now,
                        delays::CONTROLLER,
                        (Stage::Terminate, pod.name.clone()),
                    );
                }
            }
            Change::PodGone(name) => {
                // A pod that is deleted by force has had no time to leave Ray.
                before.pod(name).into_iter().for_each(|pod| self.kill(now, pod));
                self.templates.remove(name);
                self.waiting.remove(name);
            }
            _ => {}
        }
    }

    /// Carries out the event that is due next.
    pub fn advance(&mut self, world: &World) {
        let Some((now, (stage, name))) = self.agenda.pop() else { return };
        let Some(pod) = world.pod(&name) else { return };
        match stage {
            Stage::Terminate => self.terminate(now, pod),
            Stage::Kill => self.kill(now, pod),
            Stage::Remove => self.effects.push(Effect::Remove(name)),
            _ if !pod.is_live() => {}
            Stage::Admit => self.admit(now, world, pod),
            Stage::Start => self.start(now, pod),
            Stage::Join => self.join(now, world, pod),
            Stage::Ready => self.effects.push(Effect::Status(name, Status::Ready)),
        }
    }

    pub fn create_actors(&mut self, now: Time, set: &ActorSet) {
        self.with_gcs(now, &set.cluster, |gcs| gcs.create(set));
    }

    pub fn kill_actors(&mut self, now: Time, names: &[Name]) {
        for cluster in self.rays.keys().cloned().collect::<Vec<_>>() {
            self.with_gcs(now, &cluster, |gcs| gcs.kill(now, names));
        }
    }

    /// An autoscaler stops Ray nodes. Their pods go on running.
    pub fn stop_ray(&mut self, now: Time, cluster: &Name, pods: &[Name]) {
        self.with_gcs(now, cluster, |gcs| pods.iter().for_each(|pod| gcs.stop(pod)));
    }

    fn admit(&mut self, now: Time, world: &World, pod: &Pod) {
        let Some(node) = pod.node.as_ref().and_then(|node| world.node(node)) else { return };
        let name = pod.name.clone();
        let holders = world
            .pods_on(&node.name)
            .take_while(|_| node.host.pool.hardware.machine.accelerator.is_some());
        let in_use: Vec<_> = holders.flat_map(|holder| world.devices(&holder.name)).collect();
        match kubelet::admit(&node.host, &pod.needs, &in_use) {
            Ok(ids) => {
                self.effects.push(Effect::Observed(Change::Devices { pod: name.clone(), ids }));
                let delay =
                    if pod.worker().is_some() { delays::WORKER_START } else { delays::START };
                self.agenda.plan_after(now, delay, (Stage::Start, name));
            }
            Err(refusal) => {
                self.effects.push(Effect::Status(name, Status::Refused(refusal.to_string())))
            }
        }
    }

    fn start(&mut self, now: Time, pod: &Pod) {
        if pod.worker().is_some_and(|worker| !self.rays.contains_key(&worker.group.cluster)) {
            self.waiting.insert(pod.name.clone());
            return;
        }
        self.effects.push(Effect::Status(pod.name.clone(), Status::Running));
        match pod.cluster() {
            Some(_) => {
                self.agenda.plan_after(now, delays::RAY_START, (Stage::Join, pod.name.clone()))
            }
            None => {
                self.agenda.plan_after(now, delays::CONTROLLER, (Stage::Ready, pod.name.clone()))
            }
        }
    }

    fn join(&mut self, now: Time, world: &World, pod: &Pod) {
        let node = pod.node.as_ref().and_then(|node| world.node(node));
        let (Some(cluster), Some(node), Some(template)) =
            (pod.cluster(), node, self.templates.get(&pod.name))
        else {
            return;
        };
        let slot = pod.worker().and_then(Slot::of).unwrap_or_default();
        let resources = raylet::resources(template, &node.host, pod.ray_group(), slot);
        if pod.worker().is_none() {
            self.rays.insert(cluster.clone(), Gcs::default());
            self.effects.push(Effect::HeadUp { cluster: cluster.clone() });
            for worker in std::mem::take(&mut self.waiting) {
                self.agenda.plan_after(now, delays::WORKER_START, (Stage::Start, worker));
            }
        }
        self.with_gcs(now, cluster, |gcs| gcs.join(now, &pod.name, resources));
        self.agenda.plan_after(now, delays::FIRST_PROBE, (Stage::Ready, pod.name.clone()));
    }

    /// SIGTERM reaches a pod. A busy worker holds out until its actors end or its drain runs out.
    fn terminate(&mut self, now: Time, pod: &Pod) {
        let gcs = pod.worker().and_then(|worker| self.rays.get_mut(&worker.group.cluster));
        match gcs.is_some_and(|gcs| gcs.drain_if_busy(&pod.name)) {
            true => self.agenda.plan_after(now, delays::DRAIN, (Stage::Kill, pod.name.clone())),
            false => self.kill(now, pod),
        }
    }

    fn kill(&mut self, now: Time, pod: &Pod) {
        match &pod.role {
            Role::Head { cluster }
                if self.gcs(cluster).is_some_and(|gcs| gcs.node(&pod.name).is_some()) =>
            {
                self.with_gcs(now, cluster, |gcs| gcs.shut_down(now));
                self.rays.remove(cluster);
                self.effects.push(Effect::HeadDown { cluster: cluster.clone() });
            }
            Role::Worker(worker) => {
                self.stop_ray(now, &worker.group.cluster, std::slice::from_ref(&pod.name))
            }
            _ => {}
        }
        self.agenda.plan_after(now, delays::CLEAN_UP, (Stage::Remove, pod.name.clone()));
    }

    /// Lets `act` loose on a cluster's GCS, if its head is up.
    fn with_gcs(&mut self, now: Time, cluster: &Name, act: impl FnOnce(&mut Gcs)) {
        let Some(gcs) = self.rays.get_mut(cluster) else { return };
        act(gcs);
        for change in gcs.changes() {
            // A drain that ends early need not run out.
            if let Change::RayNode(node) = &change
                && node.state != RayNodeState::Alive
            {
                self.agenda.hasten(now, &(Stage::Kill, node.pod.clone()));
            }
            self.effects.push(Effect::Observed(change));
        }
    }
}

fn template_of<'a>(world: &'a World, pod: &Pod) -> Option<&'a Arc<Template>> {
    match &pod.role {
        Role::Head { cluster } => Some(&world.cluster(cluster)?.head),
        Role::Worker(worker) => Some(&world.group(&worker.group)?.1.template),
        Role::Other | Role::Foreign => None,
    }
}
