//! The [`HollowDriver`] drives a cluster of hollow nodes. In a scenario, it moves the clock
//! whenever every real process is idle.

use std::{collections::BTreeMap, rc::Rc};

use chipless_core::{
    action::{Action, Intervention},
    driver::{Driver, DriverInfo, Error, Evidence, explain},
    fleet::{ClusterFaults, FaultKind, Fleet, Node},
    manifest::Kind,
    observation::{Change, Observation, Phase, Pod},
    ray::owners::OWNER_KINDS,
    units::{Name, Time},
};
use chipless_engine::scenario::Scenario;
use chipless_fakes::{Deletion, Effect, EffectTarget, Fakes, Machines, PodStatusUpdate};
use itertools::Itertools;
use kube::Client;

use super::{
    clock::Jumps,
    control_plane::ControlPlane,
    kubelets::Kubelets,
    sidecars::{RoundOutcome, Sidecars},
    supervisor::{Purpose, Supervisor},
    tracebacks,
};
use crate::kubernetes::{
    Clock, ClusterCache, ClusterConnection, Containers, ScenarioNamespace, WatchConfig,
    block_on_with_timeout, writes,
};

const MOST_UNREPORTED: usize = 128;

pub struct HollowDriver<'a> {
    info: DriverInfo,
    jumps: Jumps,
    /// The last time at which every process was seen idle.
    last_idle: Option<Time>,
    kubelets: Kubelets,
    /// The statuses that are yet to be written, each applied to its pod.
    unreported: BTreeMap<Name, (Pod, PodStatusUpdate)>,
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
    /// Makes a driver for one scenario, with its own namespace and nodes.
    pub fn for_scenario(
        own: OwnControlPlane<'a>,
        info: DriverInfo,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Self, Error> {
        let client = &own.plane.api.client;
        let supervisor = own.plane.supervisor.clone();
        let fleet = &scenario.fleet;
        let kubelets =
            block_on_with_timeout("register the nodes", Kubelets::replace_all(own.plane, fleet))?;
        let namespace = ScenarioNamespace::create(client, &scenario.name, Containers::None)?;
        let watch_config = WatchConfig {
            client: Some(own.plane.unpooled_client.clone()),
            kinds: scenario.reported_kinds(),
            claims: scenario.device_claims(),
            ..WatchConfig::of_hollow(fleet)
        };
        let connection = ClusterConnection::start(client, watch_config, Some(namespace))?;
        let has_cron_jobs = scenario.written_kinds().iter().any(|it| it.name.ends_with("CronJob"));
        supervisor.begin_scenario(has_cron_jobs || !scenario.stack.controllers.is_empty())?;
        let clock = match &supervisor.clock {
            Some(clock) => Clock::Shared(clock.elapsed.clone()),
            None => Clock::Real,
        };
        let cache = ClusterCache::new(connection, Fakes::new(fleet, Machines::Fake, seed), clock);
        let mut driver = Self::with_nodes(info, kubelets, cache, Some(own))?;
        driver.jumps.stops_every_minute = has_cron_jobs;
        Ok(driver)
    }

    /// Makes a driver for every namespace, on the real clock.
    pub fn for_kept_cluster(
        client: &Client,
        kubelets: Kubelets,
        own: Option<OwnControlPlane<'a>>,
        info: DriverInfo,
        fleet: &Fleet,
    ) -> Result<Self, Error> {
        let runs_kuberay = own.as_ref().is_some_and(|own| own.plane.runs_kuberay());
        let watch_config = WatchConfig {
            node_selector: kubelets.selector(),
            kinds: OWNER_KINDS.into_iter().filter(|_| runs_kuberay).map(Kind::named).collect(),
            ..WatchConfig::of_hollow(fleet)
        };
        let cache = ClusterCache::new(
            ClusterConnection::start(client, watch_config, None)?,
            Fakes::new(fleet, Machines::Fake, 0),
            Clock::Real,
        );
        Self::with_nodes(info, kubelets, cache, own)
    }

    /// Waits for the nodes, and replaces the history of their start with one snapshot.
    fn with_nodes(
        info: DriverInfo,
        kubelets: Kubelets,
        mut cache: ClusterCache,
        own: Option<OwnControlPlane<'a>>,
    ) -> Result<Self, Error> {
        let mut awaited = kubelets.names();
        cache.wait_to_see("the nodes ready", |world| {
            let is_up =
                |name: &mut Name| world.nodes.get(name).is_some_and(|node| node.is_fully_up());
            while awaited.pop_if(is_up).is_some() {}
            awaited.is_empty()
        })?;
        cache.forget_history();
        if let Some(OwnControlPlane { plane, .. }) = &own {
            let epoch = plane.supervisor.wall_time().saturating_sub(cache.now());
            plane.dashboards.reset(epoch, Some(cache.connection.sender()));
        }
        let (jumps, unreported) = Default::default();
        Ok(Self { info, jumps, last_idle: None, kubelets, unreported, cache, own })
    }

    fn autoscale(&mut self, cluster: &Name) -> Result<(), Error> {
        let lateness = self.jumps.lateness(self.now());
        let Some(own) = &mut self.own else { return Ok(()) };
        let RoundOutcome { calls, failure } =
            match own.sidecars.run_round(cluster, lateness, &mut self.cache, &mut self.kubelets) {
                // On a kept cluster, one autoscaler's failure must not stop the others. It starts
                // again in its next round, as a kubelet would restart it.
                Err(error @ (Error::Crashed(_) | Error::Environment(_) | Error::Failed { .. }))
                    if own.plane.supervisor.purpose == Purpose::Kept =>
                {
                    RoundOutcome { failure: Some(explain(&error)), ..RoundOutcome::default() }
                }
                outcome => outcome?,
            };
        self.cache.fakes.nodes.stop_ray(self.cache.now(), cluster, &calls.nodes_to_stop);
        self.carry_out_effects()?;
        self.cache.receive_arrived()?;
        if calls.has_reported {
            self.cache.publish(Change::AutoscalerRound(cluster.clone()));
        }
        if let Some(note) = failure.filter(|note| !self.info.notes.contains(note)) {
            tracing::debug!("{note}");
            self.info.notes.push(note);
        }
        Ok(())
    }

    fn carry_out(&mut self, action: &Action) -> Result<(), Error> {
        // The API server reads quotas and limit ranges from a cache, which is current once all is
        // idle. Applying them again below changes nothing.
        if let Action::Apply(manifests) = action
            && let Some(supervisor) = self.supervisor_of_the_clock()
        {
            for manifest in manifests.iter().filter(|it| writes::limits_pods(&it.kind)) {
                self.cache.act(&Action::Apply(vec![manifest.clone()]))?;
                supervisor.wait_until_idle(|| Ok(false))?;
            }
        }
        self.cache.act(action)?;
        self.carry_out_effects()
    }

    /// Brings the clock to `time`, and returns true once all is idle there. Returns false if a
    /// change comes first.
    fn advance_clock_to(&mut self, time: Time, deadline: Time) -> Result<bool, Error> {
        let Some(supervisor) = self.supervisor_of_the_clock() else {
            return Ok(!self.cache.receive_by(time)?);
        };
        loop {
            if !supervisor.wait_until_idle(|| self.cache.receive_arrived())? {
                return Ok(false);
            }
            let now = self.now();
            self.last_idle = Some(now);
            if now >= time {
                return Ok(true);
            }
            let stop = self.jumps.next_stop(now, deadline, supervisor.has_seen_traffic());
            supervisor.set_time(stop.min(time));
        }
    }

    /// Adds the devices that the scheduler has allocated by DRA to those that a starting pod holds.
    fn prepare_claims(&mut self, pod: &Pod) -> Result<(), Error> {
        let world = &self.cache.world;
        if world.node_of(pod).is_some_and(|node| node.host.pool.hardware.machine.uses_dra) {
            let place = self.cache.connection.scope.split(&pod.name);
            let claimed =
                block_on_with_timeout("read a pod's claims", self.kubelets.claimed_devices(place))?;
            let ids = [world.pods.devices(&pod.name), &claimed].concat();
            self.cache.publish(Change::Devices { pod: pod.name.clone(), ids });
        }
        Ok(())
    }

    /// Returns the supervisor, unless the cluster is on the real clock.
    fn supervisor_of_the_clock(&self) -> Option<Rc<Supervisor>> {
        let supervisor = &self.own.as_ref()?.plane.supervisor;
        supervisor.clock.is_some().then(|| supervisor.clone())
    }

    /// Returns `result`, unless a process has failed, which would explain any error or silence.
    fn unless_a_process_failed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if let Some(own) = &self.own {
            own.plane.supervisor.check()?;
        }
        result
    }

    /// Returns whether there may be more to do before `deadline`.
    fn step(&mut self, deadline: Time) -> Result<bool, Error> {
        let now = self.now();
        self.cache.fakes.rounds.approach(now, deadline);
        let due = self.cache.fakes.next_due().filter(|&due| due <= deadline);
        if !self.unreported.is_empty() && due.is_none_or(|due| due > now) {
            self.report_pods()?;
            return Ok(true);
        }
        // The fakes' events of one moment need not wait for each other's effects.
        let is_overdue = due.is_some() && due <= self.last_idle;
        if is_overdue || self.advance_clock_to(due.unwrap_or(deadline), deadline)? {
            if due.is_none() {
                return Ok(false);
            }
            if let Some(cluster) = self.cache.fakes.advance(&self.cache.world) {
                self.autoscale(&cluster)?;
            }
        }
        self.carry_out_effects()?;
        Ok(true)
    }

    /// Writes the statuses that are held back, all at once, and waits until the watch shows them.
    fn report_pods(&mut self) -> Result<(), Error> {
        if self.unreported.is_empty() {
            return Ok(());
        }
        let mut pods = std::mem::take(&mut self.unreported).into_values().collect_vec();
        let reports = self.kubelets.report(&self.cache.connection.scope, &pods);
        block_on_with_timeout("report on pods", reports)?;
        let state = |pod: &Pod| (pod.phase, pod.ready, pod.restarts, pod.submitter_exit);
        self.cache.wait_to_see("a pod's status", |world| {
            pods.retain(|(pod, _)| {
                world
                    .pods
                    .get(&pod.name)
                    .is_some_and(|it| it.node == pod.node && state(it) != state(pod))
            });
            pods.is_empty()
        })
    }
}

