use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{
    Author, Bundles, Change, Claim, ClaimState, Object, Phase, Pod, PoolStatus, RayNode,
    RayNodeState, Role, Team, WorkerCounts,
    index::{Index, Tally},
};
use crate::{
    fleet::{Fault, FaultKind, Node},
    manifest::{Group, GroupId, Kind, RayCluster},
    units::{Name, Resources, Table},
};

/// Everything observed so far, indexed. It decides nothing.
#[derive(Debug, Default)]
pub struct World {
    pools: BTreeMap<Name, PoolStatus>,
    nodes: Table<Name, Arc<Node>>,
    clusters: BTreeMap<Name, Arc<RayCluster>>,
    statuses: BTreeMap<Name, WorkerCounts>,
    pods: Table<Name, Arc<Pod>>,
    devices: Table<Name, Vec<Name>>,
    ray_nodes: Table<Name, RayNode>,
    claims: Table<Name, Claim>,
    floors: BTreeMap<Name, Bundles>,
    objects: BTreeMap<Kind, BTreeMap<Name, Arc<Object>>>,

    used: HashMap<Name, Resources>,
    unit_nodes: Index<Name>,
    faulty_nodes: Index<Fault>,
    heads: Index<Name>,
    group_pods: Index<GroupId>,
    team_pods: Index<Team>,
    ranked_pods: Index<(Team, u32)>,
    node_pods: Index<Name>,
    /// By group, by whether they are Running, and by whether they are Ready.
    worker_pods: Tally<(GroupId, bool, bool)>,
    /// By cluster, by whether they are actors, and by whether they have a host.
    live_claims: Tally<(Name, bool, bool)>,
    pod_claims: Index<Name>,
    pending_claims: Index<Name>,
}

