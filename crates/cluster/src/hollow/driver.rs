//! The [`HollowDriver`] drives a cluster of hollow nodes. In a scenario, its clock stands still
//! while any real component is at work, and then jumps.

use std::time::Duration;

use chipless_core::{
    action::{Action, Intervention},
    driver::{Driver, DriverInfo, Error, Evidence, WaitFor, explain},
    fleet::{ClusterFaults, FaultKind, Fleet, Node},
    observation::{Change, Observation, Pod},
    units::{Name, Time},
};
use chipless_engine::scenario::Scenario;
use chipless_fakes::{Deletion, Effect, EffectTarget, Fakes, Machines, PodStatusUpdate};
use itertools::Itertools;
use kube::Client;

use super::{
    control_plane::ControlPlane,
    kubelets::Kubelets,
    sidecars::{RoundOutcome, Sidecars},
    time_skip::{HasWork, TimeSkipPolicy},
};
use crate::kubernetes::{
    Clock, ClusterCache, ClusterConnection, Containers, ScenarioNamespace, WatchConfig,
    block_on_with_timeout,
};

/// How often a long wait checks whether a process has died.
const PROCESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct HollowDriver<'a> {
    info: DriverInfo,
    time_skip: TimeSkipPolicy,
    kubelets: Kubelets,
    cache: ClusterCache,
    /// This is absent if the nodes have joined a cluster that chipless did not make.
    own: Option<OwnControlPlane<'a>>,
}

/// A control plane that chipless runs itself, with the autoscalers of its RayClusters.
pub struct OwnControlPlane<'a> {
    pub plane: &'a mut ControlPlane,
    pub sidecars: Sidecars,
}

impl<'a> HollowDriver<'a> {
    /// Makes a driver for one scenario, with its own namespace and a clock that skips time.
    pub fn for_scenario(
        own: OwnControlPlane<'a>,
        info: DriverInfo,
        scenario: &Scenario,
        seed: u64,
        has_work: HasWork,
    ) -> Result<Self, Error> {
        let client = &own.plane.api.client;
        let fleet = &scenario.fleet;
        let time_skip = TimeSkipPolicy::of(scenario, has_work);
        let kubelets =
            block_on_with_timeout("register the nodes", Kubelets::replace_all(client, fleet))?;
        let kinds = scenario.queried_kinds().into_iter().chain(time_skip.watched_kind()).collect();
        let namespace = ScenarioNamespace::create(client, &scenario.name, Containers::None)?;
        let watch_config = WatchConfig { fleet: fleet.clone(), kinds, ..WatchConfig::default() };
        let connection = ClusterConnection::start(client, watch_config, Some(namespace))?;
        let cache = ClusterCache::new(
            connection,
            Fakes::new(fleet, Machines::Fake, seed),
            Clock::Virtual(Time::ZERO),
        );
        Self { info, time_skip, kubelets, cache, own: Some(own) }.wait_for_nodes()
    }

    /// Makes a driver for every namespace, on the real clock.
    pub fn for_kept_cluster(
        client: &Client,
        kubelets: Kubelets,
        own: Option<OwnControlPlane<'a>>,
        info: DriverInfo,
        fleet: &Fleet,
    ) -> Result<Self, Error> {
        let watch_config = WatchConfig {
            fleet: fleet.clone(),
            node_selector: kubelets.selector(),
            ..WatchConfig::default()
        };
        let cache = ClusterCache::new(
            ClusterConnection::start(client, watch_config, None)?,
            Fakes::new(fleet, Machines::Fake, 0),
            Clock::Real,
        );
        Self { info, time_skip: TimeSkipPolicy::default(), kubelets, cache, own }.wait_for_nodes()
    }

    /// Waits for the nodes, and replaces the history of their start with one snapshot.
    fn wait_for_nodes(mut self) -> Result<Self, Error> {
        let mut awaited = self.kubelets.names();
        self.cache.wait_to_see("the nodes ready", |world| {
            let is_up =
                |name: &mut Name| world.nodes.get(name).is_some_and(|node| node.is_fully_up());
            while awaited.pop_if(is_up).is_some() {}
            awaited.is_empty()
        })?;
        let at = self.cache.now();
        self.cache.pending =
            self.cache.world.snapshot().map(|change| Observation { at, change }).collect();
        Ok(self)
    }

    fn autoscale(&mut self, cluster: &Name) -> Result<(), Error> {
        let Some(own) = &mut self.own else { return Ok(()) };
        let RoundOutcome { calls, failure } =
            match own.sidecars.run_round(cluster, &mut self.cache, &mut self.kubelets) {
                // On a kept cluster, one autoscaler's failure must not stop the others.
                Err(error @ (Error::Environment(_) | Error::Failed { .. }))
                    if self.cache.clock == Clock::Real =>
                {
                    RoundOutcome { failure: Some(explain(&error)), ..RoundOutcome::default() }
                }
                outcome => outcome?,
            };
        self.cache.fakes.nodes.stop_ray(self.cache.now(), cluster, &calls.nodes_to_stop);
        self.carry_out_effects()?;
        while self.cache.receive(Duration::ZERO)? {}
        if calls.has_reported {
            self.cache.publish(Change::AutoscalerRound(cluster.clone()));
        }
        if let Some(note) = failure.filter(|note| !self.info.notes.contains(note)) {
            tracing::debug!("{note}");
            self.info.notes.push(note);
        }
        Ok(())
    }

