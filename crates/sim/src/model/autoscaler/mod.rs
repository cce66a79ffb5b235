//! Models Ray 2.61's autoscaler v2 with its KubeRay provider.
//!
//! The autoscaler plans in hosts (`plan`) and writes replicas (`provider`), and nothing in between
//! knows about slices. That is the source of all its defects on multi-host groups.

mod assumptions;
mod packing;
mod plan;
mod planned_cluster;
mod planned_host;
mod provider;
mod settings;

use std::{collections::BTreeMap, sync::Arc};

use assumptions::Assumptions;
use chipless_core::{
    fleet::Pool,
    observation::World,
    ray::{RayCluster, RayNodeState},
    units::{Name, Time},
};
use chipless_fakes::ray::gcs::Gcs;
use foldhash::{HashSet, fast::RandomState};
use itertools::Itertools;
use provider::KubeRayProvider;
use settings::AutoscalerSettings;

use super::{ActiveDefects, Defect};

pub struct RayAutoscaler {
    defects: ActiveDefects,
    /// Whether the operator deletes pods between two requests of one round.
    operator_wins_race: bool,
    assumptions: Assumptions,
    instances: Vec<Instance>,
    /// This is set if the last round changed nothing, and nothing in the cluster has changed since.
    rest: Option<Rest>,
}

/// The outcome of every round until something changes.
struct Rest {
    /// When a time-out could next make a round do something.
    until: Option<Time>,
    failed: bool,
}

/// A host that the autoscaler wants or has.
#[derive(Clone, Debug, PartialEq)]
struct Instance {
    group: Name,
    status: InstanceStatus,
    since: Time,
    pod: Option<Name>,
    /// How many times it has been requested.
    requests: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum InstanceStatus {
    Queued,
    /// It counts as on its way, whether or not the request changed `replicas`.
    Requested,
    /// The provider rejected the request.
    Rejected,
    /// It has a pod, even if only a Pending one.
    Allocated,
    Running,
    /// Its pod is yet to be named in `workersToDelete`.
    ToTerminate,
    Terminating,
}

/// The result of one round.
#[derive(Default)]
pub struct Round {
    /// The Ray nodes to stop.
    pub stop: Vec<Name>,
    /// The spec after each patch.
    pub patches: Vec<RayCluster>,
    /// Whether the round ended in an exception, and so reported nothing.
    pub failed: bool,
    /// Whether nothing changed, even inside the autoscaler.
    pub quiet: bool,
}

impl RayAutoscaler {
    pub fn new(defects: ActiveDefects, operator_wins_race: bool, pools: Arc<[Arc<Pool>]>) -> Self {
        let assumptions = Assumptions::new(defects.clone(), pools);
        Self { defects, operator_wins_race, assumptions, instances: Vec::new(), rest: None }
    }

    /// Notes that something in the cluster has changed.
    pub fn wake(&mut self) {
        self.rest = None;
    }

    /// Returns when a time-out could next make a round do something, after a quiet round.
    pub fn rests_until(&self) -> Option<Time> {
        self.rest.as_ref()?.until
    }

    pub fn round(&mut self, now: Time, world: &World, cluster: &RayCluster, gcs: &Gcs) -> Round {
        if let Some(Rest { until, failed }) = self.rest
            && until.is_none_or(|until| now < until)
        {
            return Round { quiet: true, failed, ..Round::default() };
        }
        let settings = AutoscalerSettings::of(cluster);
        let before = self.instances.clone();
        let mut provider = KubeRayProvider::new(world, cluster, self.defects.clone());
        self.assumptions.update(cluster);
        self.match_pods(now, world, cluster, &provider);
        self.match_ray_nodes(now, world, gcs);
        self.time_out(now, &settings);
        self.match_spec(now, cluster, &provider);

        let mut round = Round::default();
        let plan = self.plan(now, world, cluster, gcs);
        // Ray tries to stop a Requested instance like a running one, which its own state machine
        // forbids.
        round.failed = plan
            .remove
            .iter()
            .any(|&index| self.instances[index].status == InstanceStatus::Requested);
        if !round.failed {
            round.stop = self.carry_out(now, plan);
            self.terminate(now, &mut provider);
            // The operator replaces a deleted pod that `minReplicas` needs, so this launch may ask
            // for that host a second time.
            if self.operator_wins_race
                && self.instances.iter().any(|it| it.status == InstanceStatus::Queued)
                && provider.is_operator_about_to_delete()
                && self.defects.strikes(Defect::AsksTwice)
            {
                provider.forget_workers_to_delete();
            }
            self.launch(now, cluster, &settings, &mut provider);
            round.patches = provider.patches;
        }
        round.quiet = self.instances == before && round.stop.is_empty() && round.patches.is_empty();
        let rest = || Rest { until: self.next_deadline(now, cluster, gcs), failed: round.failed };
        self.rest = round.quiet.then(rest);
        round
    }

