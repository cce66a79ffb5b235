//! Models KubeRay's RayService controller. It hears of each change at once, where the real one
//! polls.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chipless_core::{
    input::InputError,
    manifest::Manifest,
    observation::{Object, World},
    ray::{ApplicationInfo, ApplicationStatus, DashboardCall, RayCluster, ServeConfig},
    units::{Name, Quantity, Time},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ReconcileContext, context::Published};
use crate::model::fields::{condition, object};

const DEFAULT_DELETION_DELAY_SECONDS: u32 = 60;

pub struct RayServiceRun {
    name: Name,
    pub desired: DesiredRayService,
    /// The cluster that the Services point to.
    active: Option<OwnCluster>,
    /// The cluster that takes over once its applications run.
    pending: Option<OwnCluster>,
    /// The clusters that are no longer needed, each with the time when it became so.
    retired: Vec<(Name, Time)>,
    has_been_suspended: bool,
    published: Published<RayServiceStatus>,
}

/// All that a RayService's object shows.
#[derive(PartialEq)]
struct RayServiceStatus {
    active: Option<Name>,
    pending: Option<Name>,
    /// KubeRay asks only the newest cluster about its applications.
    applications: Vec<ApplicationInfo>,
    endpoints: usize,
    /// This is absent until the first suspension.
    suspended: Option<bool>,
}

/// A RayService as a step has written it.
pub struct DesiredRayService {
    cluster: Arc<RayCluster>,
    revision: Revision,
    config: Arc<ServeConfig>,
    suspended: bool,
    upgrades: bool,
    deletion_delay: Duration,
    excludes_the_head: bool,
}

/// The parts of a cluster's spec in which a change calls for a new cluster.
#[derive(Clone, PartialEq)]
struct Revision {
    groups: Vec<Value>,
    rest: Value,
}

struct OwnCluster {
    name: Name,
    revision: Revision,
    /// The config that the cluster was last sent.
    config: Option<Arc<ServeConfig>>,
}

impl DesiredRayService {
    pub fn of(manifest: &Manifest, cluster: &Arc<RayCluster>) -> Result<Self, InputError> {
        let spec = manifest.document.get_or_ancestor("spec");
        let delay = spec.optional("rayClusterDeletionDelaySeconds")?;
        Ok(Self {
            cluster: cluster.clone(),
            revision: Revision::of(spec.get_or_ancestor("rayClusterConfig").value()),
            config: ServeConfig::of(&manifest.document)?.into(),
            suspended: spec.optional("suspend")? == Some(true),
            upgrades: spec.text("upgradeStrategy.type") != Some("None"),
            deletion_delay: Duration::from_secs(
                delay.unwrap_or(DEFAULT_DELETION_DELAY_SECONDS).into(),
            ),
            excludes_the_head: spec.optional("excludeHeadPodFromServeSvc")? == Some(true),
        })
    }
}

impl Revision {
    fn of(mut spec: Value) -> Self {
        normalise(&mut spec);
        let template = json!({"spec": {"tolerations": null, "schedulingGates": null}});
        let ignored_in_a_group = json!({
            "replicas": null,
            "minReplicas": null,
            "maxReplicas": null,
            "scaleStrategy": null,
            "template": template,
        });
        let mut groups = spec["workerGroupSpecs"].as_array().cloned().unwrap_or_default();
        for group in &mut groups {
            json_patch::merge(group, &ignored_in_a_group);
        }
        let ignored = json!({
            "workerGroupSpecs": null,
            "upgradeStrategy": null,
            "suspend": null,
            "headGroupSpec": {"template": template},
        });
        json_patch::merge(&mut spec, &ignored);
        Self { groups, rest: spec }
    }

    /// Returns whether this is `old`, with any number of groups appended.
    fn extends(&self, old: &Self) -> bool {
        self.rest == old.rest && self.groups.starts_with(&old.groups)
    }
}

/// KubeRay compares typed specs, in which two spellings of one value are the same.
fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(fields) => fields.retain(|key, field| {
            if ["requests", "limits"].contains(&&**key)
                && let Ok(amounts) = BTreeMap::<Name, Quantity>::deserialize(&*field)
            {
                *field = json!(amounts);
            }
            normalise(field);
            let default = if key == "numOfHosts" { json!(1) } else { json!([]) };
            *field != default && *field != json!({})
        }),
        _ => {}
    }
}

impl RayServiceRun {
    pub fn new(name: Name, desired: DesiredRayService) -> Self {
        Self {
            name,
            desired,
            active: None,
            pending: None,
            retired: Vec::new(),
            has_been_suspended: false,
            published: Published(None),
        }
    }

    pub fn watched_clusters(&self) -> impl Iterator<Item = &Name> {
        self.active.iter().chain(&self.pending).map(|own| &own.name)
    }

