//! This module writes a scenario's changes to the API server.

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
    fleet::{ClusterFaults, NodeDisruptions},
    manifest::{Kind, Manifest},
    observation::GroupId,
    ray::Scale,
};
use chipless_engine::scenario::Scenario;
use chipless_fakes::Deletion;
use chipless_incluster::{Installation, api::objects};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, EvictParams, GroupVersionKind, Patch, PatchParams},
    core::{GroupVersion, Status, discovery::Scope},
    discovery::pinned_kind,
    runtime::wait::await_condition,
};
use serde_json::{Value, json};

use super::block_on_with_timeout;

/// What a watch must have seen in order to have caught up with a write.
#[derive(Clone, Copy)]
pub struct WriteResult {
    pub version: u64,
    /// This is set if the write changed the object's spec.
    pub new_generation: Option<i64>,
    pub is_deletion: bool,
}

pub async fn apply(
    client: &Client,
    namespace: &str,
    manifest: &Manifest,
) -> Result<WriteResult, Error> {
    let what = format!("{} {} ({})", manifest.kind, manifest.name, manifest.document.place());
    // The server validates against the manifest's own version, which may have fewer fields.
    let api_version = manifest
        .document
        .text("apiVersion")
        .ok_or_else(|| Error::Refused(format!("{what} has no apiVersion")))?
        .into();
    let (api, _) =
        api_for(client, namespace, &Kind { api_version, ..manifest.kind.clone() }).await?;
    let params = PatchParams::apply("chipless").force().validation_strict();
    let written = update(&api, &manifest.name, async |live| {
        api.patch(&manifest.name, &params, &Patch::Apply(object_to_apply(manifest, live))).await
    });
    written.await.map_err(|error| write_error(&what, error))
}

/// Puts quotas and limit ranges first, as Helm does, so that no pod gets in before them.
pub fn in_order_of_applying(manifests: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    manifests.iter().sorted_by_key(|manifest| !limits_pods(&manifest.kind))
}

pub fn limits_pods(kind: &Kind) -> bool {
    is_a_quota(kind) || (kind.group().is_empty() && kind.name == "LimitRange")
}

pub fn is_a_quota(kind: &Kind) -> bool {
    kind.group().is_empty() && kind.name == "ResourceQuota"
}

/// Waits until a quota holds. Admission reads its status, which a controller fills in.
pub async fn wait_for_quota(client: &Client, namespace: &str, name: &str) -> Result<(), Error> {
    let holds = |quota: Option<&core::ResourceQuota>| {
        quota.is_none_or(|quota| {
            let wanted = quota.spec.as_ref().and_then(|spec| spec.hard.as_ref());
            wanted == quota.status.as_ref().and_then(|status| status.hard.as_ref())
        })
    };
    let quotas = Api::namespaced(client.clone(), namespace);
    await_condition(quotas, name, holds).await.map(drop).trying_to(format!("see quota {name} hold"))
}

pub async fn patch(
    client: &Client,
    namespace: &str,
    kind: &Kind,
    name: &str,
    patch: &Value,
) -> Result<WriteResult, Error> {
    // A version that was copied from another cluster would conflict at every try.
    let mut patch = patch.clone();
    if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("resourceVersion");
    }
    let (api, _) = api_for(client, namespace, kind).await?;
    let params = PatchParams::default().validation_strict();
    let written =
        update(&api, name, async |_| api.patch(name, &params, &Patch::Merge(&patch)).await);
    written.await.map_err(|error| write_error(&format!("the patch of {kind} {name}"), error))
}

/// Deletes an object. As with kubectl, its dependents are collected in the background.
pub async fn delete(
    client: &Client,
    namespace: &str,
    kind: &Kind,
    name: &str,
) -> Result<WriteResult, Error> {
    let (api, _) = api_for(client, namespace, kind).await?;
    let deleted = api.delete(name, &DeleteParams::background()).await;
    let terminating = deleted
        .map_err(|error| write_error(&format!("the deletion of {kind} {name}"), error))?
        .left();
    let version =
        terminating.map_or(u64::MAX, |object| version(object.metadata.resource_version.as_deref()));
    Ok(WriteResult { version, new_generation: None, is_deletion: true })
}

