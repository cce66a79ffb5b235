//! This module renews the leases by which Kubernetes knows that hollow nodes are alive.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::units::Name;
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use tokio::sync::watch;

use super::kubelets::CONCURRENT_WRITES;

/// Renews the leases for ever. If that fails for long, Kubernetes taints the nodes, which is seen.
pub async fn renew(
    client: Client,
    nodes: watch::Receiver<BTreeMap<Name, String>>,
    period: Duration,
) {
    let leases = Api::<Lease>::namespaced(client, "kube-node-lease");
    let mut known = BTreeMap::new();
    loop {
        tokio::time::sleep(period).await;
        let nodes = nodes.borrow().clone();
        let renew = async |(node, uid): (Name, String)| {
            let is_new = known.get(&node) != Some(&uid);
            if let Err(error) = write_lease(&leases, &lease(&node, &uid, period), is_new).await {
                tracing::warn!("could not renew the lease of node {node}: {error}");
            }
        };
        stream::iter(nodes.clone()).for_each_concurrent(CONCURRENT_WRITES, renew).await;
        known = nodes;
    }
}

fn lease(node: &str, uid: &str, period: Duration) -> Lease {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: node.into(),
        uid: uid.into(),
        ..OwnerReference::default()
    };
    let spec = LeaseSpec {
        holder_identity: Some(node.into()),
        lease_duration_seconds: Some(4 * period.as_secs() as i32),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    };
    let metadata = ObjectMeta {
        name: Some(node.into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    Lease { metadata, spec: Some(spec) }
}

/// To apply a lease would be simpler, but costs the API server much more.
async fn write_lease(leases: &Api<Lease>, lease: &Lease, is_new: bool) -> kube::Result<Lease> {
    let create = async || leases.create(&PostParams::default(), lease).await;
    let patch = async || {
        leases.patch(&lease.name_any(), &PatchParams::default(), &Patch::Merge(lease)).await
    };
    match if is_new { create().await } else { patch().await } {
        Err(kube::Error::Api(status)) if status.is_already_exists() => patch().await,
        Err(kube::Error::Api(status)) if status.is_not_found() => create().await,
        written => written,
    }
}