impl EffectTarget for HollowDriver<'_> {
    fn next_effect(&mut self) -> Option<Effect> {
        self.cache.fakes.next_effect(self.cache.now())
    }

    fn publish(&mut self, change: Change) {
        if let (Change::Dashboard { cluster, change }, Some(own)) = (&change, &self.own) {
            own.plane.dashboards.apply(cluster, change);
        }
        self.cache.publish(change);
    }

    fn set_node(&mut self, node: Node) -> Result<(), Error> {
        self.report_pods()?;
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
                own.plane.pause_operator();
            } else {
                own.plane.resume_operator()?;
            }
        }
        self.publish(Change::ClusterFaults(faults));
        Ok(())
    }

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error> {
        if self.unreported.contains_key(name) {
            self.report_pods()?;
        }
        let Some(pod) = self.cache.world.pods.get(name) else { return Ok(()) };
        let mut pod = Pod::clone(pod);
        let was_pending = pod.phase == Phase::Pending;
        status.apply(&mut pod);
        if was_pending && pod.phase == Phase::Running {
            self.prepare_claims(&pod)?;
        }
        self.unreported.insert(name.clone(), (pod, status.clone()));
        // No fake's next step depends on seeing a pod Ready, so that can wait for others that are due.
        if *status != PodStatusUpdate::Ready || self.unreported.len() >= MOST_UNREPORTED {
            self.report_pods()?;
        }
        Ok(())
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.cache.delete_pod(name, how)
    }

    fn head_changed(&mut self, cluster: &Name, is_up: bool) {
        let Some(own) = &mut self.own else { return };
        own.sidecars.stop(cluster);
        match self.cache.world.pods.ray_head(cluster).filter(|_| is_up) {
            Some(head) => {
                let name = self.cache.connection.scope.split(cluster);
                own.plane.dashboards.head_up(cluster, name, self.kubelets.address_of(&head.name));
            }
            None => own.plane.dashboards.head_down(cluster),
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
            && !self.own.as_ref().is_some_and(|own| own.plane.runs_kuberay())
        {
            return Err(Error::Unsupported(format!(
                "{} needs a KubeRay that chipless runs",
                fault.kind
            )));
        }
        self.jumps.last_change = self.now();
        let done = self.carry_out(action);
        self.unless_a_process_failed(done)
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.cache.pending.is_empty() {
            let has_more = self.step(deadline);
            if !self.unless_a_process_failed(has_more)? {
                break;
            }
        }
        let next = self.cache.pending.pop_front();
        if next.as_ref().is_some_and(|next| !matches!(next.change, Change::AutoscalerRound(_))) {
            self.jumps.last_change = self.now();
        }
        Ok(next)
    }

    fn evidence(&mut self) -> Evidence {
        let mut evidence = self.cache.evidence(Containers::None);
        if let Some(own) = &self.own {
            for process in own.plane.supervisor.processes().iter() {
                if let Some(panic) = tracebacks::last_recovered_panic(&process.log()) {
                    evidence.blockers.push(format!("{} panicked: {panic}", process.component));
                }
                evidence.files.push(process.evidence());
            }
        }
        evidence
    }
}

/// The operator is resumed, because the control plane may serve another scenario.
impl Drop for HollowDriver<'_> {
    fn drop(&mut self) {
        if let Some(own) = &mut self.own {
            own.plane.dashboards.reset(Time::ZERO, None);
            _ = own.plane.resume_operator();
        }
    }
}