pub async fn delete_pod(
    client: &Client,
    namespace: &str,
    name: &str,
    how: Deletion,
) -> Result<(), Error> {
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    // If a disruption budget refuses the eviction, the pod is deleted, so that the drain ends.
    if how == Deletion::Eviction && pods.evict(name, &EvictParams::default()).await.is_ok() {
        return Ok(());
    }
    let params = DeleteParams {
        grace_period_seconds: (how == Deletion::Immediate).then_some(0),
        ..DeleteParams::default()
    };
    unless_gone(pods.delete(name, &params).await).trying_to(format!("delete pod {name}"))
}

/// Annotates a node with its disruptions, and cordons it if it is being drained.
pub async fn set_disruptions(
    client: &Client,
    node: &str,
    disruptions: &NodeDisruptions,
) -> Result<(), Error> {
    let annotation =
        (*disruptions != NodeDisruptions::default()).then(|| json!(disruptions).to_string());
    let patch = json!({
        "metadata": {"annotations": {keys::DISRUPTIONS: annotation}},
        "spec": {"unschedulable": disruptions.drain_reason.map(|_| true)},
    });
    let nodes = Api::<core::Node>::all(client.clone());
    nodes
        .patch(node, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .map(drop)
        .trying_to(format!("mark node {node}"))
}

pub async fn set_cluster_faults(client: &Client, faults: &ClusterFaults) -> Result<(), Error> {
    let annotation = (!faults.is_empty()).then(|| json!(faults).to_string());
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {keys::CLUSTER_FAULTS: annotation}}}));
    let settings = objects::settings(client);
    settings
        .patch(Installation::CONFIG_MAP, &PatchParams::default(), &patch)
        .await
        .trying_to("store the cluster's faults")?;
    Ok(())
}