    fn next_deadline(&self, now: Time, cluster: &RayCluster, gcs: &Gcs) -> Option<Time> {
        let settings = AutoscalerSettings::of(cluster);
        let deadline = |instance: &Instance| match instance.status {
            InstanceStatus::Running => Some(
                gcs.node(instance.pod.as_ref()?)?.idle_since()?
                    + cluster.group(&instance.group)?.idle_timeout,
            ),
            status => Some(instance.since + settings.timeout(status)?),
        };
        self.instances.iter().filter_map(deadline).filter(|&deadline| deadline >= now).min()
    }

    /// Matches instances to the worker pods that exist, and adopts the pods that it did not
    /// request.
    fn match_pods(
        &mut self,
        now: Time,
        world: &World,
        cluster: &RayCluster,
        provider: &KubeRayProvider,
    ) {
        self.instances
            .retain(|it| it.pod.as_ref().is_none_or(|pod| provider.group_of(pod).is_some()));
        let assigned = || self.instances.iter().filter_map(|instance| instance.pod.as_ref());
        let mut unmatched = BTreeMap::<&Name, Vec<&Name>>::new();
        if assigned().count() < cluster.groups.iter().map(|group| provider.pod_count(group)).sum() {
            let assigned: HashSet<_> = assigned().collect();
            for group in &cluster.groups {
                let pods = world.pods.in_group(&cluster.id_of(group));
                let new = pods.filter(|pod| !pod.terminating && !assigned.contains(&pod.name));
                unmatched.insert(&group.name, new.map(|pod| &pod.name).collect());
            }
        }
        for instance in self.instances.iter_mut().filter(|instance| instance.status.is_requested())
        {
            if let Some(pod) = unmatched.get_mut(&instance.group).and_then(Vec::pop) {
                instance.pod = Some(pod.clone());
                instance.enter(InstanceStatus::Allocated, now);
            }
        }
        self.instances.retain(|instance| instance.status != InstanceStatus::Rejected);
        for (group, adopted) in unmatched {
            let adopt = |pod: &Name| Instance {
                pod: Some(pod.clone()),
                ..Instance::new(group, InstanceStatus::Allocated, now)
            };
            self.instances.extend(adopted.into_iter().map(adopt));
        }
    }

    /// Updates each instance whose Ray node has joined or stopped.
    fn match_ray_nodes(&mut self, now: Time, world: &World, gcs: &Gcs) {
        let was_drained = |pod: &Name| {
            world.ray.node(pod).is_some_and(|node| node.state == RayNodeState::Stopped)
        };
        for instance in &mut self.instances {
            let Some(pod) = &instance.pod else { continue };
            if !matches!(instance.status, InstanceStatus::Allocated | InstanceStatus::Running) {
                continue;
            }
            if gcs.node(pod).is_some() {
                if instance.status == InstanceStatus::Allocated {
                    instance.enter(InstanceStatus::Running, now);
                }
            } else if gcs.has_stopped(pod)
                || (was_drained(pod) && !self.defects.strikes(Defect::ForgetsDrains))
            {
                instance.enter(InstanceStatus::ToTerminate, now);
            }
        }
    }

    fn time_out(&mut self, now: Time, settings: &AutoscalerSettings) {
        self.instances.retain_mut(|instance| {
            let timeout = settings.timeout(instance.status);
            if timeout.is_none_or(|timeout| now - instance.since <= timeout) {
                return true;
            }
            match instance.status {
                InstanceStatus::Requested if instance.requests > settings.request_retries => {
                    return false;
                }
                InstanceStatus::Requested => instance.enter(InstanceStatus::Queued, now),
                _ => instance.enter(InstanceStatus::ToTerminate, now),
            }
            true
        });
    }

    /// Makes the instances that have no pod agree with `replicas`. Real Ray does not: see
    /// [`Defect::StaleRequests`] and [`Defect::AsksTwice`].
    fn match_spec(&mut self, now: Time, cluster: &RayCluster, provider: &KubeRayProvider) {
        for group in &cluster.groups {
            let mut to_come = provider.pods_to_come(group);
            self.instances.retain(|instance| {
                if instance.group != group.name || instance.pod.is_some() {
                    return true;
                }
                if instance.status == InstanceStatus::Requested && to_come > 0 {
                    to_come -= 1;
                    return true;
                }
                self.defects.strikes(Defect::StaleRequests)
            });
            if to_come > 0 && !self.defects.strikes(Defect::AsksTwice) {
                let requested = Instance::new(&group.name, InstanceStatus::Requested, now);
                self.instances.extend(vec![Instance { requests: 1, ..requested }; to_come]);
            }
        }
    }

