//! Fakes Ray Serve's controller. Each replica of a deployment is an actor, and a worker runs a
//! proxy while it has a replica. No request is ever served.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    ray::{
        AllocationKind, AllocationSet, ApplicationConfig, ApplicationInfo, ApplicationStatus,
        DashboardChange, RayAllocation, Request, ServeConfig,
    },
    units::{Name, Time},
};
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    delays,
    gcs::{Gcs, UNLIMITED_RESTARTS},
    head::{HeadContext, HeadTimer},
};
use crate::kubelet::PodStep;

/// How long after its replicas are placed an application gets a status, and which.
pub type StartUp = (Duration, ApplicationStatus);

#[derive(Default)]
pub struct Serve {
    applications: BTreeMap<Name, Application>,
    replicas: HashMap<Name, Replica>,
    /// How many replicas each pod has.
    hosted: HashMap<Name, usize>,
    /// The workers whose readiness probe asks their proxy, each with the time of its first probe.
    probing: HashMap<Name, Time>,
    has_proxies_on_workers: bool,
    /// This numbers the replicas, so that no name is used twice.
    replicas_made: usize,
}

struct Application {
    config: ApplicationConfig,
    /// Without one, it never finishes deploying.
    start_up: Option<StartUp>,
    info: ApplicationInfo,
    /// The names of the replicas, by their deployment and their request.
    replicas: BTreeMap<(Name, Request), Vec<Name>>,
    unplaced: usize,
}

struct Replica {
    application: Name,
    pod: Option<Name>,
}

impl Serve {
    /// Makes the applications match `config`. `start_up` gives the script of each.
    pub fn deploy(
        &mut self,
        context: &mut HeadContext<'_>,
        gcs: &mut Gcs,
        config: &ServeConfig,
        start_up: impl Fn(&str) -> Option<StartUp>,
    ) {
        self.has_proxies_on_workers = config.has_proxies_on_workers();
        let is_dropped =
            |name: &Name, _: &mut _| config.applications.iter().all(|it| it.name != *name);
        for (name, dropped) in self.applications.extract_if(.., is_dropped).collect_vec() {
            self.remove_replicas(context, gcs, &dropped.replicas.into_values().concat());
            context.cancel(HeadTimer::ApplicationStarts(name.clone()));
            context.show_on_dashboard(DashboardChange::ApplicationGone(name));
        }
        for config in &config.applications {
            if self.applications.get(&config.name).is_none_or(|old| old.config != *config) {
                self.deploy_application(context, gcs, config, start_up(&config.name));
            }
        }
    }

    /// Keeps the replicas that are still wanted as they are, and replaces the rest at once.
    fn deploy_application(
        &mut self,
        context: &mut HeadContext<'_>,
        gcs: &mut Gcs,
        config: &ApplicationConfig,
        start_up: Option<StartUp>,
    ) {
        let name = &config.name;
        let mut old = self.applications.remove(name).map(|it| it.replicas).unwrap_or_default();
        let mut surplus = Vec::new();
        let mut allocations = Vec::new();
        let mut replicas = BTreeMap::new();
        let deployments = config.deployments();
        for deployment in deployments.iter().unique_by(|deployment| &deployment.name) {
            let key = (deployment.name.clone(), deployment.request());
            let mut names = old.remove(&key).unwrap_or_default();
            let wanted = usize::from(deployment.replicas());
            surplus.extend(names.split_off(wanted.min(names.len())));
            while names.len() < wanted {
                let replica = self.new_replica(context.cluster, name, &key);
                names.push(replica.name.clone());
                allocations.push(replica);
            }
            replicas.insert(key, names);
        }
        surplus.extend(old.into_values().flatten());
        self.remove_replicas(context, gcs, &surplus);
        gcs.create(&AllocationSet {
            allocations,
            max_restarts: UNLIMITED_RESTARTS,
            lifetime: None,
        });

        let info = ApplicationInfo {
            name: name.clone(),
            status: ApplicationStatus::Deploying,
            deployments: deployments.into_iter().map(|deployment| deployment.name).collect(),
        };
        context.show_on_dashboard(DashboardChange::Application(info.clone()));
        let unplaced =
            replicas.values().flatten().filter(|it| self.replicas[*it].pod.is_none()).count();
        let application =
            Application { config: config.clone(), start_up, info, replicas, unplaced };
        application.restart_its_timer(context);
        self.applications.insert(name.clone(), application);
    }

