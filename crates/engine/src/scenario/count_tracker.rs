//! Keeps the counts of an `expect` or a `hold` up to date, at a cost that does not grow with the
//! cluster.

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    observation::{Change, GroupId, Platform, World},
    ray::{AllocationKind, Progress},
    units::{Name, Resources},
};
use foldhash::HashMap;

use super::counts::{Count, ExpectedCounts, describe};

pub struct CountTracker<'a> {
    expected: &'a ExpectedCounts,
    /// The RayCluster that the step's `cluster` stood for when the sums were made.
    cluster: Option<Name>,
    /// There is one for each wanted count, unless the world keeps that count itself.
    sums: Vec<Option<Sum>>,
}

/// A count that adds up a part for each node, each pod or each named allocation.
#[derive(Default)]
struct Sum {
    parts: HashMap<Name, usize>,
    total: usize,
}

impl<'a> CountTracker<'a> {
    pub fn new(expected: &'a ExpectedCounts, world: &World) -> Self {
        let mut tracker = Self { expected, cluster: cluster_of(expected, world), sums: Vec::new() };
        let sum = |&(count, _): &(Count, usize)| {
            let mut sum = Sum::default();
            for name in tracker.parts_of(count, world)? {
                sum.set(name, tracker.part(count, name, world));
            }
            Some(sum)
        };
        tracker.sums = expected.wanted.iter().map(sum).collect();
        tracker
    }

    pub fn observe(&mut self, world: &World, change: &Change) {
        // Whether a VM counts depends on what runs on it.
        let is_on_vms = world.platform() == Platform::Vms || matches!(change, Change::VmGone(_));
        if is_on_vms || self.cluster != cluster_of(self.expected, world) {
            *self = Self::new(self.expected, world);
            return;
        }
        let mut sums = std::mem::take(&mut self.sums);
        for (&(count, _), sum) in self.expected.wanted.iter().zip(&mut sums) {
            let Some(sum) = sum else { continue };
            for name in sum.parts_changed_by(change, count, world) {
                sum.set(name, self.part(count, name, world));
            }
        }
        self.sums = sums;
    }

    pub fn hold_in(&self, world: &World) -> bool {
        self.actual(world).map(|(_, it)| it).eq(self.expected.wanted.iter().map(|&(_, it)| it))
    }

    /// Describes the counts as they are, and names the worker group and its pods.
    pub fn seen_in(&self, world: &World) -> (String, Vec<Name>) {
        let mut objects = Vec::new();
        if let Some(id) = &self.group_in(world) {
            objects.push(id.to_string().into());
            objects.extend(world.pods.in_group(id).map(|pod| pod.name.clone()));
        }
        (describe(self.actual(world)), objects)
    }

    fn actual(&self, world: &World) -> impl Iterator<Item = (Count, usize)> {
        self.expected.wanted.iter().zip(&self.sums).map(|(&(count, _), sum)| match sum {
            Some(sum) => (count, sum.total),
            None => (count, self.kept_by_the_world(count, world).unwrap_or(0)),
        })
    }

    fn kept_by_the_world(&self, count: Count, world: &World) -> Option<usize> {
        if let Some((kind, progress)) = count.of_allocations() {
            return Some(world.ray.count_allocations(self.cluster.as_ref(), kind, progress));
        }
        let id = &self.group_in(world)?;
        match count {
            Count::Replicas => Some(world.ray.group(id)?.1.replicas as usize),
            Count::ReadyPods => Some(world.pods.counts(id).ready),
            _ => Some(world.pods.in_group(id).len()),
        }
    }

    fn group_in(&self, world: &World) -> Option<GroupId> {
        self.expected.group.as_ref().map(|id| world.ray_group_named(id))
    }

    /// Names the parts of a count that is a [`Sum`].
    fn parts_of<'w>(&'w self, count: Count, world: &'w World) -> Option<Vec<&'w Name>> {
        match count {
            Count::Replicas | Count::Pods | Count::ReadyPods => None,
            Count::ChipsInUse => Some(world.pods.iter().map(|pod| &pod.name).collect()),
            _ if count.depends_on_the_fleet() => {
                Some(world.nodes.iter().map(|node| &node.name).collect())
            }
            _ => {
                let (kind, _) = count.of_allocations()?;
                let (_, names) = self.expected.allocations.iter().find(|(it, _)| *it == kind)?;
                Some(names.iter().collect())
            }
        }
    }

    /// Returns what one node, pod or allocation adds to a count, if it adds anything.
    fn part(&self, count: Count, name: &Name, world: &World) -> Option<usize> {
        let node = |name| world.nodes.get(name).filter(|node| self.counts_node(node, world));
        match count {
            Count::Nodes => node(name).map(|_| 1),
            Count::ReadyNodes => node(name).map(|node| node.ready.into()),
            Count::AllocatableChips => node(name).map(|node| chips(&node.allocatable)),
            Count::ChipsInUse => {
                let pod = world.pods.get(name)?;
                node(pod.occupied_node()?).map(|_| chips(&pod.requirements.requests))
            }
            _ => {
                let allocation = world.ray.allocation(name)?;
                let state = Some(allocation.kind).zip(Progress::of(allocation));
                let is_ours = self.cluster.as_ref().is_none_or(|it| *it == allocation.cluster);
                Some((is_ours && state == count.of_allocations()).into())
            }
        }
    }

