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

use super::{
    api::pod_resources::{ListRequest, pod_resources_lister_client::PodResourcesListerClient},
    connect,
};

/// The value of this annotation is [`Holders`] as JSON.
pub const HOLDERS_ANNOTATION: &str = "chipless.test/devices";

/// Device IDs by `NAMESPACE/POD`.
pub type Holders = BTreeMap<String, Vec<Name>>;

/// The kubelet is polled, because it offers no watch.
const POLL: Duration = Duration::from_secs(1);

pub async fn publish(nodes: &Api<Node>, node: &str, kubelet_folder: &Path) {
    let socket = kubelet_folder.join("pod-resources/kubelet.sock");
    let mut published = None;
    loop {
        let attempt = async {
            let holders = Some(read(&socket).await?);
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

async fn read(socket: &Path) -> anyhow::Result<Holders> {
    let pods = PodResourcesListerClient::new(connect(socket).await?)
        .list(ListRequest {})
        .await?
        .into_inner()
        .pods;
    let holders = pods.into_iter().filter_map(|pod| {
        let ids = pod
            .containers
            .into_iter()
            .flat_map(|container| container.devices)
            .flat_map(|devices| devices.ids);
        let ids = ids.sorted().dedup().map(Name::from).collect_vec();
        (!ids.is_empty()).then(|| (format!("{}/{}", pod.namespace, pod.name), ids))
    });
    Ok(holders.collect())
}
