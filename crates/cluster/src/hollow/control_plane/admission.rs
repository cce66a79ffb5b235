//! This module serves chipless's admission webhook from this process, since no pod can run it.

use std::net::Ipv4Addr;

use chipless_core::driver::{Attempt, Error};
use chipless_incluster::{system_namespaces_left_out, webhook};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

/// Registers the webhook of `kind/webhook.yaml`, and adds the task that serves it to `tasks`.
/// Returns its port.
pub async fn start(client: &Client, tasks: &mut JoinSet<()>) -> Result<u16, Error> {
    let what = "set up admission";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.trying_to(what)?;
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../manifests/webhook.yaml"))
            .trying_to(what)?;
    let mut config = objects
        .into_iter()
        .find(|object| object["kind"] == "MutatingWebhookConfiguration")
        .ok_or("webhook.yaml has no MutatingWebhookConfiguration")
        .trying_to(what)?;
    let address = listener.local_addr().trying_to(what)?;
    config["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{address}/")});
    config["webhooks"][0]["namespaceSelector"] = system_namespaces_left_out();
    // Pods keep their size here, so quotas are left alone. The webhook sees connections to pods
    // instead, so that it can refuse them and say why.
    let pods = config["webhooks"][0]["rules"][0].take();
    let connections = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CONNECT"],
        "resources": ["pods/exec", "pods/attach", "pods/portforward"],
    });
    config["webhooks"][0]["rules"] = json!([pods, connections]);
    let config = MutatingWebhookConfiguration::deserialize(config).trying_to(what)?;
    Api::all(client.clone()).create(&PostParams::default(), &config).await.trying_to(what)?;

    let client = client.clone();
    tasks.spawn(async move {
        if let Err(error) = webhook::serve(client, None, listener, "127.0.0.1").await {
            tracing::warn!("admission stopped: {error:#}");
        }
    });
    Ok(address.port())
}
