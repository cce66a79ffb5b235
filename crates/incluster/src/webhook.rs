//! This is the server of the mutating webhook, which applies chipless's admission rules to each
//! pod, and on real nodes to quotas and limit ranges too.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use chipless_core::{catalogue::keys, fleet, ray::kuberay};
use chipless_fakes::{
    Machines,
    admission::{Images, IncomingPod, TpuReplica, translate_limit_range, translate_quota},
    ray::numbering,
};
use hyper::{Method, Request, StatusCode, body::Incoming};
use itertools::Itertools;
use k8s_openapi::{ByteString, api::admissionregistration::v1::MutatingWebhookConfiguration};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring},
};

use crate::{
    Installation,
    api::{Scope, objects},
    http,
    http::HttpReply,
};

struct Webhook {
    client: Client,
    /// This is absent on hollow nodes, which run no containers.
    images: Option<Images>,
}

/// Serves for ever. `hostname` is the name by which the API server reaches `listener`.
pub async fn serve(
    client: Client,
    images: Option<Images>,
    listener: TcpListener,
    hostname: &str,
) -> anyhow::Result<()> {
    let tls = publish_certificate(&client, hostname)
        .await
        .context("could not publish the webhook's certificate")?;
    let webhook = Arc::new(Webhook { client, images });
    loop {
        let (stream, _) = listener.accept().await?;
        _ = stream.set_nodelay(true);
        let handshake = tls.accept(stream);
        let webhook = webhook.clone();
        tokio::spawn(async move {
            if let Ok(connection) = handshake.await {
                http::serve_connection(connection, |request| webhook.answer(request)).await;
            }
        });
    }
}

/// Makes a key that never leaves this process, and has the API server trust it.
#[allow(deprecated, reason = "ring is the provider that kube uses")]
async fn publish_certificate(client: &Client, hostname: &str) -> anyhow::Result<TlsAcceptor> {
    let identity = rcgen::generate_simple_self_signed([hostname.to_owned()])?;
    let bundle = ByteString(identity.cert.pem().into());
    let patch = Patch::Strategic(
        json!({"webhooks": [{"name": "pods.chipless.test", "clientConfig": {"caBundle": bundle}}]}),
    );
    Api::<MutatingWebhookConfiguration>::all(client.clone())
        .patch("chipless", &PatchParams::default(), &patch)
        .await?;
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())?;
    Ok(Arc::new(config).into())
}

impl Webhook {
    async fn answer(&self, request: Request<Incoming>) -> HttpReply {
        // Hollow nodes name this server as their kubelet. Their containers have written nothing.
        if request.uri().path().starts_with("/containerLogs/") {
            return HttpReply::ok("text/plain", String::new());
        }
        if request.method() != Method::POST {
            return HttpReply::text(StatusCode::OK, "ok");
        }
        match self.review(request).await {
            Ok(review) => HttpReply::ok("application/json", review),
            Err(error) => HttpReply::text(StatusCode::BAD_REQUEST, error),
        }
    }

    async fn review(&self, request: Request<Incoming>) -> anyhow::Result<String> {
        let body = http::read_body(request.into_body()).await?;
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(&body)?;
        let request: AdmissionRequest<DynamicObject> = review.try_into()?;
        let response = match self.patch(&request).await {
            Ok(patch) => AdmissionResponse::from(&request).with_patch(patch)?,
            Err(error) => AdmissionResponse::from(&request).deny(format!("{error:#}")),
        };
        Ok(serde_json::to_string(&response.into_review())?)
    }

    async fn patch(
        &self,
        request: &AdmissionRequest<DynamicObject>,
    ) -> anyhow::Result<json_patch::Patch> {
        anyhow::ensure!(
            request.operation != Operation::Connect,
            "hollow nodes run no containers, so there is nothing to connect to: \
             use `--backend kind`"
        );
        let object = json!(request.object.as_ref().context("the request holds no object")?);
        let mut admitted = object.clone();
        match &*request.kind.kind {
            "ResourceQuota" => translate_quota(&mut admitted, &json!(request.old_object)),
            "LimitRange" => translate_limit_range(&mut admitted),
            _ => admitted = self.admit_pod(admitted, request.namespace.as_deref()).await?,
        }
        Ok(json_patch::diff(&object, &admitted))
    }

    async fn admit_pod(&self, pod: Value, namespace: Option<&str>) -> anyhow::Result<Value> {
        let mut incoming = IncomingPod::new(pod)?;
        incoming.check().map_err(anyhow::Error::msg)?;
        let replica = if incoming.is_ray() && incoming.spec.requests().has(keys::TPU) {
            let namespace = namespace.context("the request has no namespace")?;
            Some(self.replica(&incoming, namespace).await?)
        } else {
            None
        };
        if let Some(images) = &self.images {
            incoming.use_stand_ins();
            incoming.swap_images(images);
            if let Some(delay) = self.startup_delay().await? {
                incoming.delay(delay, &images.ray);
            }
        }
        Ok(incoming.admit(replica.as_ref()))
    }

    /// Returns how long the cluster's faults delay the start of a pod.
    async fn startup_delay(&self) -> anyhow::Result<Option<Duration>> {
        let settings = objects::settings(&self.client).get(Installation::CONFIG_MAP).await?;
        Ok(fleet::slow_start(&objects::cluster_faults(&settings)))
    }

    /// Finds the replica of a TPU pod. Both reads go to the API server, since a cache that lags
    /// would give two pods the same worker ID.
    async fn replica(&self, incoming: &IncomingPod, namespace: &str) -> anyhow::Result<TpuReplica> {
        // A pod that KubeRay did not make may have no group. It is then a replica of one host.
        let label = |key| incoming.labels.get(key).cloned().unwrap_or_default();
        let cluster = label(kuberay::CLUSTER);
        let group = label(kuberay::GROUP);
        let owner = objects::ray_clusters(&self.client, Some(namespace)).get_opt(&cluster).await?;
        let owner =
            owner.as_ref().map(|it| objects::ray_cluster(it, &Default::default())).transpose()?;
        let hosts =
            owner.as_ref().and_then(|owner| owner.group(&group)).map_or(1, |group| group.hosts);
        let host_index = match incoming.labelled_host_index() {
            Some(host_index) => host_index,
            None => {
                let selector = format!("{}={cluster},{}={group}", kuberay::CLUSTER, kuberay::GROUP);
                let siblings = objects::pods(&self.client, Some(namespace))
                    .list(&ListParams::default().labels(&selector))
                    .await?;
                let scope = Scope::only(namespace);
                let siblings: Vec<_> = siblings
                    .iter()
                    .map(|pod| objects::pod(pod, &scope, Machines::Fake))
                    .flatten_ok()
                    .try_collect()?;
                numbering::FreeIndices::in_group(&siblings, hosts).take()
            }
        };
        Ok(TpuReplica { namespace: namespace.into(), cluster, group, hosts, host_index })
    }
}