impl World {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Pool(pool) => _ = self.pools.insert(pool.name.clone(), pool.clone()),
            Change::Node(node) => self.replace_node(&node.name, Some(node)),
            Change::NodeGone(name) => self.replace_node(name, None),
            Change::Cluster(cluster, _) => {
                _ = self.clusters.insert(cluster.name.clone(), cluster.clone())
            }
            Change::ClusterGone(name) => {
                self.clusters.remove(name);
                self.statuses.remove(name);
                self.floors.remove(name);
            }
            Change::Status { cluster, counts } => {
                _ = self.statuses.insert(cluster.clone(), *counts)
            }
            Change::Pod(pod) => self.replace_pod(&pod.name, Some(pod)),
            Change::PodGone(name) => {
                self.replace_pod(name, None);
                self.devices.remove(name);
            }
            Change::Devices { pod, ids } => _ = self.devices.insert(pod.clone(), ids.clone()),
            Change::RayNode(node) => _ = self.ray_nodes.insert(node.pod.clone(), node.clone()),
            Change::Claim(claim) => {
                if let Some(old) = self.claims.insert(claim.name.clone(), claim.clone()) {
                    self.index_claim(&old, false);
                }
                self.index_claim(claim, true);
            }
            Change::Floor { cluster, bundles } => {
                _ = self.floors.insert(cluster.clone(), bundles.clone())
            }
            Change::Round(_) => {}
            Change::Object(object) => {
                let of_kind = self.objects.entry(object.kind.clone()).or_default();
                of_kind.insert(object.name.clone(), object.clone());
            }
            Change::ObjectGone(kind, name) => {
                _ = self.objects.get_mut(kind).map(|all| all.remove(name))
            }
        }
    }

    /// Whether a change says anything that is not known already.
    pub fn is_news(&self, change: &Change) -> bool {
        match change {
            Change::Pool(pool) => self.pools.get(&pool.name) != Some(pool),
            Change::Node(node) => self.nodes.get(&node.name) != Some(node),
            Change::NodeGone(name) => self.nodes.contains_key(name),
            Change::Cluster(cluster, _) => self.clusters.get(&cluster.name) != Some(cluster),
            Change::ClusterGone(name) => self.clusters.contains_key(name),
            Change::Status { cluster, counts } => self.statuses.get(cluster) != Some(counts),
            Change::Pod(pod) => self.pods.get(&pod.name) != Some(pod),
            Change::PodGone(name) => self.pods.contains_key(name),
            Change::Devices { pod, ids } => self.pods.contains_key(pod) && self.devices(pod) != ids,
            Change::RayNode(node) => self.ray_nodes.get(&node.pod) != Some(node),
            Change::Claim(claim) => self.claims.get(&claim.name) != Some(claim),
            Change::Floor { cluster, bundles } => self.floor(cluster) != bundles,
            Change::Round(_) => true,
            Change::Object(object) => self.object(&object.kind, &object.name) != Some(object),
            Change::ObjectGone(kind, name) => self.object(kind, name).is_some(),
        }
    }

    /// Changes that would bring an empty world to this state.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        itertools::chain!(
            self.pools().cloned().map(Change::Pool),
            self.nodes().cloned().map(Change::Node),
            self.clusters().map(|cluster| Change::Cluster(cluster.clone(), Author::Step)),
            self.statuses
                .clone()
                .into_iter()
                .map(|(cluster, counts)| Change::Status { cluster, counts }),
            self.pods().cloned().map(Change::Pod),
            self.devices
                .iter()
                .map(|(pod, ids)| Change::Devices { pod: pod.clone(), ids: ids.clone() }),
            self.ray_nodes.values().cloned().map(Change::RayNode),
            self.claims().cloned().map(Change::Claim),
            self.floors
                .clone()
                .into_iter()
                .map(|(cluster, bundles)| Change::Floor { cluster, bundles }),
            self.objects.values().flat_map(BTreeMap::values).cloned().map(Change::Object),
        )
    }

    /// Those whose size has changed, or has been asked to.
    pub fn pools(&self) -> impl Iterator<Item = &PoolStatus> {
        self.pools.values()
    }

    pub fn pool(&self, name: &str) -> Option<&PoolStatus> {
        self.pools.get(name)
    }

    /// Each fault that lasts, and the node that bears it.
    pub fn faults(&self) -> impl Iterator<Item = (&Fault, &Name)> {
        let faults = self.faulty_nodes.keys();
        faults.flat_map(|fault| self.faulty_nodes.get(fault).map(move |node| (fault, node)))
    }

    pub fn suffers(&self, kind: FaultKind) -> bool {
        self.faulty_nodes.keys().any(|fault| fault.kind == kind)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    /// Each TPU slice, by its nodes.
    pub fn slices(&self) -> impl Iterator<Item = Vec<&Arc<Node>>> {
        let units = self.unit_nodes.keys().map(|unit| self.nodes_of_unit(unit).collect::<Vec<_>>());
        units.filter(|nodes| nodes[0].host.slice().is_some())
    }

    pub fn nodes_of_unit(&self, unit: &Name) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        self.unit_nodes.get(unit).map(|name| &self.nodes[name])
    }

    /// The node that a pod is bound to.
    pub fn node_of(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.node(pod.node.as_ref()?)
    }

    pub fn slice_of(&self, pod: &Pod) -> Option<&Name> {
        self.node_of(pod)?.host.slice()
    }

    /// The requests of the pods on a node.
    pub fn used(&self, node: &str) -> &Resources {
        self.used.get(node).unwrap_or(Resources::NONE)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<RayCluster>> {
        self.clusters.values()
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<RayCluster>> {
        self.clusters.get(name)
    }

    pub fn group(&self, id: &GroupId) -> Option<(&RayCluster, &Group)> {
        let cluster = self.cluster(&id.cluster)?;
        Some((cluster, cluster.group(&id.group)?))
    }

    pub fn status(&self, cluster: &str) -> Option<WorkerCounts> {
        self.statuses.get(cluster).copied()
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)
    }

    pub fn head(&self, cluster: &Name) -> Option<&Arc<Pod>> {
        self.heads.get(cluster).next().map(|name| &self.pods[name])
    }

    pub fn pods_in(&self, group: &GroupId) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.group_pods.get(group).map(|name| &self.pods[name])
    }

    pub fn pods_on(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.node_pods.get(node).map(|name| &self.pods[name])
    }

    pub fn team(&self, team: &Team) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.team_pods.get(team).map(|name| &self.pods[name])
    }

    pub fn ranked(&self, team: &Team, rank: u32) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.ranked_pods.get(&(team.clone(), rank)).map(|name| &self.pods[name])
    }

    pub fn ready_in(&self, group: &GroupId) -> usize {
        self.worker_pods.sum(|(id, _, is_ready)| id == group && *is_ready)
    }

    /// How many of a group's pods are Running, and Ready or else not.
    pub fn running_in(&self, group: &GroupId, are_ready: bool) -> usize {
        self.worker_pods.get(&(group.clone(), true, are_ready))
    }

    /// Each replica of a group, or with none each Job, by name and with its pods.
    pub fn teams_in(
        &self,
        group: Option<&GroupId>,
    ) -> impl Iterator<Item = (&Name, Vec<&Arc<Pod>>)> {
        self.team_pods
            .keys_from(Team { group: group.cloned(), name: Name::default() })
            .take_while(move |team| team.group.as_ref() == group)
            .map(|team| (&team.name, self.team(team).collect()))
    }

    /// A pod's team, if affinities keep that to a node pool of its own.
    pub fn confined(&self, pod: &Pod) -> Option<Team> {
        let is_confined = match &pod.role {
            Role::Worker(worker) => self.group(&worker.group)?.1.spans_a_slice(),
            Role::Task(task) => task.exclusive,
            _ => false,
        };
        is_confined.then(|| pod.team())?
    }

    pub fn devices(&self, pod: &str) -> &[Name] {
        self.devices.get(pod).map_or(&[], Vec::as_slice)
    }

    pub fn ray_node(&self, pod: &str) -> Option<&RayNode> {
        self.ray_nodes.get(pod)
    }

    pub fn runs_ray(&self, pod: &str) -> bool {
        self.ray_node(pod).is_some_and(|node| node.state == RayNodeState::Alive)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values()
    }

    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.claims.get(name)
    }

    pub fn claims_on(&self, pod: &Name) -> impl ExactSizeIterator<Item = &Claim> + use<'_> {
        self.pod_claims.get(pod).map(|name| &self.claims[name])
    }

    pub fn pending_claims(
        &self,
        cluster: &Name,
    ) -> impl ExactSizeIterator<Item = &Claim> + use<'_> {
        self.pending_claims.get(cluster).map(|name| &self.claims[name])
    }

    /// How many actors, or else bundles, have a host, or else wait for one.
    pub fn count_claims(
        &self,
        cluster: Option<&Name>,
        are_actors: bool,
        are_placed: bool,
    ) -> usize {
        self.live_claims.sum(|key| {
            cluster.is_none_or(|name| *name == key.0) && (key.1, key.2) == (are_actors, are_placed)
        })
    }

    pub fn floor(&self, cluster: &str) -> &Bundles {
        self.floors.get(cluster).unwrap_or(const { &Vec::new() })
    }

    pub fn objects(&self, kind: &Kind) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.objects.get(kind).map(BTreeMap::values).unwrap_or_default()
    }

    pub fn object(&self, kind: &Kind, name: &str) -> Option<&Arc<Object>> {
        self.objects.get(kind)?.get(name)
    }

    fn replace_node(&mut self, name: &Name, new: Option<&Arc<Node>>) {
        let old = match new {
            Some(node) => self.nodes.insert(name.clone(), node.clone()),
            None => self.nodes.remove(name),
        };
        for (node, present) in [(old.as_ref(), false), (new, true)] {
            if let Some(node) = node {
                self.unit_nodes.set(&node.host.unit, name, present);
                node.plight
                    .faults
                    .iter()
                    .for_each(|fault| self.faulty_nodes.set(fault, name, present));
            }
        }
    }

    fn replace_pod(&mut self, name: &Name, new: Option<&Arc<Pod>>) {
        let old = match new {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        let keeps_its_role = old.as_ref().zip(new).is_some_and(|(old, new)| old.role == new.role);
        let keeps_its_room = old
            .as_ref()
            .zip(new)
            .is_some_and(|(old, new)| old.occupies() == new.occupies() && old.needs == new.needs);
        for (pod, present) in [(old.as_ref(), false), (new, true)] {
            let Some(pod) = pod else { continue };
            if !keeps_its_role {
                self.index_role(pod, present);
            }
            if !keeps_its_room {
                self.index_room(pod, present);
            }
            if let Some(worker) = pod.worker() {
                let kind = (worker.group.clone(), pod.phase == Phase::Running, pod.ready);
                self.worker_pods.count(kind, present);
            }
        }
    }

    fn index_role(&mut self, pod: &Pod, present: bool) {
        match &pod.role {
            Role::Head { cluster } => self.heads.set(cluster, &pod.name, present),
            Role::Worker(worker) => self.group_pods.set(&worker.group, &pod.name, present),
            _ => {}
        }
        if let Some(team) = pod.team() {
            self.team_pods.set(&team, &pod.name, present);
            if let Some(rank) = pod.rank() {
                self.ranked_pods.set(&(team, rank), &pod.name, present);
            }
        }
    }

    fn index_room(&mut self, pod: &Pod, present: bool) {
        if let Some(node) = pod.occupies() {
            self.node_pods.set(node, &pod.name, present);
            let used = self.used.entry(node.clone()).or_default();
            if present { *used += &pod.needs.requests } else { *used -= &pod.needs.requests }
        }
    }

    fn index_claim(&mut self, claim: &Claim, present: bool) {
        match &claim.state {
            ClaimState::Pending => self.pending_claims.set(&claim.cluster, &claim.name, present),
            ClaimState::Alive(pod) => self.pod_claims.set(pod, &claim.name, present),
            ClaimState::Dead => return,
        }
        let is_placed = claim.state != ClaimState::Pending;
        self.live_claims.count((claim.cluster.clone(), claim.is_actor(), is_placed), present);
    }
}
