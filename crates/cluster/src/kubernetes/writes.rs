//! The changes that steps make through the API server.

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
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, EvictParams, GroupVersionKind, Patch, PatchParams},
    core::{GroupVersion, discovery::Scope},
    discovery::pinned_kind,
};
use serde_json::{Value, json};

/// How to tell when a watch has caught up with a write.
#[derive(Clone, Copy)]
pub struct Written {
    pub version: u64,
    /// If the write changed the object's spec.
    pub new_generation: Option<i64>,
    pub is_deletion: bool,
}

pub async fn apply(
    client: &Client,
    namespace: &str,
    manifest: &Manifest,
) -> Result<Written, Error> {
    let what = format!("{} {} ({})", manifest.kind, manifest.name, manifest.document.place());
    // An older version of the kind has fewer fields, which is for the server to hold it to.
    let api_version = manifest.document.text("apiVersion").unwrap_or_default().into();
    let (api, _) =
        api_for(client, namespace, &Kind { api_version, ..manifest.kind.clone() }).await?;
    let params = PatchParams::apply("chipless").force().validation_strict();
    let written = update(&api, &manifest.name, async |live| {
        api.patch(&manifest.name, &params, &Patch::Apply(prepared(manifest, live))).await
    });
    written.await.map_err(|error| blame(&what, &error))
}

pub async fn patch(
    client: &Client,
    namespace: &str,
    kind: &Kind,
    name: &str,
    patch: &Value,
) -> Result<Written, Error> {
    let (api, _) = api_for(client, namespace, kind).await?;
    let params = PatchParams::default().validation_strict();
    let written =
        update(&api, name, async |_| api.patch(name, &params, &Patch::Merge(patch)).await);
    written.await.map_err(|error| blame(&format!("the patch of {kind} {name}"), &error))
}

/// As with kubectl, what the object owned is collected in the background.
pub async fn delete(
    client: &Client,
    namespace: &str,
    kind: &Kind,
    name: &str,
) -> Result<Written, Error> {
    let (api, _) = api_for(client, namespace, kind).await?;
    let deleted = api.delete(name, &DeleteParams::background()).await;
    let lingering =
        deleted.map_err(|error| blame(&format!("the deletion of {kind} {name}"), &error))?.left();
    let version =
        lingering.map_or(u64::MAX, |object| version(object.metadata.resource_version.as_deref()));
    Ok(Written { version, new_generation: None, is_deletion: true })
}

pub async fn delete_pod(
    client: &Client,
    namespace: &str,
    name: &str,
    how: Deletion,
) -> Result<(), Error> {
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    // A disruption budget may refuse an eviction, and holds no node back for good.
    if how == Deletion::Eviction && pods.evict(name, &EvictParams::default()).await.is_ok() {
        return Ok(());
    }
    let params = DeleteParams {
        grace_period_seconds: (how == Deletion::Immediate).then_some(0),
        ..DeleteParams::default()
    };
    unless_gone(pods.delete(name, &params).await).trying_to(format!("delete pod {name}"))
}

/// A node that is leaving is cordoned too.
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

/// A kind that the scenario writes, and that no namespace holds.
pub async fn cluster_scoped(client: &Client, scenario: &Scenario) -> Result<Option<Kind>, Error> {
    for kind in scenario.written_kinds() {
        match api_for(client, "default", &kind).await {
            Ok((_, Scope::Cluster)) => return Ok(Some(kind)),
            Ok(_) | Err(Error::Unsupported(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

pub fn unless_gone<T>(written: kube::Result<T>) -> kube::Result<()> {
    match written {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}

/// Resource versions count up, for any one kind.
pub fn version(text: Option<&str>) -> u64 {
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub async fn scale(
    client: &Client,
    namespace: &str,
    id: &GroupId,
    scale: Scale,
) -> Result<Written, Error> {
    let api = objects::ray_clusters(client, Some(namespace));
    let written = update(&api, &id.cluster, async |live| {
        let mut groups =
            live.map(|live| live.data["spec"]["workerGroupSpecs"].clone()).unwrap_or_default();
        for group in groups
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|group| group["groupName"] == *id.group)
        {
            json_patch::merge(group, &json!(scale));
        }
        let patch = json!({"metadata": version_of(live), "spec": {"workerGroupSpecs": groups}});
        api.patch(&id.cluster, &PatchParams::default(), &Patch::Merge(patch)).await
    });
    written.await.map_err(|error| blame(&format!("the new counts of {id}"), &error))
}

/// Reads and writes until no other writer has come between the two.
async fn update(
    api: &Api<DynamicObject>,
    name: &str,
    write: impl AsyncFn(Option<&DynamicObject>) -> kube::Result<DynamicObject>,
) -> kube::Result<Written> {
    loop {
        let live = api.get_opt(name).await?;
        match write(live.as_ref()).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            written => {
                let (new, old) =
                    (written?.metadata, live.and_then(|live| live.metadata.generation));
                return Ok(Written {
                    version: version(new.resource_version.as_deref()),
                    new_generation: new.generation.filter(|&generation| Some(generation) != old),
                    is_deletion: false,
                });
            }
        }
    }
}

fn version_of(live: Option<&DynamicObject>) -> Value {
    json!({"resourceVersion": live.and_then(|live| live.metadata.resource_version.as_ref())})
}

/// The object without what ties it to another cluster or namespace, and with what the autoscaler owns.
fn prepared(manifest: &Manifest, live: Option<&DynamicObject>) -> Value {
    let mut object = manifest.document.value();
    let stale = json!({"namespace": null, "uid": null, "managedFields": null, "creationTimestamp": null, "generation": null, "ownerReferences": null});
    json_patch::merge(&mut object, &json!({"metadata": stale, "status": null}));
    json_patch::merge(&mut object["metadata"], &version_of(live));

    let is_autoscaled =
        manifest.ray_cluster.as_ref().is_some_and(|cluster| cluster.autoscaling.is_some());
    let live_groups = live
        .filter(|_| is_autoscaled)
        .and_then(|live| live.data["spec"]["workerGroupSpecs"].as_array());
    for group in object
        .pointer_mut("/spec/workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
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
    namespace: &str,
    kind: &Kind,
) -> Result<(Api<DynamicObject>, Scope), Error> {
    let what = format!("{kind} of {}", kind.api_version);
    let Ok(GroupVersion { group, version }) = kind.api_version.parse() else {
        return Err(Error::Refused(format!("{what} has no valid apiVersion")));
    };
    match pinned_kind(client, &GroupVersionKind::gvk(&group, &version, &kind.name)).await {
        Ok((resource, capabilities)) => Ok(match capabilities.scope {
            Scope::Namespaced => {
                (Api::namespaced_with(client.clone(), namespace, &resource), Scope::Namespaced)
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

fn blame(what: &str, error: &kube::Error) -> Error {
    match error {
        // A field that the schema lacks fails server-side apply with a 500.
        kube::Error::Api(status)
            if matches!(status.code, 400 | 404 | 413 | 422)
                || status.message.contains("denied the request")
                || status.message.contains("failed to create typed patch") =>
        {
            Error::Refused(format!("the API server refused {what}: {}", status.message))
        }
        _ => Error::Environment(format!("could not write {what}: {error}")),
    }
}
