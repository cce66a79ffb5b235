//! Fakes the Kubernetes cluster autoscaler. It grows pools for Pending pods, and removes empty
//! units.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    fleet::{DrainReason, Host, Node},
    manifest::{Kind, PodRequirements, PodSpec},
    observation::{Phase, Pod, PodGroup, Role, World},
    units::{Resources, Time},
};
use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;

use super::{Cloud, CloudEvent, UnitId, UnitState, Units};
use crate::Machines;

/// The defaults of the Kubernetes cluster autoscaler.
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
const UNNEEDED_FOR: Duration = Duration::from_mins(10);

/// The units on which one scan tries the Pending pods.
#[derive(Default)]
struct Candidates {
    units: Vec<CandidateUnit>,
    /// The index of the slice that each pod group has to itself.
    slices: HashMap<PodGroup, usize>,
    /// Free resources only shrink during a scan. So for each kind of pod, with whether it needs a
    /// slice to itself, this counts the first units that need not be tried again.
    ruled_out: HashMap<(Arc<PodRequirements>, bool), usize>,
}

/// A unit that Pending pods might be scheduled on, as it is or as it will be once it is up.
struct CandidateUnit {
    /// Each node, with the resources that are requested on it.
    nodes: Vec<(Arc<Node>, Resources)>,
    /// The pod group that has the unit to itself.
    owner: Option<PodGroup>,
}

impl Cloud {
    pub(super) fn plan_scan(&mut self, now: Time) {
        if self.machines == Machines::Fake
            && self.fleet.pools.iter().any(|pool| pool.spec.autoscale.is_some())
        {
            self.queue.plan(now + SCAN_INTERVAL, CloudEvent::Scan);
        }
    }

    pub(super) fn scan(&mut self, now: Time, world: &World) {
        self.grow(now, world);
        let up = self.all_units().filter(|(_, state)| **state == UnitState::Up);
        for unit in up.map(|(unit, _)| unit).collect_vec() {
            if self.is_unneeded(world, unit) {
                self.queue.plan(now + UNNEEDED_FOR, CloudEvent::Release(unit));
            } else {
                self.queue.cancel(&CloudEvent::Release(unit));
            }
        }
    }

    fn grow(&mut self, now: Time, world: &World) {
        if !(0..self.units.len()).any(|pool| self.may_grow(pool)) {
            return;
        }
        let pending =
            world.pods.iter().filter(|pod| pod.is_live() && pod.phase == Phase::Unschedulable);
        // A DaemonSet's pod can run only on the node that it was made for.
        let pending = pending.filter(|pod| pod.role != Role::Daemon).collect_vec();
        if pending.is_empty() {
            return;
        }
        let usable = self.all_units().filter(|(_, state)| {
            !matches!(state, UnitState::Blocked(_)) && !state.is_scaling_down()
        });
        let daemons = daemon_requirements(world);
        let mut candidates = Candidates::default();
        for (unit, _) in usable {
            candidates.add(self.candidate(world, unit, &daemons));
        }
        for pod in pending {
            let pod_group = world.exclusive_pod_group(pod);
            // A pod group that has a slice already must not get a second one.
            if !candidates.try_schedule(pod, &pod_group)
                && !pod_group.as_ref().is_some_and(|it| candidates.slices.contains_key(it))
                && let Some(ordered) = self.grow_for(now, world, pod, &pod_group, &daemons)
            {
                candidates.add(ordered);
            }
        }
    }

    fn may_grow(&self, pool: usize) -> bool {
        let bounds = self.fleet.pools[pool].spec.autoscale;
        bounds.is_some_and(|bounds| self.units[pool].staying() < bounds.max as usize)
    }

    pub(super) fn release(&mut self, now: Time, world: &World, unit: UnitId) {
        if self.state(unit) == Some(&UnitState::Up) && self.is_unneeded(world, unit) {
            self.cordon(now, world, unit, DrainReason::Unneeded);
            self.publish_pool(unit.pool, None);
        }
    }

