//! `devices-exclusive` and `one-replica-one-slice`.

use super::{Findings, Invariant, findings::Breach};
use crate::{
    catalogue::keys,
    observation::{Change, Pod, Worker, World},
    units::{Name, Quantity},
};

pub fn observe(before: &World, change: &Change, findings: &mut Findings) {
    match change {
        Change::Devices { pod, ids } => {
            findings.judge(Invariant::DevicesExclusive, shared_device(before, pod, ids));
        }
        Change::Pod(pod) if pod.is_live() => {
            let old = before.pod(&pod.name);
            let is_newly_bound = pod.node.is_some() && old.is_none_or(|old| old.node.is_none());
            // That the counts add up is not enough to call the invariant held: that takes IDs.
            if let Some(breach) = is_newly_bound.then(|| overdrawn(before, pod)).flatten() {
                findings.judge(Invariant::DevicesExclusive, Some(breach));
                return;
            }
            let Some(worker) = pod.worker() else { return };
            let Some((_, group)) =
                before.group(&worker.group).filter(|(_, group)| group.spans_a_slice())
            else {
                return;
            };
            let misnumbered =
                old.is_none().then(|| misnumbered(before, pod, worker, group.hosts)).flatten();
            let breach = misnumbered
                .or_else(|| is_newly_bound.then(|| misplaced(before, pod, worker)).flatten());
            if is_newly_bound || breach.is_some() {
                findings.judge(Invariant::OneReplicaOneSlice, breach);
            }
        }
        _ => {}
    }
}

fn shared_device(world: &World, pod: &Name, ids: &[Name]) -> Option<Breach> {
    let node = world.pod(pod).filter(|pod| pod.is_live())?.node.as_ref()?;
    let mut others = world.pods_on(node).filter(|other| other.name != *pod && other.is_live());
    let (other, id) = others.find_map(|other| {
        Some((other, world.devices(&other.name).iter().find(|id| ids.contains(id))?))
    })?;
    Some(Breach {
        objects: vec![node.clone(), other.name.clone(), pod.clone()],
        expected: "each device to be held by one live pod at most".into(),
        seen: format!("device {id} of node {node} is held by {} and by {pod}", other.name),
    })
}

fn overdrawn(world: &World, pod: &Pod) -> Option<Breach> {
    let node = world.node(pod.node.as_ref()?)?;
    let capacity = node.host.pool.hardware.machine.capacity();
    keys::DEVICES.into_iter().filter(|resource| pod.needs.requests.has(resource)).find_map(
        |resource| {
            let holders = world
                .pods_on(&node.name)
                .map(|holder| &**holder)
                .filter(|holder| holder.is_live())
                .chain([pod]);
            let given = Quantity::from_milli(
                holders.map(|holder| holder.needs.requests.get(resource).milli()).sum(),
            );
            (given > capacity.get(resource)).then(|| Breach {
                objects: vec![node.name.clone(), pod.name.clone()],
                expected: format!(
                    "node {} to give out {} {resource} at most",
                    node.name,
                    capacity.get(resource)
                ),
                seen: format!("with {}, its pods hold {given}", pod.name),
            })
        },
    )
}

fn misnumbered(world: &World, pod: &Pod, worker: &Worker, hosts: u32) -> Option<Breach> {
    let has_same_id =
        |other: &Pod| other.worker().is_some_and(|other| other.worker_id == worker.worker_id);
    let seen = match worker.worker_id {
        None => format!("{} has none", pod.name),
        Some(id) if id >= hosts => format!("{} has the id {id}", pod.name),
        Some(id) => {
            let twin =
                world.replica_of(worker).find(|other| other.is_live() && has_same_id(other))?;
            format!("{} and {} both have the id {id}", twin.name, pod.name)
        }
    };
    let expected = format!(
        "the hosts of replica {} to have distinct worker ids from 0 to {}",
        worker.replica,
        hosts - 1
    );
    Some(Breach { objects: vec![worker.replica.clone(), pod.name.clone()], expected, seen })
}

/// Every earlier binding was judged too, so one sibling and one neighbour speak for the rest.
fn misplaced(world: &World, pod: &Pod, worker: &Worker) -> Option<Breach> {
    let slice = world.slice_of(pod)?;
    let is_sibling = |other: &Pod| {
        other
            .worker()
            .is_some_and(|other| (&other.group, &other.replica) == (&worker.group, &worker.replica))
    };
    let sibling = world
        .replica_of(worker)
        .filter(|other| other.is_live())
        .find_map(|other| Some((other, world.slice_of(other)?)));
    let mut on_slice = world.nodes_of_slice(slice).flat_map(|node| world.pods_on(&node.name));
    let neighbour = on_slice
        .find(|other| other.is_live() && other.needs.wants_tpus() && other.worker().is_some());
    let (other, seen) = match (sibling, neighbour) {
        (Some((other, elsewhere)), _) if elsewhere != slice => (
            other,
            format!("{} is on slice {slice}, and {} on slice {elsewhere}", pod.name, other.name),
        ),
        (_, Some(other)) if !is_sibling(other) => (
            other,
            format!("{} shares slice {slice} with {}, of another replica", pod.name, other.name),
        ),
        _ => return None,
    };
    Some(Breach {
        objects: vec![worker.replica.clone(), pod.name.clone(), other.name.clone()],
        expected: format!("replica {} to have one slice to itself", worker.replica),
        seen,
    })
}
