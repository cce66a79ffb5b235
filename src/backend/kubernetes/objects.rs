//! From the API server's objects to observations.

use std::{path::Path, sync::Arc};

use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Object},
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    catalogue::keys,
    fake::stand_ins,
    fleet::{Fleet, Node},
    input::{self, InputError},
    manifest::{GroupId, Needs, PodSpec, RayCluster, Taint, kuberay},
    observation::{Phase, Pod, Role, Worker},
    units::{Name, Resources},
};

pub type PodObject = Object<PodSpec, core::PodStatus>;

pub fn pods(client: &Client, namespace: Option<&str>) -> Api<PodObject> {
    let resource = ApiResource::erase::<core::Pod>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

pub fn ray_clusters(client: &Client, namespace: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("ray.io", "v1", "RayCluster"));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

/// Read as the user's file was, so that both mean the same.
pub fn ray_cluster(object: &DynamicObject) -> Result<RayCluster, InputError> {
    let text = format!(
        "{:#}",
        json!({"metadata": {"name": object.name_any()}, "spec": object.data["spec"]})
    );
    let name = Path::new("the live RayCluster");
    RayCluster::read(input::only(name, &input::parse(name, text)?)?)
}

/// `None` for a node that plays no host of the fleet.
pub fn node(object: &core::Node, fleet: &Fleet) -> Option<Node> {
    let allocatable = object.status.iter().flat_map(|status| status.allocatable.iter().flatten());
    let allocatable: Resources = allocatable
        .filter_map(|(name, amount)| Some((name.as_str(), amount.0.parse().ok()?)))
        .collect();
    let taints = object.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let taint = |taint: &core::Taint| {
        Taint::deserialize(json!({"key": taint.key, "value": taint.value.as_deref().unwrap_or_default(), "effect": taint.effect})).ok()
    };
    Some(Node {
        name: object.name_any().into(),
        host: fleet.host(object.labels().get(keys::HOST)?)?,
        labels: object
            .labels()
            .iter()
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()))
            .collect(),
        taints: taints.filter_map(taint).collect(),
        allocatable: stand_ins::resolved(&allocatable),
    })
}

/// A pod's name in observations: as it is in the scenario's own namespace, else `NAMESPACE/NAME`.
pub fn pod_name(qualified: &str, own_namespace: &str) -> Name {
    match qualified.split_once('/') {
        Some((namespace, name)) if namespace == own_namespace => name.into(),
        _ => qualified.into(),
    }
}

/// `None` for a pod of another namespace that takes up nothing that is faked.
pub fn pod(object: &PodObject, own_namespace: &str) -> Option<Pod> {
    let namespace = object.namespace().unwrap_or_default();
    let name = pod_name(&format!("{namespace}/{}", object.name_any()), own_namespace);
    let mut needs = Needs::of(&object.spec);
    needs.requests = stand_ins::resolved(&needs.requests);
    let role = if namespace == own_namespace { role(object, &name) } else { Role::Foreign };
    if role == Role::Foreign && needs.requests.iter().all(|(resource, _)| &**resource == keys::PODS)
    {
        return None;
    }
    let status = object.status.clone().unwrap_or_default();
    let condition = |kind: &str, value: &str| {
        status.conditions.iter().flatten().any(|it| it.type_ == kind && it.status == value)
    };
    let phase = match status.phase.as_deref() {
        Some("Running") => Phase::Running,
        Some("Succeeded" | "Failed") => Phase::Ended,
        _ if object.spec.node_name.is_none() && condition("PodScheduled", "False") => {
            Phase::Unschedulable
        }
        _ => Phase::Pending,
    };
    Some(Pod {
        name,
        role,
        needs: Arc::new(needs),
        node: object.spec.node_name.clone(),
        phase,
        ready: condition("Ready", "True"),
        terminating: object.metadata.deletion_timestamp.is_some(),
        trouble: trouble(&status).map(Name::from),
    })
}

fn role(object: &PodObject, name: &Name) -> Role {
    let label = |key: &str| object.labels().get(key).map(String::as_str);
    match (label(kuberay::NODE_TYPE), label(kuberay::CLUSTER), label(kuberay::GROUP)) {
        (Some("head"), Some(cluster), _) => Role::Head { cluster: cluster.into() },
        (Some("worker"), Some(cluster), Some(group)) => {
            let by_gke = label(kuberay::GKE_REPLICA);
            Role::Worker(Worker {
                group: GroupId { cluster: cluster.into(), group: group.into() },
                replica: label(kuberay::REPLICA_NAME)
                    .or(by_gke)
                    .map_or_else(|| name.clone(), Name::from),
                replica_index: label(kuberay::REPLICA_INDEX)
                    .or_else(|| by_gke?.rsplit('-').next())
                    .and_then(|n| n.parse().ok()),
                // A variable that the pod takes from elsewhere cannot be read here.
                worker_id: worker_id(&object.spec).or_else(|| label(keys::WORKER_ID)?.parse().ok()),
            })
        }
        _ => Role::Other,
    }
}

/// Where several containers share a host's chips, each has an id of its own, in a row.
fn worker_id(spec: &PodSpec) -> Option<u32> {
    let containers: Vec<_> =
        spec.containers.iter().filter(|container| container.tpus().is_some()).collect();
    let first: u32 = containers.first()?.env("TPU_WORKER_ID")?.value.as_ref()?.parse().ok()?;
    Some(first / containers.len() as u32)
}

fn trouble(status: &core::PodStatus) -> Option<String> {
    let say = |reason: &str, message: &Option<String>| {
        [Some(reason), message.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(": ")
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
        Some(say(reason, &waiting.message))
    };
    status
        .reason
        .as_deref()
        .map(|reason| say(reason, &status.message))
        .or_else(|| containers.find_map(of_container))
}
