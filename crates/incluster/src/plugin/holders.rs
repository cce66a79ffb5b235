//! This module publishes which pod holds which device. Only the kubelet knows that, so the plugin
//! asks it and annotates the Node.

use std::{collections::BTreeMap, path::Path, time::Duration};

use chipless_core::units::Name;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::sync::watch;

use super::{
    api::pod_resources::{ListRequest, pod_resources_lister_client::PodResourcesListerClient},
    connect,
};

/// The value of this annotation is [`Holders`] as JSON.
pub const HOLDERS_ANNOTATION: &str = "chipless.test/devices";

/// Device IDs by `NAMESPACE/POD`.
pub type Holders = BTreeMap<String, Vec<Name>>;

/// A container that has devices.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub ids: Vec<String>,
}

/// The kubelet is polled, because it offers no watch.
const POLL: Duration = Duration::from_secs(1);

/// Keeps both the Node and `containers` up to date, for ever.
pub async fn publish(
    nodes: &Api<Node>,
    node: &str,
    kubelet_folder: &Path,
    containers: watch::Sender<Vec<Holder>>,
) {
    let socket = kubelet_folder.join("pod-resources/kubelet.sock");
    let mut published = None;
    loop {
        let attempt = async {
            let latest = read(&socket).await?;
            let holders = Some(by_pod(&latest));
            containers.send_replace(latest);
            if holders != published {
                let text = json!(holders).to_string();
                let patch = json!({"metadata": {"annotations": {HOLDERS_ANNOTATION: text}}});
                nodes.patch_metadata(node, &PatchParams::default(), &Patch::Merge(patch)).await?;
                published = holders;
            }
            anyhow::Ok(())
        };
        if let Err(error) = attempt.await {
            tracing::warn!("could not publish who holds the devices: {error:#}");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn read(socket: &Path) -> anyhow::Result<Vec<Holder>> {
    let pods = PodResourcesListerClient::new(connect(socket).await?)
        .list(ListRequest {})
        .await?
        .into_inner()
        .pods;
    let mut holders = Vec::new();
    for pod in pods {
        for container in pod.containers.into_iter().filter(|it| !it.devices.is_empty()) {
            holders.push(Holder {
                namespace: pod.namespace.clone(),
                pod: pod.name.clone(),
                container: container.name,
                ids: container.devices.into_iter().flat_map(|devices| devices.ids).collect(),
            });
        }
    }
    Ok(holders)
}

fn by_pod(containers: &[Holder]) -> Holders {
    let pods = containers.iter().into_group_map_by(|it| format!("{}/{}", it.namespace, it.pod));
    let ids_of = |containers: Vec<&Holder>| {
        containers.iter().flat_map(|it| &it.ids).sorted().dedup().map(Name::from).collect()
    };
    pods.into_iter().map(|(pod, containers)| (pod, ids_of(containers))).collect()
}