    pub fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        if self.desired.suspended {
            self.has_been_suspended = true;
            return self.delete_clusters(context);
        }
        let desired = &self.desired;
        let newest = self.pending.as_mut().or(self.active.as_mut());
        let live = newest.as_ref().and_then(|own| context.world.ray.cluster(&own.name));
        match newest.filter(|_| live.is_some()) {
            Some(own) if desired.revision == own.revision => self.serve(context),
            Some(own) if desired.revision.extends(&own.revision) => {
                own.revision = desired.revision.clone();
                desired.apply_as(&own.name, context);
            }
            Some(_) if !desired.upgrades => self.serve(context),
            _ => {
                let name = (context.generate_name)(&self.name);
                desired.apply_as(&name, context);
                let new = OwnCluster { name, revision: desired.revision.clone(), config: None };
                self.retired.extend(self.pending.replace(new).map(|old| (old.name, context.now)));
            }
        }
        let is_due = |(_, since): &mut (Name, Time)| {
            context.has_waited(Some(*since), self.desired.deletion_delay)
        };
        let due: Vec<_> = self.retired.extract_if(.., is_due).map(|(name, _)| name).collect();
        context.decisions.delete_clusters.extend(due);
    }

    pub fn delete_clusters(&mut self, context: &mut ReconcileContext<'_>) {
        let own =
            [self.active.take(), self.pending.take()].into_iter().flatten().map(|own| own.name);
        let retired = self.retired.drain(..).map(|(name, _)| name);
        context.decisions.delete_clusters.extend(own.chain(retired));
    }

    /// Sends the config to the newest cluster, and switches to that when its applications run.
    fn serve(&mut self, context: &mut ReconcileContext<'_>) {
        let Some(own) = self.pending.as_mut().or(self.active.as_mut()) else { return };
        if !has_a_ready_head(context.world, &own.name) {
            return;
        }
        let config = &self.desired.config;
        let applications = &context.world.ray.dashboard(&own.name).applications;
        let was_forgotten = applications.is_empty() && !config.applications.is_empty();
        if was_forgotten || own.config.as_ref() != Some(config) {
            own.config = Some(config.clone());
            context.decisions.calls.push((own.name.clone(), DashboardCall::Deploy(config.clone())));
        }
        let is_ready = !applications.is_empty()
            && applications.values().all(|it| it.status == ApplicationStatus::Running);
        if let Some(new) = self.pending.take_if(|_| is_ready) {
            self.retired.extend(self.active.replace(new).map(|old| (old.name, context.now)));
        }
    }

    pub fn changed_object(&mut self, world: &World) -> Option<Object> {
        let asked = self.watched_clusters().last().filter(|name| has_a_ready_head(world, name));
        let applications =
            asked.into_iter().flat_map(|it| world.ray.dashboard(it).applications.values());
        let status = RayServiceStatus {
            active: self.active.as_ref().map(|own| own.name.clone()),
            pending: self.pending.as_ref().map(|own| own.name.clone()),
            applications: applications.cloned().collect(),
            endpoints: self.active.as_ref().map_or(0, |own| self.endpoints(world, &own.name)),
            suspended: self.has_been_suspended.then_some(self.desired.suspended),
        };
        let status = self.published.if_changed(status)?.to_json();
        Some(object("RayService", &self.name, json!({}), status))
    }

    /// Counts the Ready pods that the Serve Service selects.
    fn endpoints(&self, world: &World, cluster: &Name) -> usize {
        let head_serves = !self.desired.excludes_the_head
            && has_a_ready_head(world, cluster)
            && world.ray.dashboard(cluster).has_a_healthy_proxy();
        usize::from(head_serves) + world.ray.status(cluster).unwrap_or_default().ready
    }
}

impl DesiredRayService {
    fn apply_as(&self, name: &Name, context: &mut ReconcileContext<'_>) {
        let cluster = RayCluster { name: name.clone(), ..RayCluster::clone(&self.cluster) };
        context.decisions.apply_clusters.push(cluster);
        context.requeue_at(context.now);
    }
}

fn has_a_ready_head(world: &World, cluster: &Name) -> bool {
    world.has_a_ray_head(cluster) && world.pods.ray_head(cluster).is_some_and(|head| head.ready)
}

impl RayServiceStatus {
    fn to_json(&self) -> Value {
        let Self { active, pending, applications, endpoints, suspended } = self;
        let mut conditions = vec![
            condition("Ready", *endpoints > 0),
            condition("UpgradeInProgress", active.is_some() && pending.is_some()),
        ];
        conditions.extend(suspended.map(|suspended| condition("Suspended", suspended)));
        let of_active = if pending.is_none() { &applications[..] } else { &[] };
        let mut status = json!({
            "conditions": conditions,
            "activeServiceStatus": cluster_status(active.as_ref(), of_active),
            "pendingServiceStatus": cluster_status(pending.as_ref(), applications),
        });
        if *endpoints > 0 {
            status["serviceStatus"] = "Running".into();
            status["numServeEndpoints"] = (*endpoints).into();
        }
        status
    }
}

fn cluster_status(cluster: Option<&Name>, applications: &[ApplicationInfo]) -> Value {
    let Some(name) = cluster else { return json!({}) };
    let mut status = json!({"rayClusterName": name});
    for application in applications {
        let each = json!({"status": application.status.of_deployments()});
        let deployments: Map<_, _> =
            application.deployments.iter().map(|name| (name.to_string(), each.clone())).collect();
        status["applicationStatuses"][&*application.name] =
            json!({"status": application.status, "serveDeploymentStatuses": deployments});
    }
    status
}
