//! Serves admission to an API server.

use std::sync::Arc;

use anyhow::Context;
use chipless_core::{catalogue::keys, ray::kuberay, units::HumanDuration};
use chipless_fakes::{
    admission::{Images, IncomingPod, Replica},
    numbering,
};
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request, StatusCode, body::Incoming};
use k8s_openapi::{ByteString, api::admissionregistration::v1::MutatingWebhookConfiguration};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation},
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring},
};

use crate::{
    Installation,
    api::{Scope, objects},
    http,
    http::Reply,
};

const MAX_REVIEW_BYTES: usize = 8 << 20;

struct Webhook {
    client: Client,
    /// Absent where no container runs.
    images: Option<Images>,
}

/// `hostname` is how the API server will address `listener`.
pub async fn serve(
    client: Client,
    images: Option<Images>,
    listener: TcpListener,
    hostname: &str,
) -> anyhow::Result<()> {
    let tls =
        certify(&client, hostname).await.context("could not publish the webhook's certificate")?;
    let webhook = Arc::new(Webhook { client, images });
    loop {
        let (handshake, webhook) = (tls.accept(listener.accept().await?.0), webhook.clone());
        tokio::spawn(async move {
            if let Ok(connection) = handshake.await {
                http::converse(connection, |request| webhook.answer(request)).await;
            }
        });
    }
}

/// Makes a key that never leaves this process, and has the API server trust it.
#[allow(deprecated, reason = "ring is the provider that kube uses")]
async fn certify(client: &Client, hostname: &str) -> anyhow::Result<TlsAcceptor> {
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
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        if request.method() != Method::POST {
            return Reply::text(StatusCode::OK, "ok");
        }
        match self.review(request).await {
            Ok(review) => Reply::ok("application/json", review),
            Err(error) => Reply::text(StatusCode::BAD_REQUEST, error),
        }
    }

    async fn review(&self, request: Request<Incoming>) -> anyhow::Result<String> {
        let body = Limited::new(request.into_body(), MAX_REVIEW_BYTES)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(&body.to_bytes())?;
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
            "hollow nodes run no containers, so there is nothing to connect to: use `--backend kind`"
        );
        let pod =
            serde_json::to_value(request.object.as_ref().context("the request holds no pod")?)?;
        let mut draft = IncomingPod::new(pod.clone())?;
        draft.check().map_err(anyhow::Error::msg)?;
        let replica = match draft.is_ray() && draft.spec.requests().has(keys::TPU) {
            true => {
                Some(self.replica(&draft, request.namespace.as_deref().unwrap_or_default()).await?)
            }
            false => None,
        };
        if let Some(images) = &self.images {
            draft.swap_images(images);
            self.slowness().await?.into_iter().for_each(|by| draft.delay(by.0, &images.ray));
        }
        Ok(json_patch::diff(&pod, &draft.admit(replica.as_ref())))
    }

    async fn slowness(&self) -> anyhow::Result<Option<HumanDuration>> {
        let settings = objects::settings(&self.client).get(Installation::CONFIG_MAP).await?;
        Ok(objects::cluster_faults(&settings).iter().filter_map(|fault| fault.by).max())
    }

    /// Both reads go to the API server, since a cache that lags gives two pods one worker id.
    async fn replica(&self, draft: &IncomingPod, namespace: &str) -> anyhow::Result<Replica> {
        let label = |key| draft.labels.get(key).cloned().unwrap_or_default();
        let (cluster, group) = (label(kuberay::CLUSTER), label(kuberay::GROUP));
        let owner = objects::ray_clusters(&self.client, Some(namespace)).get_opt(&cluster).await?;
        let owner = owner.as_ref().map(objects::ray_cluster).transpose()?;
        let hosts =
            owner.as_ref().and_then(|owner| owner.group(&group)).map_or(1, |group| group.hosts);
        let host_index = match draft.labelled_host_index() {
            Some(host_index) => host_index,
            None => {
                let selector = format!("{}={cluster},{}={group}", kuberay::CLUSTER, kuberay::GROUP);
                let siblings = objects::pods(&self.client, Some(namespace))
                    .list(&ListParams::default().labels(&selector))
                    .await?;
                let siblings: Vec<_> = siblings
                    .iter()
                    .filter_map(|pod| objects::pod(pod, &Scope::only(namespace)))
                    .collect();
                numbering::next_index(&siblings, hosts)
            }
        };
        Ok(Replica { namespace: namespace.into(), cluster, group, hosts, host_index })
    }
}
