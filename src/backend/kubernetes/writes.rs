//! The changes that steps make through the API server.

use kube::{
    Api, Client,
    api::{DynamicObject, GroupVersionKind, Patch, PatchParams},
    core::{GroupVersion, discovery::Scope},
    discovery::pinned_kind,
};
use serde_json::{Value, json};

use super::objects;
use crate::{
    backend::Error,
    manifest::{GroupId, Manifest, Scale},
};

/// A RayCluster's new generation, if the write changed its spec.
pub type Written = Option<i64>;

pub async fn apply(
    client: &Client,
    namespace: &str,
    manifest: &Manifest,
) -> Result<Written, Error> {
    let what = format!("{} {} ({})", manifest.kind, manifest.name, manifest.document.place());
    let api = api_for(client, namespace, manifest, &what).await?;
    let params = PatchParams::apply("chipless").force().validation_strict();
    let written = update(&api, &manifest.name, async |live| {
        let object = prepared(manifest, live);
        api.patch(&manifest.name, &params, &Patch::Apply(object)).await
    });
    Ok(written
        .await
        .map_err(|error| blame(&what, &error))?
        .filter(|_| manifest.ray_cluster.is_some()))
}

pub async fn scale(
    client: &Client,
    namespace: &str,
    id: &GroupId,
    scale: Scale,
) -> Result<Written, Error> {
    let api = objects::ray_clusters(client, namespace);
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
                return Ok(written?
                    .metadata
                    .generation
                    .filter(|&new| live.and_then(|live| live.metadata.generation) != Some(new)));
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

async fn api_for(
    client: &Client,
    namespace: &str,
    manifest: &Manifest,
    what: &str,
) -> Result<Api<DynamicObject>, Error> {
    let Ok(GroupVersion { group, version }) = manifest.api_version.parse() else {
        return Err(Error::Refused(format!("{what} has no valid apiVersion")));
    };
    match pinned_kind(client, &GroupVersionKind::gvk(&group, &version, &manifest.kind)).await {
        Ok((resource, capabilities)) if capabilities.scope == Scope::Namespaced => {
            Ok(Api::namespaced_with(client.clone(), namespace, &resource))
        }
        Ok(_) => Err(Error::Unsupported(format!(
            "{what} is cluster-scoped, and a scenario keeps to a namespace of its own"
        ))),
        Err(kube::Error::Api(status)) if !status.is_not_found() => {
            Err(blame(what, &kube::Error::Api(status)))
        }
        Err(kube::Error::Api(_) | kube::Error::Discovery(_)) => {
            Err(Error::Unsupported(format!("the cluster has no API for {what}")))
        }
        Err(error) => Err(blame(what, &error)),
    }
}

fn blame(what: &str, error: &kube::Error) -> Error {
    match error {
        // A field that the schema lacks fails server-side apply with a 500.
        kube::Error::Api(status)
            if matches!(status.code, 400 | 413 | 422)
                || status.message.contains("failed to create typed patch") =>
        {
            Error::Refused(format!("the API server refused {what}: {}", status.message))
        }
        _ => Error::Environment(format!("could not write {what}: {error}")),
    }
}
