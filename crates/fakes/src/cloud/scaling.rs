//! Pools that grow for Pending pods, and give back what stands empty.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    fleet::{DrainReason, Host, Node},
    observation::{Phase, Pod, PodGroup, World},
    units::{Resources, Time},
};
use itertools::Itertools;

use super::{Cloud, CloudEvent, Unit, UnitState};
use crate::Machines;

/// The defaults of the Kubernetes cluster autoscaler.
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
const UNNEEDED_FOR: Duration = Duration::from_mins(10);

/// A unit as it is, or as it will be once it is up.
struct CandidateUnit {
    nodes: Vec<(Arc<Node>, Resources)>,
    /// The team that has it to itself.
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
        for (unit, _) in self.units.clone().into_iter().filter(|(_, state)| *state == UnitState::Up)
        {
            match self.is_spare(world, unit) {
                true => self.queue.plan(now + UNNEEDED_FOR, CloudEvent::Release(unit)),
                false => self.queue.cancel(&CloudEvent::Release(unit)),
            }
        }
    }

    fn grow(&mut self, now: Time, world: &World) {
        let pending =
            world.pods.iter().filter(|pod| pod.is_live() && pod.phase == Phase::Unschedulable);
        let pending = pending.collect_vec();
        if pending.is_empty() {
            return;
        }
        let usable = self.units.iter().filter(|(_, state)| !matches!(state, UnitState::Blocked(_)));
        let usable = usable
            .filter(|(_, state)| !matches!(state, UnitState::Leaving(why) if why.is_scale_down()));
        let mut candidates = usable.map(|(&unit, _)| self.candidate(world, unit)).collect_vec();
        for pod in pending {
            let pod_group = world.exclusive_pod_group(pod);
            let has_home = candidates
                .iter()
                .any(|candidate| candidate.owner.is_some() && candidate.owner == pod_group);
            if !candidates.iter_mut().any(|candidate| candidate.take(pod, &pod_group, has_home))
                && !has_home
            {
                candidates.extend(self.grow_for(now, world, pod, &pod_group));
            }
        }
    }

    pub(super) fn release(&mut self, now: Time, world: &World, unit: Unit) {
        if self.units.get(&unit) == Some(&UnitState::Up) && self.is_spare(world, unit) {
            self.depart(now, world, unit, DrainReason::Unneeded);
            self.report(unit.0, None);
        }
    }

    /// Orders a unit of the first pool that would take the pod, and can have one.
    fn grow_for(
        &mut self,
        now: Time,
        world: &World,
        pod: &Pod,
        pod_group: &Option<PodGroup>,
    ) -> Option<CandidateUnit> {
        for pool in 0..self.fleet.pools.len() {
            let max = self.fleet.pools[pool].spec.autoscale.map_or(0, |it| it.max);
            if self.staying(pool).count() >= max as usize {
                continue;
            }
            let unit = self.next_unit(pool);
            let mut candidate = self.candidate(world, unit);
            if !candidate.take(pod, pod_group, false) {
                continue;
            }
            let blocked = self.why_blocked(world, pool, |_| true);
            if blocked.is_none() {
                self.order(now, unit);
                self.report(pool, None);
                return Some(candidate);
            }
            self.report(pool, blocked);
        }
        None
    }

    fn is_spare(&self, world: &World, unit: Unit) -> bool {
        let bounds = self.pool(unit).spec.autoscale;
        let above = |min| self.staying(unit.0).nth(min).is_some();
        bounds.is_some_and(|bounds| above(bounds.min as usize))
            && self.workloads_on(world, unit).next().is_none()
    }

    fn candidate(&self, world: &World, unit: Unit) -> CandidateUnit {
        let is_up = self.units.get(&unit) == Some(&UnitState::Up);
        let node = |host: Host| match world.nodes.get(&host.name).filter(|_| is_up) {
            Some(node) => (node.clone(), world.pods.requests_on(&node.name).clone()),
            None => (host.node().into(), Resources::default()),
        };
        let nodes = Host::of_unit(self.pool(unit).clone(), unit.1).map(node).collect_vec();
        let owner =
            || self.workloads_on(world, unit).find_map(|pod| world.exclusive_pod_group(pod));
        CandidateUnit { owner: (is_up && nodes.len() > 1).then(owner).flatten(), nodes }
    }

    fn workloads_on<'a>(&self, world: &'a World, unit: Unit) -> impl Iterator<Item = &'a Arc<Pod>> {
        let hosts = Host::of_unit(self.pool(unit).clone(), unit.1);
        hosts.flat_map(|host| world.pods.on_node(&host.name)).filter(|pod| pod.is_workload())
    }
}

impl CandidateUnit {
    /// Counts the pod in, if it would be scheduled here.
    fn take(&mut self, pod: &Pod, pod_group: &Option<PodGroup>, has_home: bool) -> bool {
        let is_slice = self.nodes.len() > 1;
        if pod_group.is_some()
            && is_slice
            && self.owner != *pod_group
            && (has_home || self.owner.is_some())
        {
            return false;
        }
        let mut nodes = self.nodes.iter_mut();
        let Some((_, used)) =
            nodes.find(|(node, used)| node.unschedulable_reason(&pod.requirements, used).is_none())
        else {
            return false;
        };
        *used += &pod.requirements.requests;
        if is_slice && pod_group.is_some() {
            self.owner.clone_from(pod_group);
        }
        true
    }
}