    /// Applies a plan, and returns the Ray nodes to stop. Their pods are deleted only after a later
    /// round sees that they have stopped.
    fn carry_out(&mut self, now: Time, plan: plan::Plan) -> Vec<Name> {
        let mut stop = Vec::new();
        let mut index = 0;
        self.instances.retain_mut(|instance| {
            let is_removed = plan.remove.contains(&index);
            index += 1;
            if is_removed {
                match instance.status {
                    InstanceStatus::Queued => return false,
                    InstanceStatus::Running => stop.extend(instance.pod.clone()),
                    _ => instance.enter(InstanceStatus::ToTerminate, now),
                }
            }
            true
        });
        self.instances.extend(
            plan.launch.iter().map(|group| Instance::new(group, InstanceStatus::Queued, now)),
        );
        stop
    }

    fn terminate(&mut self, now: Time, provider: &mut KubeRayProvider) {
        let to_terminate = self
            .instances
            .iter_mut()
            .filter(|instance| instance.status == InstanceStatus::ToTerminate)
            .collect_vec();
        let pods = to_terminate.iter().filter_map(|instance| instance.pod.clone()).collect_vec();
        if !pods.is_empty() && provider.terminate(&pods) {
            for instance in to_terminate {
                instance.enter(InstanceStatus::Terminating, now);
            }
        }
    }

    /// Requests queued instances, as many as the limits on launches allow.
    fn launch(
        &mut self,
        now: Time,
        cluster: &RayCluster,
        settings: &AutoscalerSettings,
        provider: &mut KubeRayProvider,
    ) {
        if self.instances.iter().all(|instance| instance.status != InstanceStatus::Queued) {
            return;
        }
        let with_status =
            |status| self.instances.iter().filter(move |instance| instance.status == status);
        let mut launches_left =
            settings.max_launches.saturating_sub(with_status(InstanceStatus::Requested).count());
        let running = with_status(InstanceStatus::Running)
            .counts_by_with_hasher(|instance| instance.group.clone(), RandomState::default());
        let mut first_requests = BTreeMap::<Name, Vec<usize>>::new();

        let queued_groups =
            with_status(InstanceStatus::Queued).map(|instance| instance.group.clone());
        for group in queued_groups.unique().collect_vec() {
            let pace = settings.speed * running.get(&group).copied().unwrap_or(1);
            let queued = self.instances.iter_mut().enumerate().filter(|(_, instance)| {
                instance.status == InstanceStatus::Queued && instance.group == group
            });
            let queued = queued.collect_vec();
            let limit = pace.min(launches_left);
            let hosts = cluster.group(&group).map_or(1, |group| group.hosts as usize);
            let [by_host, by_replica] =
                [limit, limit.next_multiple_of(hosts)].map(|limit| limit.min(queued.len()));
            let allowed = self.defects.choose(Defect::LaunchLimit, by_host, by_replica);
            for (index, instance) in queued.into_iter().take(allowed) {
                launches_left = launches_left.saturating_sub(1);
                instance.requests += 1;
                instance.enter(InstanceStatus::Requested, now);
                // A retry keeps its request's ID, so the provider ignores it as already done.
                if instance.requests == 1 {
                    first_requests.entry(group.clone()).or_default().push(index);
                }
            }
        }
        if !first_requests.is_empty() {
            self.send_requests(&first_requests, provider);
        }
    }

    /// Asks the provider for each group's instances, which are given by index. If it rejects some,
    /// those are the last ones.
    fn send_requests(
        &mut self,
        requests: &BTreeMap<Name, Vec<usize>>,
        provider: &mut KubeRayProvider,
    ) {
        let hosts = requests.iter().map(|(group, indices)| (group.clone(), indices.len()));
        for (group, rejected) in provider.launch(&hosts.collect()) {
            for &index in requests.get(&group).into_iter().flatten().rev().take(rejected) {
                self.instances[index].status = InstanceStatus::Rejected;
            }
        }
    }
}

impl Instance {
    fn new(group: &Name, status: InstanceStatus, now: Time) -> Self {
        Self { group: group.clone(), status, since: now, pod: None, requests: 0 }
    }

    fn enter(&mut self, status: InstanceStatus, now: Time) {
        self.status = status;
        self.since = now;
    }
}

impl InstanceStatus {
    fn is_requested(self) -> bool {
        matches!(self, Self::Requested | Self::Rejected)
    }
}
