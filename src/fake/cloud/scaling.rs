//! Pools that grow for Pending pods, and give back what stands empty.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;

use super::{Cloud, Event, Stage, Unit};
use crate::{
    fake::Machines,
    fleet::{Departure, Host, Node},
    observation::{Phase, Pod, Team, World},
    units::{Resources, Time},
};

/// The defaults of the Kubernetes cluster autoscaler.
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
const UNNEEDED_FOR: Duration = Duration::from_mins(10);

/// A unit as it is, or as it will be once it is up.
struct Berth {
    nodes: Vec<(Arc<Node>, Resources)>,
    /// The team that has it to itself.
    owner: Option<Team>,
}

impl Cloud {
    pub(super) fn plan_scan(&mut self, now: Time) {
        if self.machines == Machines::Fake
            && self.fleet.pools.iter().any(|pool| pool.spec.autoscale.is_some())
        {
            self.agenda.plan(now + SCAN_INTERVAL, Event::Scan);
        }
    }

    pub(super) fn scan(&mut self, now: Time, world: &World) {
        self.grow(now, world);
        for (unit, _) in self.units.clone().into_iter().filter(|(_, stage)| *stage == Stage::Up) {
            match self.is_spare(world, unit) {
                true => self.agenda.plan(now + UNNEEDED_FOR, Event::Release(unit)),
                false => self.agenda.cancel(&Event::Release(unit)),
            }
        }
    }

    fn grow(&mut self, now: Time, world: &World) {
        let pending = world.pods().filter(|pod| pod.is_live() && pod.phase == Phase::Unschedulable);
        let pending = pending.collect_vec();
        if pending.is_empty() {
            return;
        }
        let usable = self.units.iter().filter(|(_, stage)| !matches!(stage, Stage::Blocked(_)));
        let usable =
            usable.filter(|(_, stage)| !matches!(stage, Stage::Leaving(why) if why.is_for_good()));
        let mut berths = usable.map(|(&unit, _)| self.berth(world, unit)).collect_vec();
        for pod in pending {
            let team = world.confined(pod);
            let has_home = berths.iter().any(|berth| berth.owner.is_some() && berth.owner == team);
            if !berths.iter_mut().any(|berth| berth.take(pod, &team, has_home)) && !has_home {
                berths.extend(self.grow_for(now, world, pod, &team));
            }
        }
    }

    pub(super) fn release(&mut self, now: Time, world: &World, unit: Unit) {
        if self.units.get(&unit) == Some(&Stage::Up) && self.is_spare(world, unit) {
            self.depart(now, world, unit, Departure::Unneeded);
            self.report(unit.0, None);
        }
    }

    /// Orders a unit of the first pool that would take the pod, and can have one.
    fn grow_for(
        &mut self,
        now: Time,
        world: &World,
        pod: &Pod,
        team: &Option<Team>,
    ) -> Option<Berth> {
        for pool in 0..self.fleet.pools.len() {
            let max = self.fleet.pools[pool].spec.autoscale.map_or(0, |it| it.max);
            if self.staying(pool).count() >= max as usize {
                continue;
            }
            let unit = self.next_unit(pool);
            let mut berth = self.berth(world, unit);
            if !berth.take(pod, team, false) {
                continue;
            }
            let obstacle = self.obstacle(world, pool, |_| true);
            if obstacle.is_none() {
                self.order(now, unit);
                self.report(pool, None);
                return Some(berth);
            }
            self.report(pool, obstacle);
        }
        None
    }

    fn is_spare(&self, world: &World, unit: Unit) -> bool {
        let bounds = self.pool(unit).spec.autoscale;
        let above = |min| self.staying(unit.0).nth(min).is_some();
        bounds.is_some_and(|bounds| above(bounds.min as usize))
            && self.workloads_on(world, unit).next().is_none()
    }

    fn berth(&self, world: &World, unit: Unit) -> Berth {
        let is_up = self.units.get(&unit) == Some(&Stage::Up);
        let node = |host: Host| match world.node(&host.name).filter(|_| is_up) {
            Some(node) => (node.clone(), world.used(&node.name).clone()),
            None => (host.node().into(), Resources::default()),
        };
        let nodes = Host::of_unit(self.pool(unit).clone(), unit.1).map(node).collect_vec();
        let owner = || self.workloads_on(world, unit).find_map(|pod| world.confined(pod));
        Berth { owner: (is_up && nodes.len() > 1).then(owner).flatten(), nodes }
    }

    fn workloads_on<'a>(&self, world: &'a World, unit: Unit) -> impl Iterator<Item = &'a Arc<Pod>> {
        let hosts = Host::of_unit(self.pool(unit).clone(), unit.1);
        hosts.flat_map(|host| world.pods_on(&host.name)).filter(|pod| pod.is_workload())
    }
}

impl Berth {
    /// Counts the pod in, if it would be scheduled here.
    fn take(&mut self, pod: &Pod, team: &Option<Team>, has_home: bool) -> bool {
        let is_slice = self.nodes.len() > 1;
        if team.is_some() && is_slice && self.owner != *team && (has_home || self.owner.is_some()) {
            return false;
        }
        let mut nodes = self.nodes.iter_mut();
        let Some((_, used)) = nodes.find(|(node, used)| node.obstacle(&pod.needs, used).is_none())
        else {
            return false;
        };
        *used += &pod.needs.requests;
        if is_slice && team.is_some() {
            self.owner.clone_from(team);
        }
        true
    }
}
