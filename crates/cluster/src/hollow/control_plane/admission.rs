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
pub async fn start(client: &Client, tasks: &mut JoinSet<()>) -> Result<(), Error> {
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
    config["webhooks"][0]["clientConfig"] =
        json!({"url": format!("https://{}/", listener.local_addr().trying_to(what)?)});
    config["webhooks"][0]["namespaceSelector"] = system_namespaces_left_out();
    // The webhook also sees connections to pods, so that it can refuse them and say why.
    let rules = config["webhooks"][0]["rules"].as_array_mut();
    rules.ok_or("the webhook has no rules").trying_to(what)?.push(json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CONNECT"],
        "resources": ["pods/exec", "pods/attach", "pods/portforward"],
    }));
    let config = MutatingWebhookConfiguration::deserialize(config).trying_to(what)?;
    Api::all(client.clone()).create(&PostParams::default(), &config).await.trying_to(what)?;

    let client = client.clone();
    tasks.spawn(async move {
        if let Err(error) = webhook::serve(client, None, listener, "127.0.0.1").await {
            tracing::warn!("admission stopped: {error:#}");
        }
    });
    Ok(())
}
