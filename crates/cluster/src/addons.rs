//! Add-ons are the controllers that run beside KubeRay. This module gives a cluster their CRDs and
//! webhooks, for both hollow and kind.

use std::{fs, path::Path};

use chipless_core::{
    driver::{Attempt, Error},
    stack::{AddOn, CERTIFICATE_FOLDER, NAMESPACE, Stack},
};
use chipless_incluster::system_namespaces_left_out;
use futures::future::try_join_all;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
    },
};
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{kubernetes::crds, toolchain::InstalledController};

/// An add-on's files are put in both folders. Kueue's metrics server reads from the second.
pub const FOLDERS: [&str; 2] = [CERTIFICATE_FOLDER, "/etc/kueue/metrics/certs"];
/// controller-runtime looks for certificates under the temporary folder.
pub const ENV: [(&str, &str); 2] = [("TMPDIR", "/etc"), ("NAMESPACE", NAMESPACE)];

pub fn installed(add_on: AddOn) -> Result<InstalledController, Error> {
    InstalledController::find(add_on.controller(), &format!(" --add-on {add_on}"))
}

pub fn check_installed(stack: &Stack) -> Result<(), Error> {
    for &add_on in &stack.add_ons {
        installed(add_on)?;
    }
    Ok(())
}

pub fn titles(stack: &Stack) -> impl Iterator<Item = String> {
    let controllers = stack.add_ons.iter().map(|add_on| add_on.controller());
    controllers.map(|controller| format!("{} {}", controller.title, controller.version))
}

/// How the API server reaches an add-on's webhook.
pub enum WebhookEndpoint {
    Loopback(u16),
    Service(String),
}

/// What an add-on's process needs in order to start.
pub struct LaunchConfig {
    pub flags: Vec<String>,
    /// The name and content of each file to put in [`FOLDERS`].
    pub files: Vec<(&'static str, String)>,
    /// The paths that its webhook must answer at.
    pub paths: Vec<String>,
}

/// Gives a cluster an add-on's CRDs and webhooks.
pub async fn register(
    client: &Client,
    add_on: AddOn,
    installed: &InstalledController,
    stack: &Stack,
    endpoint: &WebhookEndpoint,
) -> Result<LaunchConfig, Error> {
    let controller = add_on.controller();
    let host = match endpoint {
        WebhookEndpoint::Loopback(_) => "127.0.0.1".into(),
        WebhookEndpoint::Service(name) => format!("{name}.{NAMESPACE}.svc"),
    };
    let identity = rcgen::generate_simple_self_signed([host]).trying_to("make a certificate")?;
    let client_config = |path: &str| {
        let bundle = ByteString(identity.cert.pem().into());
        match endpoint {
            WebhookEndpoint::Loopback(port) => {
                json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": bundle})
            }
            WebhookEndpoint::Service(name) => {
                let service = json!({"name": name, "namespace": NAMESPACE, "path": path});
                json!({"service": service, "caBundle": bundle})
            }
        }
    };

    let mut definitions = crds::read(&installed.crds())?;
    for crd in definitions
        .iter_mut()
        .filter(|crd| controller.has_conversion_webhook && crd.spec.versions.len() > 1)
    {
        let webhook =
            json!({"clientConfig": client_config("/convert"), "conversionReviewVersions": ["v1"]});
        crd.spec.conversion =
            Deserialize::deserialize(json!({"strategy": "Webhook", "webhook": webhook}))
                .trying_to("describe a webhook")?;
    }
    crds::establish(client, &definitions).await?;

    let what = format!("set up the webhooks of {add_on}");
    let mut configs = read_webhooks(&installed.webhooks())?;
    let mut paths = Vec::new();
    for config in &mut configs {
        config["metadata"] = json!({"name": format!("chipless-{add_on}")});
        for webhook in config["webhooks"].as_array_mut().into_iter().flatten() {
            let path = webhook["clientConfig"]["service"]["path"]
                .as_str()
                .ok_or("one of them has no path")
                .trying_to(&what)?
                .to_owned();
            webhook["clientConfig"] = client_config(&path);
            webhook["namespaceSelector"] = system_namespaces_left_out();
            paths.push(path);
        }
    }
    try_join_all(configs.iter().map(|config| create_webhooks(client, config)))
        .await
        .trying_to(what)?;

    let mut flags: Vec<String> = controller.flags.iter().map(|&flag| flag.into()).collect();
    let mut files =
        vec![("tls.crt", identity.cert.pem()), ("tls.key", identity.signing_key.serialize_pem())];
    if let Some(config) = controller.config {
        flags.push(format!("--config={CERTIFICATE_FOLDER}/config.json"));
        files.push(("config.json", config(stack).to_string()));
    }
    Ok(LaunchConfig { flags, files, paths })
}

fn read_webhooks(file: &Path) -> Result<Vec<Value>, Error> {
    if !file.exists() {
        return Ok(Vec::new());
    }
    let what = format!("read {}", file.display());
    serde_saphyr::from_multiple(&fs::read_to_string(file).trying_to(&what)?).trying_to(what)
}

async fn create_webhooks(client: &Client, config: &Value) -> anyhow::Result<()> {
    let params = PostParams::default();
    if config["kind"] == "MutatingWebhookConfiguration" {
        Api::all(client.clone())
            .create(&params, &MutatingWebhookConfiguration::deserialize(config)?)
            .await?;
    } else {
        Api::all(client.clone())
            .create(&params, &ValidatingWebhookConfiguration::deserialize(config)?)
            .await?;
    }
    Ok(())
}