    fn new_replica(
        &mut self,
        cluster: &Name,
        application: &Name,
        (deployment, request): &(Name, Request),
    ) -> RayAllocation {
        self.replicas_made += 1;
        let number = self.replicas_made;
        let name = Name::from(format!("replica {cluster}/{application}/{deployment}-{number}"));
        self.replicas.insert(name.clone(), Replica { application: application.clone(), pod: None });
        RayAllocation::new(name, cluster, AllocationKind::Other, request.clone())
    }

    fn remove_replicas(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, names: &[Name]) {
        for name in names {
            if let Some(pod) = self.replicas.remove(name).and_then(|replica| replica.pod) {
                self.count_replica(context, &pod, -1);
                if self.hosted[&pod] == 0 && self.has_proxies_on_workers {
                    let name = format!("the proxy that served {name}").into();
                    let proxy = RayAllocation::new(
                        name,
                        context.cluster,
                        AllocationKind::Other,
                        Request::default(),
                    );
                    gcs.run_on(&pod, proxy, delays::PROXY_DRAIN);
                }
            }
        }
        gcs.end(context.now, names);
    }

    /// Notes that a replica has been placed, or has lost its node.
    pub fn follow(&mut self, context: &mut HeadContext<'_>, seen: &RayAllocation) {
        let Some(replica) = self.replicas.get_mut(&seen.name) else { return };
        let Some(application) = self.applications.get_mut(&replica.application) else { return };
        match (std::mem::replace(&mut replica.pod, seen.pod().cloned()), seen.pod()) {
            (None, Some(pod)) => {
                application.unplaced -= 1;
                application.restart_its_timer(context);
                self.count_replica(context, pod, 1);
            }
            (Some(pod), None) => {
                application.unplaced += 1;
                application.restart_its_timer(context);
                if application.info.status == ApplicationStatus::Running {
                    application.set_status(context, ApplicationStatus::Unhealthy);
                }
                self.count_replica(context, &pod, -1);
            }
            _ => {}
        }
    }

    pub fn finish_starting(&mut self, context: &mut HeadContext<'_>, name: &Name) {
        if let Some(application) = self.applications.get_mut(name)
            && let Some((_, status)) = application.start_up
        {
            application.set_status(context, status);
        }
    }

    /// Makes a worker Ready only while it has a proxy, and no sooner than `first_probe`.
    pub fn probe(&mut self, pod: &Name, first_probe: Time) {
        self.probing.insert(pod.clone(), first_probe);
    }

    pub fn forget_node(&mut self, context: &mut HeadContext<'_>, pod: &Name) {
        if self.probing.remove(pod).is_some() {
            lose_proxy(context, pod);
        }
    }

    pub fn forget(&mut self, context: &mut HeadContext<'_>) {
        let Self { applications, probing, .. } = std::mem::take(self);
        for name in applications.into_keys() {
            context.cancel(HeadTimer::ApplicationStarts(name.clone()));
            context.show_on_dashboard(DashboardChange::ApplicationGone(name));
        }
        for pod in probing.keys().sorted() {
            lose_proxy(context, pod);
        }
    }

    fn count_replica(&mut self, context: &mut HeadContext<'_>, pod: &Name, change: isize) {
        let count = self.hosted.entry(pod.clone()).or_default();
        *count = count.saturating_add_signed(change);
        let Some(&first_probe) = self.probing.get(pod) else { return };
        if *count == 0 {
            lose_proxy(context, pod);
        } else if self.has_proxies_on_workers {
            let from = context.now.max(first_probe);
            context.queues.cancel_step(pod, PodStep::NotReady);
            context.queues.plan_step(from, delays::FIRST_PROBE, pod, PodStep::Ready);
        }
    }
}

impl Application {
    /// The time to start counts from when the last replica is placed.
    fn restart_its_timer(&self, context: &mut HeadContext<'_>) {
        let timer = HeadTimer::ApplicationStarts(self.info.name.clone());
        context.cancel(timer.clone());
        if let Some((after, _)) = self.start_up.filter(|_| self.unplaced == 0) {
            context.plan(context.now + after, timer);
        }
    }

    fn set_status(&mut self, context: &mut HeadContext<'_>, status: ApplicationStatus) {
        self.info.status = status;
        context.show_on_dashboard(DashboardChange::Application(self.info.clone()));
    }
}

fn lose_proxy(context: &mut HeadContext<'_>, pod: &Name) {
    context.queues.cancel_step(pod, PodStep::Ready);
    context.queues.plan_step(context.now, delays::NEXT_PROBE, pod, PodStep::NotReady);
}
