//! Ray 2.61's autoscaler v2 with its KubeRay provider.
//!
//! It plans in hosts (`plan`) and writes replicas (`provider`), and nothing in between knows of
//! slices. Its defects on multi-host groups all follow from that.

mod packing;
mod plan;
mod provider;
mod settings;

use std::collections::BTreeMap;

use chipless_core::{
    fleet::FaultKind,
    observation::World,
    ray::{RayCluster, RayNodeState},
    units::{Name, Time},
};
use chipless_fakes::gcs::Gcs;
use foldhash::HashMap;
use itertools::Itertools;
use provider::Provider;
pub use settings::Settings;

use super::{Defect, Defects};

pub struct Autoscaler {
    defects: Defects,
    /// The operator deletes pods in the moment between two requests of one round.
    is_outrun: bool,
    instances: Vec<Instance>,
}

/// A host that the autoscaler wants or has.
#[derive(Clone, Debug, PartialEq)]
struct Instance {
    group: Name,
    status: InstanceStatus,
    since: Time,
    pod: Option<Name>,
    requests: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum InstanceStatus {
    Queued,
    /// Counted as on its way, whether or not the request changed `replicas`.
    Requested,
    /// Requested, and the provider said no.
    Rejected,
    /// It has a pod, even if only a Pending one.
    Allocated,
    Running,
    /// Its pod is yet to be named in `workersToDelete`.
    Doomed,
    Terminating,
}

/// What a round does to the cluster.
#[derive(Default)]
pub struct Round {
    /// Ray nodes to stop.
    pub stop: Vec<Name>,
    /// The spec after each patch.
    pub patches: Vec<RayCluster>,
    /// It ended in an exception, and reported nothing.
    pub failed: bool,
    /// Nothing changed, even within the autoscaler.
    pub quiet: bool,
}

impl Autoscaler {
    pub fn new(defects: Defects, is_outrun: bool) -> Self {
        Self { defects, is_outrun, instances: Vec::new() }
    }

    pub fn round(&mut self, now: Time, world: &World, cluster: &RayCluster, gcs: &Gcs) -> Round {
        let settings = Settings::of(cluster);
        let before = self.instances.clone();
        let mut provider = Provider::new(world, cluster, self.defects);
        self.sync(now, &provider.pods, world, gcs);
        self.time_out(now, &settings);
        self.follow_the_spec(now, cluster, &provider);

        let mut round = Round::default();
        let plan = self.plan(now, world, cluster, gcs);
        // Ray asks a Requested instance to stop like a running one, which its state machine forbids.
        round.failed = plan
            .remove
            .iter()
            .any(|&index| self.instances[index].status == InstanceStatus::Requested);
        if !round.failed {
            round.stop = self.carry_out(now, plan);
            self.terminate(now, &mut provider);
            // The operator replaces a victim that a minimum needs, so this launch may ask for it twice.
            if self.is_outrun
                && self.defects.has(Defect::AsksTwice)
                && !world.has_fault(FaultKind::OperatorPaused)
            {
                provider.see_victims_gone();
            }
            self.launch(now, cluster, &settings, &mut provider);
            round.patches = provider.patches;
        }
        round.quiet = self.instances == before && round.stop.is_empty() && round.patches.is_empty();
        round
    }

    /// When time alone could next make a round do something.
    pub fn next_deadline(&self, now: Time, cluster: &RayCluster, gcs: &Gcs) -> Option<Time> {
        let settings = Settings::of(cluster);
        let deadline = |instance: &Instance| match instance.status {
            InstanceStatus::Running => Some(
                gcs.node(instance.pod.as_ref()?)?.idle_since()?
                    + cluster.group(&instance.group)?.idle_timeout,
            ),
            status => Some(instance.since + settings.timeout(status)?),
        };
        self.instances.iter().filter_map(deadline).filter(|&deadline| deadline >= now).min()
    }

    /// Matches instances to the pods and Ray nodes that exist.
    fn sync(&mut self, now: Time, pods: &HashMap<Name, Name>, world: &World, gcs: &Gcs) {
        let mut unassigned: HashMap<_, _> = pods.iter().collect();
        self.instances
            .retain(|it| it.pod.as_ref().is_none_or(|pod| unassigned.remove(pod).is_some()));
        let mut spare = BTreeMap::<&Name, Vec<&Name>>::new();
        for (pod, group) in unassigned.into_iter().sorted() {
            spare.entry(group).or_default().push(pod);
        }
        for instance in self.instances.iter_mut().filter(|instance| instance.status.is_requested())
        {
            if let Some(pod) = spare.get_mut(&instance.group).and_then(Vec::pop) {
                instance.pod = Some(pod.clone());
                instance.enter(InstanceStatus::Allocated, now);
            }
        }
        self.instances.retain(|instance| instance.status != InstanceStatus::Rejected);
        for (group, unasked) in spare {
            let adopt = |pod: &Name| Instance {
                pod: Some(pod.clone()),
                ..Instance::new(group, InstanceStatus::Allocated, now)
            };
            self.instances.extend(unasked.into_iter().map(adopt));
        }
        let has_stopped = |pod: &Name| match self.defects.has(Defect::ForgetsDrains) {
            true => gcs.has_stopped(pod),
            false => {
                world.ray.node(pod).is_some_and(|node| node.state == RayNodeState::Stopped)
                    || gcs.has_stopped(pod)
            }
        };
        for instance in &mut self.instances {
            match (instance.status, &instance.pod) {
                (InstanceStatus::Allocated | InstanceStatus::Running, Some(pod))
                    if has_stopped(pod) =>
                {
                    instance.enter(InstanceStatus::Doomed, now)
                }
                (InstanceStatus::Allocated, Some(pod)) if gcs.node(pod).is_some() => {
                    instance.enter(InstanceStatus::Running, now)
                }
                _ => {}
            }
        }
    }

