//! This module converts the API server's objects into the nodes, pods and RayClusters of
//! observations.

use std::sync::Arc;

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
    fleet::{ClusterFaults, Fleet, Node, NodeDisruptions},
    input,
    input::InputError,
    manifest::{
        ContainerBehaviour, DeviceClaims, Kind, PodRequirements, PodSpec, Taint,
        workload::EXCLUSIVE_TOPOLOGY,
    },
    observation,
    observation::{GroupId, JobPod, Phase, Pod, PodGroupKind, Role, Worker},
    ray::{RayCluster, kuberay},
    stack::{KUBERAY, NAMESPACE},
    units::{Labels, Name, Resources},
};
use chipless_fakes::{Machines, stand_ins};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Object},
    core::DynamicResourceScope,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{Scope, leader_worker_set};

pub type PodObject = Object<PodSpec, core::PodStatus>;

pub fn pods(client: &Client, namespace: Option<&str>) -> Api<PodObject> {
    in_scope(client, namespace, &ApiResource::erase::<core::Pod>(&()))
}

pub fn ray_clusters(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    let (group, version) = KUBERAY.api_version.split_once('/').expect("KubeRay's API has a group");
    let kind = GroupVersionKind::gvk(group, version, "RayCluster");
    in_scope(client, namespace, &ApiResource::from_gvk(&kind))
}

pub fn in_scope<K>(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

/// Reads a live RayCluster in the same way as a user's file, so that both mean the same.
pub fn ray_cluster(
    object: &DynamicObject,
    claims: &DeviceClaims,
) -> Result<RayCluster, InputError> {
    let metadata = json!({
        "name": object.name_any(),
        "labels": object.labels(),
        "annotations": object.annotations(),
    });
    let value = json!({"metadata": metadata, "spec": object.data["spec"]});
    RayCluster::read(&claims.counted_in(&input::from_value("the live RayCluster", &value)?))
}

/// Converts an object of any kind, with all its fields except `managedFields`.
pub fn any_object(kind: &Kind, object: &DynamicObject) -> observation::Object {
    let mut json = json!(object);
    let heading = json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"managedFields": null},
    });
    json_patch::merge(&mut json, &heading);
    observation::Object { kind: kind.clone(), name: object.name_any().into(), json }
}

/// Returns the API for the ConfigMap that holds chipless's settings and the cluster-wide faults.
pub fn settings(client: &Client) -> Api<core::ConfigMap> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub fn cluster_faults(settings: &core::ConfigMap) -> ClusterFaults {
    json_annotation(settings, keys::CLUSTER_FAULTS)
}

pub(crate) fn disruptions(node: &core::Node) -> NodeDisruptions {
    json_annotation(node, keys::DISRUPTIONS)
}

/// Parses an annotation as JSON. One that is absent or invalid gives the default.
fn json_annotation<T: DeserializeOwned + Default>(object: &impl ResourceExt, key: &str) -> T {
    let Some(text) = object.annotations().get(key) else { return T::default() };
    serde_json::from_str(text).unwrap_or_else(|error| {
        tracing::warn!("the annotation {key} of {} is ignored: {error}", object.name_any());
        T::default()
    })
}

/// Returns `None` for a node that is no host of the fleet.
pub fn node(object: &core::Node, fleet: &Fleet, machines: Machines) -> Option<Node> {
    let allocatable = object.status.iter().flat_map(|status| status.allocatable.iter().flatten());
    let host = fleet.host(object.labels().get(keys::HOST)?)?;
    let mut allocatable: Resources = allocatable
        .filter(|(name, _)| !keys::is_storage(name))
        .filter_map(|(name, amount)| Some((name.as_str(), amount.0.parse().ok()?)))
        .collect();
    // A node's own disk is the laptop's, or is made up if the pool states none.
    allocatable += &host.pool.allocatable.only(keys::is_storage);
    let taints = object.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let taint = |taint: &core::Taint| {
        let value = taint.value.as_deref().unwrap_or_default();
        Taint::deserialize(json!({"key": taint.key, "value": value, "effect": taint.effect})).ok()
    };
    Some(Node {
        name: object.name_any().into(),
        host,
        labels: object
            .labels()
            .iter()
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()))
            .collect::<Labels>()
            .into(),
        taints: taints.filter_map(taint).collect(),
        allocatable: stand_ins::resolved(&allocatable, machines),
        ready: object
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten())
            .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        disruptions: disruptions(object),
    })
}

