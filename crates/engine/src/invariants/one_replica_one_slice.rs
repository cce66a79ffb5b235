//! `one-replica-one-slice`: the hosts of a replica, or of a Job, have one TPU slice to
//! themselves, and distinct worker ids.

use std::sync::Arc;

use chipless_core::observation::{Change, Platform, Pod, PodGroup, World};

use super::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "one-replica-one-slice", new: || Box::new(OneReplicaOneSlice) };

struct OneReplicaOneSlice;

impl Check for OneReplicaOneSlice {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let world = context.world;
        let Change::Pod(pod) = change else { return };
        // A pod on an overbooked node is blamed on `devices-exclusive` alone.
        if !pod.is_live() || judgements.is_this_change_blamed() {
            return;
        }
        // A launcher's replica is a slice by definition, so there is nothing to get wrong.
        if world.platform() == Platform::Vms {
            return;
        }
        let Some(hosts) = hosts_of_its_slice(world, pod) else { return };
        let Some(pod_group) = pod.pod_group() else { return };
        let is_newly_bound = world.pods.is_newly_bound(pod);
        // The size of a Job's slice is known only once its pod is bound.
        let is_first_chance = match pod_group.group {
            Some(_) => world.pods.get(&pod.name).is_none(),
            None => is_newly_bound,
        };
        if is_first_chance && let Some(breach) = bad_worker_id(world, pod, &pod_group, hosts) {
            judgements.judge(Some(breach));
        } else if is_newly_bound {
            judgements.judge(bad_placement(world, pod, &pod_group));
        }
    }
}

/// Returns the number of hosts in the pod's TPU slice, if it has more than one.
fn hosts_of_its_slice(world: &World, pod: &Pod) -> Option<u32> {
    let hosts = match pod.worker() {
        Some(worker) => world.scaling_group(&worker.group)?.hosts,
        None => world.node_of(pod)?.host.pool.hardware.hosts_per_slice(),
    };
    (hosts > 1 && pod.requirements.wants_tpus()).then_some(hosts)
}

fn bad_worker_id(world: &World, pod: &Pod, pod_group: &PodGroup, hosts: u32) -> Option<Breach> {
    let seen = match pod.rank() {
        // A Job need not be Indexed.
        None if pod_group.group.is_none() => return None,
        None => format!("{} has none", pod.name),
        Some(id) if id >= hosts => format!("{} has the id {id}", pod.name),
        Some(id) => {
            let is_another_live_pod = |other: &&Arc<Pod>| other.name != pod.name && other.is_live();
            format!(
                "{} and {} both have the id {id}",
                world.pods.with_rank(pod_group, id).find(is_another_live_pod)?.name,
                pod.name
            )
        }
    };
    let expected =
        format!("the hosts of {pod_group} to have distinct worker ids from 0 to {}", hosts - 1);
    Some(Breach { objects: vec![pod_group.name.clone(), pod.name.clone()], expected, seen })
}

/// Compares the pod with one pod of its group and one pod on its slice. That is enough, because
/// every earlier binding was judged too.
fn bad_placement(world: &World, pod: &Pod, pod_group: &PodGroup) -> Option<Breach> {
    let slice = world.slice_of(pod)?;
    let sibling = world
        .pods
        .in_pod_group(pod_group)
        .filter(|other| other.is_live())
        .find_map(|other| Some((other, world.slice_of(other)?)));
    let mut on_slice = world.nodes.of_unit(slice).flat_map(|node| world.pods.on_node(&node.name));
    let neighbour = on_slice.find_map(|other| {
        let holds_tpus = other.is_live() && other.requirements.wants_tpus();
        Some((other, other.pod_group().filter(|_| holds_tpus)?))
    });
    let (other, seen) = match (sibling, neighbour) {
        (Some((other, elsewhere)), _) if elsewhere != slice => (
            other,
            format!("{} is on slice {slice}, and {} on slice {elsewhere}", pod.name, other.name),
        ),
        (_, Some((other, theirs))) if theirs != *pod_group => {
            (other, format!("{} shares slice {slice} with {}, of {theirs}", pod.name, other.name))
        }
        _ => return None,
    };
    Some(Breach {
        objects: vec![pod_group.name.clone(), pod.name.clone(), other.name.clone()],
        expected: format!("{pod_group} to have one slice to itself"),
        seen,
    })
}