    fn counts_node(&self, node: &Node, world: &World) -> bool {
        match &self.expected.pool {
            Some(name) => *name == node.host.pool.spec.name,
            None => !node.host.pool.is_system() && !is_a_head_vm(world, node),
        }
    }
}

impl Sum {
    fn set(&mut self, name: &Name, part: Option<usize>) {
        let part = part.unwrap_or(0);
        self.total += part;
        self.total -= self.parts.insert(name.clone(), part).unwrap_or(0);
    }

    fn parts_changed_by<'a>(
        &self,
        change: &'a Change,
        count: Count,
        world: &'a World,
    ) -> Vec<&'a Name> {
        let node = match change {
            Change::Node(node) => Some(&node.name),
            Change::NodeGone(name) => Some(name),
            _ => None,
        };
        match (count, change) {
            (Count::ChipsInUse, Change::Pod(pod)) => vec![&pod.name],
            (Count::ChipsInUse, Change::PodGone(name)) => vec![name],
            (Count::ChipsInUse, _) => {
                let pods = node.into_iter().flat_map(|node| world.pods.on_node(node));
                pods.map(|pod| &pod.name).collect()
            }
            _ if count.depends_on_the_fleet() => Vec::from_iter(node),
            (_, Change::RayAllocation(it)) if self.parts.contains_key(&it.name) => vec![&it.name],
            _ => Vec::new(),
        }
    }
}

impl Count {
    fn of_allocations(self) -> Option<(AllocationKind, Progress)> {
        use AllocationKind::{Actor, Bundle, Task};
        Some(match self {
            Self::AliveActors => (Actor, Progress::Placed),
            Self::PendingActors => (Actor, Progress::Pending),
            Self::RunningTasks => (Task, Progress::Placed),
            Self::PendingTasks => (Task, Progress::Pending),
            Self::FinishedTasks => (Task, Progress::Finished),
            Self::PlacedBundles => (Bundle, Progress::Placed),
            Self::PendingBundles => (Bundle, Progress::Pending),
            _ => return None,
        })
    }
}

fn cluster_of(expected: &ExpectedCounts, world: &World) -> Option<Name> {
    expected.cluster.as_ref().map(|name| world.ray_cluster_named(name))
}

/// A launcher's head has a VM to itself, which stands where the `system` node does.
fn is_a_head_vm(world: &World, node: &Node) -> bool {
    world.platform() == Platform::Vms
        && world.pods.get(&node.name).is_some_and(|pod| pod.worker().is_none())
}

fn chips(resources: &Resources) -> usize {
    // A Neuron device is advertised once more, by its cores.
    let chips = resources.accelerators().filter(|(name, _)| *name != keys::NEURON_CORE);
    chips.map(|(_, count)| count as usize).sum()
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn the_sums_are_those_of_the_nodes_that_are_there(edits: Vec<(u8, u8, u8)>) {
        use chipless_core::{fleet::Fleet, input, manifest::PodTemplate, observation::{Phase, Pod, Role}};
        let parse = |text: &str| input::parse("test".as_ref(), text.into()).unwrap().remove(0);
        let fleet = Fleet::read(&parse("pools: [{name: a, machineType: a3-highgpu-8g, nodes: 2}]")).unwrap();
        let nodes = Vec::from_iter(fleet.nodes());
        let template = "spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 2}}}]}";
        let template = PodTemplate::read(&parse(template)).unwrap();
        let counts = [Count::Nodes, Count::ReadyNodes, Count::AllocatableChips, Count::ChipsInUse];
        let wanted = counts.map(|count| (count, 0)).into();
        let expected = ExpectedCounts { group: None, pool: None, cluster: None, allocations: vec![], wanted };

        let mut world = World::default();
        let mut tracker = CountTracker::new(&expected, &world);
        for (edit, node, pod) in edits {
            let node = &nodes[usize::from(node) % nodes.len()];
            let pod = Pod::new(format!("p{}", pod % 3).into(), Role::Other, &template);
            let change = match edit % 6 {
                0 | 1 => Change::Node(Node { ready: edit % 6 == 0, ..node.clone() }.into()),
                2 => Change::NodeGone(node.name.clone()),
                3 => Change::Pod(Pod { node: Some(node.name.clone()), ..pod }.into()),
                4 => Change::Pod(Pod { phase: Phase::Succeeded, ..pod }.into()),
                _ => Change::PodGone(pod.name),
            };
            world.apply(&change);
            tracker.observe(&world, &change);

            let there = Vec::from_iter(world.nodes.iter().filter(|node| node.name != "system"));
            let ready = there.iter().filter(|node| node.ready).count();
            let pods: usize = there.iter().map(|node| world.pods.on_node(&node.name).count()).sum();
            let actual = Vec::from_iter(tracker.actual(&world).map(|(_, it)| it));
            assert_eq!(actual, [there.len(), ready, 8 * there.len(), 2 * pods]);
        }
    }
}