/// Returns a cluster-scoped kind that the scenario writes, if there is one.
pub fn cluster_scoped_kind(client: &Client, scenario: &Scenario) -> Result<Option<Kind>, Error> {
    block_on_with_timeout("look up kinds", async {
        for kind in scenario.written_kinds() {
            match api_for(client, "default", &kind).await {
                Ok((_, Scope::Cluster)) => return Ok(Some(kind)),
                Ok(_) | Err(Error::Unsupported(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    })
}

pub fn unless_gone<T>(written: kube::Result<T>) -> kube::Result<()> {
    match written {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}

/// Parses a resource version. Within one kind, a later change has a higher number.
pub fn version(text: Option<&str>) -> u64 {
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub async fn scale(
    client: &Client,
    namespace: &str,
    id: &GroupId,
    scale: Scale,
) -> Result<WriteResult, Error> {
    let api = objects::ray_clusters(client, Some(namespace));
    let written = update(&api, &id.cluster, async |live| {
        // If the cluster does not exist, the server refuses the patch and says so.
        let mut groups =
            live.map_or(Value::Null, |live| live.data["spec"]["workerGroupSpecs"].clone());
        for group in groups.as_array_mut().into_iter().flatten() {
            if group["groupName"] == *id.group {
                json_patch::merge(group, &json!(scale));
            }
        }
        let patch =
            json!({"metadata": version_precondition(live), "spec": {"workerGroupSpecs": groups}});
        api.patch(&id.cluster, &PatchParams::default(), &Patch::Merge(patch)).await
    });
    written.await.map_err(|error| write_error(&format!("the new counts of {id}"), error))
}

/// Reads an object and writes it, and tries again on a conflict.
async fn update(
    api: &Api<DynamicObject>,
    name: &str,
    write: impl AsyncFn(Option<&DynamicObject>) -> kube::Result<DynamicObject>,
) -> kube::Result<WriteResult> {
    loop {
        let live = api.get_opt(name).await?;
        match write(live.as_ref()).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            written => {
                let new = written?.metadata;
                let old = live.and_then(|live| live.metadata.generation);
                return Ok(WriteResult {
                    version: version(new.resource_version.as_deref()),
                    new_generation: new.generation.filter(|&generation| Some(generation) != old),
                    is_deletion: false,
                });
            }
        }
    }
}

fn version_precondition(live: Option<&DynamicObject>) -> Value {
    json!({"resourceVersion": live.and_then(|live| live.metadata.resource_version.as_ref())})
}

/// Drops the fields that tie an object to another cluster or namespace.
pub fn strip_server_fields(object: &mut Value) {
    let stale = json!({
        "namespace": null,
        "uid": null,
        "resourceVersion": null,
        "managedFields": null,
        "creationTimestamp": null,
        "generation": null,
        "ownerReferences": null,
    });
    json_patch::merge(object, &json!({"metadata": stale, "status": null}));
}

/// Returns the object to apply. It keeps the live values of the fields that the autoscaler owns.
fn object_to_apply(manifest: &Manifest, live: Option<&DynamicObject>) -> Value {
    let mut object = manifest.document.value();
    strip_server_fields(&mut object);
    json_patch::merge(&mut object["metadata"], &version_precondition(live));

    let is_autoscaled =
        manifest.ray_cluster.as_ref().is_some_and(|cluster| cluster.autoscaling.is_some());
    let live_groups = live
        .filter(|_| is_autoscaled)
        .and_then(|live| live.data["spec"]["workerGroupSpecs"].as_array());
    let groups = object.pointer_mut("/spec/workerGroupSpecs").and_then(Value::as_array_mut);
    for group in groups.into_iter().flatten() {
        if let Some(live) =
            live_groups.into_iter().flatten().find(|live| live["groupName"] == group["groupName"])
        {
            json_patch::merge(
                group,
                &json!({"replicas": live["replicas"], "scaleStrategy": live["scaleStrategy"]}),
            );
        }
    }
    object
}

pub async fn api_for(
    client: &Client,
    namespace: impl Into<Option<&str>>,
    kind: &Kind,
) -> Result<(Api<DynamicObject>, Scope), Error> {
    let what = format!("{kind} of {}", kind.api_version);
    let Ok(GroupVersion { group, version }) = kind.api_version.parse() else {
        return Err(Error::Refused(format!("{what} has no valid apiVersion")));
    };
    match pinned_kind(client, &GroupVersionKind::gvk(&group, &version, &kind.name)).await {
        Ok((resource, capabilities)) => Ok(match capabilities.scope {
            Scope::Namespaced => {
                (objects::in_scope(client, namespace.into(), &resource), Scope::Namespaced)
            }
            Scope::Cluster => (Api::all_with(client.clone(), &resource), Scope::Cluster),
        }),
        Err(kube::Error::Api(status)) if !status.is_not_found() => {
            Err(status).trying_to(format!("look up {what}"))
        }
        Err(kube::Error::Api(_) | kube::Error::Discovery(_)) => {
            Err(Error::Unsupported(format!("the cluster has no API for {what}")))
        }
        Err(error) => Err(error).trying_to(format!("look up {what}")),
    }
}

/// Tells a refusal of the user's object from a failure of the cluster.
pub fn is_a_refusal(status: &Status) -> bool {
    // Only the message tells that a webhook refused, or that server-side apply met an unknown
    // field, which it reports as a 500.
    matches!(status.code, 400 | 404 | 413 | 422)
        || status.message.contains("denied the request")
        || status.message.contains("failed to create typed patch")
}

pub fn write_error(what: &str, error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) if is_a_refusal(&status) => {
            Error::Refused(format!("the API server refused {what}: {}", status.message))
        }
        _ => Error::Failed { action: format!("write {what}"), source: error.into() },
    }
}
