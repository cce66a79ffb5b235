//! The driver for hollow nodes. In a scenario, its clock stands still while anything real is at
//! work, and then jumps.

use std::time::Duration;

use chipless_core::{
    action::{Action, Intervention},
    driver::{Driver, DriverInfo, Error, Evidence, WaitFor, explain},
    fleet::{ClusterFaults, FaultKind, Fleet, Node},
    observation::{Change, Observation, Pod},
    units::{Name, Time},
};
use chipless_engine::scenario::Scenario;
use chipless_fakes::{Cluster, Deletion, Effect, Fakes, Machines, PodStatusUpdate};
use itertools::Itertools;
use kube::Client;

use super::{
    control_plane::ControlPlane,
    kubelets::Kubelets,
    pace::{HasWork, Pace},
    sidecars::{Sidecars, Turn},
};
use crate::kubernetes::{
    Containers, Mirror, Namespace, Session, WatchConfig, block_on_with_timeout,
};

/// How often a long wait looks whether a process has died.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct HollowDriver<'a> {
    info: DriverInfo,
    pace: Pace,
    kubelets: Kubelets,
    mirror: Mirror,
    /// Absent where the nodes have joined a cluster of someone else's.
    own: Option<(&'a mut ControlPlane, Sidecars)>,
}

impl<'a> HollowDriver<'a> {
    /// In a namespace of its own, with time skipped.
    pub fn of_scenario(
        plane: &'a mut ControlPlane,
        sidecars: Sidecars,
        info: DriverInfo,
        scenario: &Scenario,
        seed: u64,
        has_work: HasWork,
    ) -> Result<Self, Error> {
        let (fleet, pace) = (&scenario.fleet, Pace::of(scenario, has_work));
        let kubelets = block_on_with_timeout(
            "register the nodes",
            Kubelets::replace_all(&plane.api.client, fleet),
        )?;
        let kinds = scenario.queried_kinds().into_iter().chain(pace.watched_kind()).collect();
        let namespace = Namespace::create(&plane.api.client, &scenario.name, Containers::None)?;
        let watch_config = WatchConfig { fleet: fleet.clone(), kinds, ..WatchConfig::default() };
        let session = Session::start(&plane.api.client, watch_config, Some(namespace))?;
        let mirror =
            Mirror::new(session, Fakes::new(fleet, Machines::Fake, seed), Some(Time::ZERO));
        Self { info, pace, kubelets, mirror, own: Some((plane, sidecars)) }.once_up()
    }

    /// For every namespace, on the real clock.
    pub fn kept(
        client: &Client,
        kubelets: Kubelets,
        own: Option<(&'a mut ControlPlane, Sidecars)>,
        info: DriverInfo,
        fleet: &Fleet,
    ) -> Result<Self, Error> {
        let watch_config = WatchConfig {
            fleet: fleet.clone(),
            node_selector: kubelets.selector(),
            ..WatchConfig::default()
        };
        let mirror = Mirror::new(
            Session::start(client, watch_config, None)?,
            Fakes::new(fleet, Machines::Fake, 0),
            None,
        );
        Self { info, pace: Pace::default(), kubelets, mirror, own }.once_up()
    }

    /// How the nodes came up is no part of what is observed.
    fn once_up(mut self) -> Result<Self, Error> {
        let mut awaited = self.kubelets.names();
        self.mirror.wait_to_see("the nodes ready", |world| {
            let is_up =
                |name: &mut Name| world.nodes.get(name).is_some_and(|node| node.is_fully_up());
            while awaited.pop_if(is_up).is_some() {}
            awaited.is_empty()
        })?;
        let at = self.mirror.now();
        self.mirror.outbox =
            self.mirror.world.snapshot().map(|change| Observation { at, change }).collect();
        Ok(self)
    }

    fn autoscale(&mut self, cluster: &Name) -> Result<(), Error> {
        let Some((_, sidecars)) = &mut self.own else { return Ok(()) };
        let Turn { asked, trouble } =
            match sidecars.turn(cluster, &mut self.mirror, &mut self.kubelets) {
                // On a cluster that is kept, one RayCluster's autoscaler is no reason to stop the rest.
                Err(error @ (Error::Environment(_) | Error::Failed { .. }))
                    if self.mirror.own_clock.is_none() =>
                {
                    Turn { trouble: Some(explain(&error)), ..Turn::default() }
                }
                turn => turn?,
            };
        self.mirror.fakes.nodes.stop_ray(self.mirror.now(), cluster, &asked.stop);
        self.carry_out_effects()?;
        while self.mirror.receive(Duration::ZERO)? {}
        if asked.reported {
            self.mirror.publish(Change::AutoscalerRound(cluster.clone()));
        }
        if let Some(note) = trouble.filter(|note| !self.info.notes.contains(note)) {
            tracing::debug!("{note}");
            self.info.notes.push(note);
        }
        Ok(())
    }

    /// Takes in a change, and returns false, or else brings the clock to `time`.
    fn reach(&mut self, time: Time, is_deadline: bool) -> Result<bool, Error> {
        let Some(now) = self.mirror.own_clock else { return Ok(!self.mirror.receive_by(time)?) };
        let wait = self.pace.wait_before(time.saturating_sub(now), is_deadline, &self.mirror.world);
        if self.mirror.receive(wait.min(CHECK_EVERY))? {
            return Ok(false);
        }
        self.pace.silence += wait.min(CHECK_EVERY);
        self.mirror.own_clock = Some(if wait <= CHECK_EVERY { now.max(time) } else { now });
        Ok(wait <= CHECK_EVERY)
    }

    /// If a process has died, that is the cause of any error, and of any silence.
    fn checked<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        self.own.iter_mut().try_for_each(|(plane, _)| plane.check())?;
        result
    }