    /// Orders a unit from the first pool that fits the pod and is able to grow.
    fn grow_for(
        &mut self,
        now: Time,
        world: &World,
        pod: &Pod,
        pod_group: &Option<PodGroup>,
        daemons: &[PodRequirements],
    ) -> Option<CandidateUnit> {
        for pool in 0..self.fleet.pools.len() {
            if !self.may_grow(pool) {
                continue;
            }
            let unit = self.next_unit(pool);
            let mut candidate = self.candidate(world, unit, daemons);
            if !candidate.try_schedule(pod, pod_group) {
                continue;
            }
            let blocked = self.why_blocked(world, pool, Units::count);
            if blocked.is_none() {
                self.order(now, unit);
                self.publish_pool(pool, None);
                return Some(candidate);
            }
            self.publish_pool(pool, blocked);
        }
        None
    }

    fn is_unneeded(&self, world: &World, unit: UnitId) -> bool {
        let Some(bounds) = self.pool(unit).spec.autoscale else { return false };
        let is_above_minimum = self.units[unit.pool].staying() > bounds.min as usize;
        is_above_minimum && self.workloads_on(world, unit).next().is_none()
    }

    fn candidate(&self, world: &World, unit: UnitId, daemons: &[PodRequirements]) -> CandidateUnit {
        let is_up = self.state(unit) == Some(&UnitState::Up);
        let node = |host: Host| match world.nodes.get(&host.name).filter(|_| is_up) {
            Some(node) => (node.clone(), world.pods.requests_on(&node.name).clone()),
            None => {
                let node = Arc::new(self.healthy_node(host));
                let used = node.used_by(daemons);
                (node, used)
            }
        };
        let nodes = self.hosts_of(unit).map(node).collect_vec();
        let mut candidate = CandidateUnit { nodes, owner: None };
        if is_up && candidate.is_slice() {
            candidate.owner =
                self.workloads_on(world, unit).find_map(|pod| world.exclusive_pod_group(pod));
        }
        candidate
    }

    fn workloads_on<'a>(
        &self,
        world: &'a World,
        unit: UnitId,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let hosts = self.hosts_of(unit);
        hosts.flat_map(|host| world.pods.on_node(&host.name)).filter(|pod| pod.is_workload())
    }
}

/// Returns what the pod of each DaemonSet needs. A new node starts with those that fit it.
fn daemon_requirements(world: &World) -> Vec<PodRequirements> {
    let daemon_sets = world.objects.of_kind(&Kind::named("DaemonSet"));
    let specs = daemon_sets
        .filter_map(|set| PodSpec::deserialize(&set.json["spec"]["template"]["spec"]).ok());
    specs.map(|spec| PodRequirements::of(&spec)).collect()
}

impl Candidates {
    fn add(&mut self, unit: CandidateUnit) {
        self.slices.extend(unit.owner.clone().map(|owner| (owner, self.units.len())));
        self.units.push(unit);
    }

    /// Reserves a pod's resources on the first unit that it fits. Returns whether there is one.
    fn try_schedule(&mut self, pod: &Pod, pod_group: &Option<PodGroup>) -> bool {
        if let Some(&own) = pod_group.as_ref().and_then(|group| self.slices.get(group)) {
            return self.units[own].try_schedule(pod, pod_group);
        }
        let next =
            self.ruled_out.entry((pod.requirements.clone(), pod_group.is_some())).or_default();
        while let Some(unit) = self.units.get_mut(*next) {
            if unit.try_schedule(pod, pod_group) {
                self.slices.extend(unit.owner.clone().map(|owner| (owner, *next)));
                return true;
            }
            *next += 1;
        }
        false
    }
}

impl CandidateUnit {
    fn is_slice(&self) -> bool {
        self.nodes.len() > 1
    }

    /// Reserves a pod's resources on a node of this unit. Returns whether the pod fits.
    fn try_schedule(&mut self, pod: &Pod, pod_group: &Option<PodGroup>) -> bool {
        let takes_slice = pod_group.is_some() && self.is_slice();
        if takes_slice && self.owner.is_some() && self.owner != *pod_group {
            return false;
        }
        let mut nodes = self.nodes.iter_mut();
        let Some((_, used)) =
            nodes.find(|(node, used)| node.unschedulable_reason(&pod.requirements, used).is_none())
        else {
            return false;
        };
        *used += &pod.requirements.requests;
        if takes_slice {
            self.owner.clone_from(pod_group);
        }
        true
    }
}