    /// Brings the clock to `time`, and returns true. Returns false if a change comes first, or if
    /// the controllers need more real time.
    fn advance_clock_to(&mut self, time: Time, is_deadline: bool) -> Result<bool, Error> {
        let Clock::Virtual(now) = self.cache.clock else {
            return Ok(!self.cache.receive_by(time)?);
        };
        let wait =
            self.time_skip.wait_before(time.saturating_sub(now), is_deadline, &self.cache.world);
        if self.cache.receive(wait.min(PROCESS_CHECK_INTERVAL))? {
            return Ok(false);
        }
        self.time_skip.silence += wait.min(PROCESS_CHECK_INTERVAL);
        let has_waited_enough = wait <= PROCESS_CHECK_INTERVAL;
        if has_waited_enough {
            self.cache.clock = Clock::Virtual(now.max(time));
        }
        Ok(has_waited_enough)
    }

    /// Returns `result`, unless a process has died, which would explain any error or silence.
    fn unless_a_process_died<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        if let Some(own) = &mut self.own {
            own.plane.check()?;
        }
        result
    }

    /// Returns whether there may be more to do before `deadline`.
    fn step(&mut self, deadline: Time) -> Result<bool, Error> {
        let due = self.cache.fakes.next_due().filter(|&due| due <= deadline);
        let is_deadline = due.is_none();
        if self.advance_clock_to(due.unwrap_or(deadline), is_deadline)? {
            if is_deadline {
                return Ok(false);
            }
            if let Some(cluster) = self.cache.fakes.advance(&self.cache.world) {
                self.autoscale(&cluster)?;
            }
        }
        self.carry_out_effects()?;
        Ok(true)
    }
}

impl EffectTarget for HollowDriver<'_> {
    fn next_effect(&mut self) -> Option<Effect> {
        self.cache.fakes.next_effect(self.cache.now())
    }

    fn publish(&mut self, change: Change) {
        self.cache.publish(change);
    }

    fn set_node(&mut self, node: Node) -> Result<(), Error> {
        block_on_with_timeout("report on a node", self.kubelets.set(&node))?;
        let is_same = |seen: &Node| {
            seen.ready == node.ready
                && seen.allocatable == node.allocatable
                && seen.disruptions == node.disruptions
        };
        self.cache.wait_to_see("a node's status", |world| {
            world.nodes.get(&node.name).is_some_and(|seen| is_same(seen))
        })
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        block_on_with_timeout("remove a node", self.kubelets.remove(&name))?;
        self.cache.wait_to_see("a node gone", |world| world.nodes.get(&name).is_none())
    }

    /// Only this process acts on these faults, so the API server need not hold them.
    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        if let Some(own) = &mut self.own {
            if faults.iter().any(|fault| fault.kind == FaultKind::OperatorPaused) {
                own.plane.pause_operator()?;
            } else {
                own.plane.resume_operator()?;
            }
        }
        self.publish(Change::ClusterFaults(faults));
        Ok(())
    }

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error> {
        let Some(pod) = self.cache.world.pods.get(name) else { return Ok(()) };
        let mut pod = Pod::clone(pod);
        status.apply(&mut pod);
        let place = self.cache.connection.scope.split(name);
        block_on_with_timeout("report on a pod", self.kubelets.report(place, &pod, status))?;
        let state = |pod: &Pod| (pod.phase, pod.ready, pod.restarts);
        self.cache.wait_to_see("a pod's status", |world| {
            world.pods.get(name).is_none_or(|seen| state(seen) == state(&pod))
        })
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.cache.delete_pod(name, how)
    }

    fn reset_autoscaler(&mut self, cluster: &Name) {
        if let Some(own) = &mut self.own {
            own.sidecars.stop(cluster);
        }
    }
}

impl Driver for HollowDriver<'_> {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.cache.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        if let Action::Intervene(Intervention::InjectFault { fault, .. }) = action
            && fault.kind == FaultKind::OperatorPaused
            && self.own.is_none()
        {
            return Err(Error::Unsupported(format!(
                "{} needs a cluster that chipless made",
                fault.kind
            )));
        }
        self.time_skip.silence = Duration::ZERO;
        let done = self.cache.act(action).and_then(|()| self.carry_out_effects());
        self.unless_a_process_died(done)
    }

    fn observe(&mut self, deadline: Time, wait: WaitFor) -> Result<Option<Observation>, Error> {
        self.time_skip.wait_for = wait;
        while self.cache.pending.is_empty() {
            let has_more = self.step(deadline);
            if !self.unless_a_process_died(has_more)? {
                break;
            }
        }
        let next = self.cache.pending.pop_front();
        if next.as_ref().is_some_and(|next| !matches!(next.change, Change::AutoscalerRound(_))) {
            self.time_skip.silence = Duration::ZERO;
        }
        Ok(next)
    }

    fn evidence(&mut self) -> Evidence {
        let mut evidence = self.cache.evidence(Containers::None);
        if let Some(own) = &self.own {
            for (name, process) in own.plane.processes().chain(own.sidecars.processes()) {
                let log = process.log().lines().tail(Evidence::LINES).join("\n");
                evidence.files.push((format!("{name}.log"), log));
            }
        }
        evidence
    }
}

/// The operator is resumed, because the control plane may serve another scenario.
impl Drop for HollowDriver<'_> {
    fn drop(&mut self) {
        if let Some(own) = &mut self.own {
            _ = own.plane.resume_operator();
        }
    }
}