    /// Returns whether there may be more to do before `deadline`.
    fn step(&mut self, deadline: Time) -> Result<bool, Error> {
        let due = self.mirror.fakes.next_due().filter(|&due| due <= deadline);
        if self.reach(due.unwrap_or(deadline), due.is_none())? {
            if due.is_none() {
                return Ok(false);
            }
            self.mirror
                .fakes
                .advance(&self.mirror.world)
                .map_or(Ok(()), |cluster| self.autoscale(&cluster))?;
        }
        self.carry_out_effects().map(|()| true)
    }
}

impl Cluster for HollowDriver<'_> {
    fn next_effect(&mut self) -> Option<Effect> {
        self.mirror.fakes.next_effect(self.mirror.now())
    }

    fn publish(&mut self, change: Change) {
        self.mirror.publish(change);
    }

    fn set_node(&mut self, node: Node) -> Result<(), Error> {
        block_on_with_timeout("report on a node", self.kubelets.set(&node))?;
        let is_same = |seen: &Node| {
            seen.ready == node.ready
                && seen.allocatable == node.allocatable
                && seen.disruptions == node.disruptions
        };
        self.mirror.wait_to_see("a node's status", |world| {
            world.nodes.get(&node.name).is_some_and(|seen| is_same(seen))
        })
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        block_on_with_timeout("remove a node", self.kubelets.remove(&name))?;
        self.mirror.wait_to_see("a node gone", |world| world.nodes.get(&name).is_none())
    }

    /// Only this process acts on these faults, so the API server need not hold them.
    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        if let Some((plane, _)) = &self.own {
            plane.pause_operator(
                faults.iter().any(|fault| fault.kind == FaultKind::OperatorPaused),
            )?;
        }
        self.publish(Change::ClusterFaults(faults));
        Ok(())
    }

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error> {
        let Some(pod) = self.mirror.world.pods.get(name) else { return Ok(()) };
        let mut pod = Pod::clone(pod);
        status.apply(&mut pod);
        let place = self.mirror.session.scope.split(name);
        block_on_with_timeout("report on a pod", self.kubelets.report(place, &pod, status))?;
        let state = |pod: &Pod| (pod.phase, pod.ready, pod.restarts);
        self.mirror.wait_to_see("a pod's status", |world| {
            world.pods.get(name).is_none_or(|seen| state(seen) == state(&pod))
        })
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.mirror.delete_pod(name, how)
    }

    fn reset_autoscaler(&mut self, cluster: &Name) {
        if let Some((_, sidecars)) = &mut self.own {
            sidecars.stop(cluster);
        }
    }
}

impl Driver for HollowDriver<'_> {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.mirror.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        if let Action::Intervene(Intervention::Break { fault, .. }) = action
            && fault.kind == FaultKind::OperatorPaused
            && self.own.is_none()
        {
            return Err(Error::Unsupported(format!(
                "{} needs a cluster that chipless made",
                fault.kind
            )));
        }
        self.pace.silence = Duration::ZERO;
        let done = self.mirror.act(action).and_then(|()| self.carry_out_effects());
        self.checked(done)
    }

    fn observe(&mut self, deadline: Time, wait: WaitFor) -> Result<Option<Observation>, Error> {
        self.pace.wait_for = wait;
        while self.mirror.outbox.is_empty() {
            let goes_on = self.step(deadline);
            if !self.checked(goes_on)? {
                break;
            }
        }
        let next = self.mirror.outbox.pop_front();
        if next.as_ref().is_some_and(|next| !matches!(next.change, Change::AutoscalerRound(_))) {
            self.pace.silence = Duration::ZERO;
        }
        Ok(next)
    }

    fn evidence(&mut self) -> Evidence {
        let mut evidence = self.mirror.evidence(Containers::None);
        for (name, process) in self
            .own
            .iter()
            .flat_map(|(plane, sidecars)| plane.processes().chain(sidecars.processes()))
        {
            let log = process.log().lines().tail(Evidence::LINES).join("\n");
            evidence.files.push((format!("{name}.log"), log));
        }
        evidence
    }
}

/// The control plane may serve another scenario.
impl Drop for HollowDriver<'_> {
    fn drop(&mut self) {
        self.own.iter().for_each(|(plane, _)| _ = plane.pause_operator(false));
    }
}