/// Returns `None` for a pod outside the scope that requests no fake resource.
pub fn pod(object: &PodObject, scope: &Scope, machines: Machines) -> Result<Option<Pod>, Error> {
    let namespace = object.namespace().ok_or("it has no namespace").trying_to("read a pod")?;
    let mut requirements = PodRequirements::of(&object.spec);
    requirements.requests = stand_ins::resolved(&requirements.requests, machines);
    let is_a_daemon = object.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
    let is_covered = scope.covers(&namespace);
    let role = if is_a_daemon && (is_covered || scope.single().is_none()) {
        Role::Daemon
    } else if is_covered {
        role(object, |name| scope.name(&namespace, name))
    } else if requirements.requests.iter().all(|(resource, _)| &**resource == keys::PODS) {
        return Ok(None);
    } else {
        Role::Foreign
    };
    // A pod has no status until something has reported on it.
    let status = object.status.clone().unwrap_or_default();
    let condition = |kind: &str, value: &str| {
        status.conditions.iter().flatten().any(|found| found.type_ == kind && found.status == value)
    };
    let gates = &object.spec.scheduling_gates;
    let phase = match status.phase.as_deref() {
        Some("Running") => Phase::Running,
        Some("Succeeded") => Phase::Succeeded,
        Some("Failed") => Phase::Failed,
        _ if !gates.is_empty() => Phase::Gated,
        _ if object.spec.node_name.is_none() && condition("PodScheduled", "False") => {
            Phase::Unschedulable
        }
        _ => Phase::Pending,
    };
    let gate_message = (phase == Phase::Gated).then(|| {
        format!("SchedulingGated: held by {}", gates.iter().map(|gate| &gate.name).join(", "))
    });
    let is_a_head = matches!(role, Role::Head { .. });
    Ok(Some(Pod {
        images: None,
        submitter_exit: submitter_exit(&status).filter(|_| is_a_head),
        name: scope.name(&namespace, &object.name_any()),
        role,
        requirements: Arc::new(requirements),
        // Admission refuses a pod whose annotations are invalid, but it does not see every pod.
        behaviour: ContainerBehaviour::of(&object.spec, object.annotations()).unwrap_or_default(),
        restarts: status
            .container_statuses
            .iter()
            .flatten()
            .map(|container| container.restart_count.unsigned_abs())
            .max()
            .unwrap_or(0),
        node: object.spec.node_name.clone(),
        phase,
        ready: condition("Ready", "True"),
        terminating: object.metadata.deletion_timestamp.is_some(),
        error_message: gate_message.or_else(|| failure_reason(&status)).map(Name::from),
    }))
}

fn submitter_exit(status: &core::PodStatus) -> Option<u8> {
    let mut containers = status.container_statuses.iter().flatten();
    let submitter = containers.find(|container| container.name == kuberay::SUBMITTER)?;
    Some(submitter.state.as_ref()?.terminated.as_ref()?.exit_code as u8)
}

/// `qualified` gives the name that an object of the pod's namespace has in observations.
fn role(object: &PodObject, qualified: impl Fn(&str) -> Name) -> Role {
    let label = |key: &str| object.labels().get(key).map(String::as_str);
    match (label(kuberay::NODE_TYPE), label(kuberay::CLUSTER), label(kuberay::GROUP)) {
        (Some("head"), Some(cluster), _) => Role::Head { cluster: qualified(cluster) },
        (Some("worker"), Some(cluster), Some(group)) => {
            let by_gke = label(kuberay::GKE_REPLICA);
            Role::Worker(Worker {
                group: GroupId { cluster: qualified(cluster), group: group.into() },
                replica: label(kuberay::REPLICA_NAME)
                    .or(by_gke)
                    .map_or_else(|| object.name_any().into(), Name::from),
                replica_index: label(kuberay::REPLICA_INDEX)
                    .or_else(|| by_gke?.rsplit('-').next())
                    .and_then(|n| n.parse().ok()),
                // A variable that the pod takes from elsewhere cannot be read here.
                worker_id: worker_id(&object.spec).or_else(|| label(keys::WORKER_ID)?.parse().ok()),
            })
        }
        _ => {
            let of_job = label(keys::JOB_NAME).map(|job| JobPod {
                job: qualified(job),
                index: label(keys::JOB_INDEX).and_then(|index| index.parse().ok()),
                exclusive: object
                    .annotations()
                    .get(EXCLUSIVE_TOPOLOGY)
                    .is_some_and(|topology| topology == keys::NODE_POOL),
                kind: PodGroupKind::Job,
                clears_redis: label(kuberay::NODE_TYPE) == Some("redis-cleanup"),
            });
            let member = of_job.or_else(|| leader_worker_set::membership(object, qualified));
            member.map_or(Role::Other, Role::JobPod)
        }
    }
}

/// Returns the host's worker ID. Containers that share a host's chips have consecutive IDs.
pub(super) fn worker_id(spec: &PodSpec) -> Option<u32> {
    let containers: Vec<_> =
        spec.containers.iter().filter(|container| container.tpus().is_some()).collect();
    let first: u32 = containers.first()?.env("TPU_WORKER_ID")?.value.as_ref()?.parse().ok()?;
    Some(first / containers.len() as u32)
}

/// Returns why a pod or one of its containers is failing, in Kubernetes' own words.
fn failure_reason(status: &core::PodStatus) -> Option<String> {
    let describe = |reason: &str, message: &Option<String>| match message {
        Some(message) => format!("{reason}: {message}"),
        None => reason.into(),
    };
    let mut containers = [&status.init_container_statuses, &status.container_statuses]
        .into_iter()
        .flatten()
        .flatten();
    let of_container = |container: &core::ContainerStatus| {
        let state = container.state.as_ref()?;
        if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
            return Some(format!(
                "container {} exited with status {}",
                container.name, ended.exit_code
            ));
        }
        let waiting = state.waiting.as_ref()?;
        let reason = waiting
            .reason
            .as_deref()
            .filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
        Some(describe(reason, &waiting.message))
    };
    status
        .reason
        .as_deref()
        .map(|reason| describe(reason, &status.message))
        .or_else(|| containers.find_map(of_container))
}