    fn time_out(&mut self, now: Time, settings: &Settings) {
        self.instances.retain_mut(|instance| {
            match instance.status {
                status
                    if settings
                        .timeout(status)
                        .is_none_or(|timeout| now - instance.since <= timeout) => {}
                InstanceStatus::Requested if instance.requests > settings.request_retries => {
                    return false;
                }
                InstanceStatus::Requested => instance.enter(InstanceStatus::Queued, now),
                _ => instance.enter(InstanceStatus::Doomed, now),
            }
            true
        });
    }

    /// What Ray does not do: takes `replicas` for the truth about the hosts that are on their way.
    fn follow_the_spec(&mut self, now: Time, cluster: &RayCluster, provider: &Provider) {
        for group in &cluster.groups {
            let mut owed = provider.owed(group);
            self.instances.retain(|instance| {
                let is_wish = instance.group == group.name && instance.pod.is_none();
                let is_owed = is_wish && instance.status == InstanceStatus::Requested && owed > 0;
                owed -= usize::from(is_owed);
                !is_wish || is_owed || self.defects.has(Defect::StaleRequests)
            });
            if !self.defects.has(Defect::AsksTwice) {
                let promised = Instance::new(&group.name, InstanceStatus::Requested, now);
                self.instances.extend(vec![Instance { requests: 1, ..promised }; owed]);
            }
        }
    }

    /// Returns the Ray nodes to stop. Their pods are deleted only once a later round sees them dead.
    fn carry_out(&mut self, now: Time, plan: plan::Plan) -> Vec<Name> {
        let mut stop = Vec::new();
        let mut index = 0..;
        self.instances.retain_mut(|instance| {
            match instance.status {
                _ if index.next().is_none_or(|index| !plan.remove.contains(&index)) => {}
                InstanceStatus::Queued => return false,
                InstanceStatus::Running => stop.extend(instance.pod.clone()),
                _ => instance.enter(InstanceStatus::Doomed, now),
            }
            true
        });
        self.instances.extend(
            plan.launch.iter().map(|group| Instance::new(group, InstanceStatus::Queued, now)),
        );
        stop
    }

    fn terminate(&mut self, now: Time, provider: &mut Provider) {
        let doomed = self
            .instances
            .iter_mut()
            .filter(|instance| instance.status == InstanceStatus::Doomed)
            .collect_vec();
        let pods = doomed.iter().filter_map(|instance| instance.pod.clone()).collect_vec();
        if !pods.is_empty() && provider.terminate(&pods) {
            doomed
                .into_iter()
                .for_each(|instance| instance.enter(InstanceStatus::Terminating, now));
        }
    }

    fn launch(
        &mut self,
        now: Time,
        cluster: &RayCluster,
        settings: &Settings,
        provider: &mut Provider,
    ) {
        let with = |status| self.instances.iter().filter(move |instance| instance.status == status);
        let mut slots =
            settings.max_launches.saturating_sub(with(InstanceStatus::Requested).count());
        let running = with(InstanceStatus::Running).counts_by(|instance| instance.group.clone());
        let mut first_requests = BTreeMap::<Name, Vec<usize>>::new();

        for group in with(InstanceStatus::Queued)
            .map(|instance| instance.group.clone())
            .unique()
            .collect_vec()
        {
            let at_once = cluster.group(&group).map_or(1, |it| self.unit(it, Defect::LaunchLimit));
            let pace = settings.speed * running.get(&group).copied().unwrap_or(1);
            let queued = self.instances.iter_mut().enumerate().filter(|(_, instance)| {
                (instance.status, &instance.group) == (InstanceStatus::Queued, &group)
            });
            for (index, instance) in queued.take(pace.min(slots).next_multiple_of(at_once)) {
                slots = slots.saturating_sub(1);
                instance.requests += 1;
                instance.enter(InstanceStatus::Requested, now);
                // A retry keeps its request's id, so the provider takes it for done.
                if instance.requests == 1 {
                    first_requests.entry(group.clone()).or_default().push(index);
                }
            }
        }
        if !first_requests.is_empty() {
            let rejected = provider.launch(
                &first_requests.iter().map(|(group, new)| (group.clone(), new.len())).collect(),
            );
            for (group, count) in rejected {
                for &index in first_requests.get(&group).into_iter().flatten().rev().take(count) {
                    self.instances[index].status = InstanceStatus::Rejected;
                }
            }
        }
    }
}

impl Instance {
    fn new(group: &Name, status: InstanceStatus, now: Time) -> Self {
        Self { group: group.clone(), status, since: now, pod: None, requests: 0 }
    }

    fn enter(&mut self, status: InstanceStatus, now: Time) {
        (self.status, self.since) = (status, now);
    }
}

impl InstanceStatus {
    fn is_requested(self) -> bool {
        matches!(self, Self::Requested | Self::Rejected)
    }
}
