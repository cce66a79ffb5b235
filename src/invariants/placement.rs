//! `devices-exclusive` and `one-replica-one-slice`.

use std::sync::Arc;

use super::{Findings, Invariant, findings::Breach};
use crate::{
    catalogue::keys,
    observation::{Change, Pod, Team, World},
    units::{Name, Quantity},
};

pub fn observe(before: &World, change: &Change, findings: &mut Findings) {
    match change {
        Change::Devices { pod, ids } if !ids.is_empty() => {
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
            let Some((team, hosts)) = pod.team().zip(hosts_of_its_slice(before, pod)) else {
                return;
            };
            // A Job's slice is known only once its pod is bound.
            let is_new = if team.group.is_some() { old.is_none() } else { is_newly_bound };
            let breach = is_new
                .then(|| misnumbered(before, pod, &team, hosts))
                .flatten()
                .or_else(|| is_newly_bound.then(|| misplaced(before, pod, &team)).flatten());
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

/// For a pod that is one of several hosts of a TPU slice.
fn hosts_of_its_slice(world: &World, pod: &Pod) -> Option<u32> {
    let hosts = match pod.worker() {
        Some(worker) => world.group(&worker.group)?.1.hosts,
        None => world.node_of(pod)?.host.pool.hardware.hosts_per_slice(),
    };
    (hosts > 1 && pod.needs.wants_tpus()).then_some(hosts)
}

fn misnumbered(world: &World, pod: &Pod, team: &Team, hosts: u32) -> Option<Breach> {
    let seen = match pod.rank() {
        // A Job need not be Indexed.
        None => team.group.as_ref().map(|_| format!("{} has none", pod.name))?,
        Some(id) if id >= hosts => format!("{} has the id {id}", pod.name),
        Some(id) => {
            let is_twin = |other: &&Arc<Pod>| other.name != pod.name && other.is_live();
            format!(
                "{} and {} both have the id {id}",
                world.ranked(team, id).find(is_twin)?.name,
                pod.name
            )
        }
    };
    let expected =
        format!("the hosts of {team} to have distinct worker ids from 0 to {}", hosts - 1);
    Some(Breach { objects: vec![team.name.clone(), pod.name.clone()], expected, seen })
}

/// Every earlier binding was judged too, so one sibling and one neighbour speak for the rest.
fn misplaced(world: &World, pod: &Pod, team: &Team) -> Option<Breach> {
    let slice = world.slice_of(pod)?;
    let sibling = world
        .team(team)
        .filter(|other| other.is_live())
        .find_map(|other| Some((other, world.slice_of(other)?)));
    let mut on_slice = world.nodes_of_unit(slice).flat_map(|node| world.pods_on(&node.name));
    let neighbour = on_slice.find_map(|other| {
        Some((other, other.team().filter(|_| other.is_live() && other.needs.wants_tpus())?))
    });
    let (other, seen) = match (sibling, neighbour) {
        (Some((other, elsewhere)), _) if elsewhere != slice => (
            other,
            format!("{} is on slice {slice}, and {} on slice {elsewhere}", pod.name, other.name),
        ),
        (_, Some((other, theirs))) if theirs != *team => {
            (other, format!("{} shares slice {slice} with {}, of {theirs}", pod.name, other.name))
        }
        _ => return None,
    };
    Some(Breach {
        objects: vec![team.name.clone(), pod.name.clone(), other.name.clone()],
        expected: format!("{team} to have one slice to itself"),
        seen,
    })
}
