//! The controllers that run beside KubeRay: where they come from, and how a cluster gets them.

use std::{fs, path::Path};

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

use super::{
    Attempt, Error,
    kubernetes::crds,
    tools::{GoProgram, Installed},
};
use crate::{
    api::NAMESPACE,
    incluster::system_namespaces_left_out,
    scenario::{AddOn, Stack},
};

/// The folders that hold an add-on's files. Each looks for its certificate in one of its own.
pub const FOLDERS: [&str; 2] =
    ["/etc/k8s-webhook-server/serving-certs", "/etc/kueue/metrics/certs"];
/// controller-runtime looks for certificates under the temporary folder.
pub const ENV: [(&str, &str); 2] = [("TMPDIR", "/etc"), ("NAMESPACE", NAMESPACE)];

pub fn program(add_on: AddOn) -> GoProgram {
    let (crds, webhooks) =
        ("config/components/crd/bases", Some("config/components/webhook/manifests.yaml"));
    match add_on {
        AddOn::JobSet => GoProgram {
            name: "JobSet",
            module: "sigs.k8s.io/jobset",
            version: "v0.11.1",
            package: "",
            crds,
            webhooks,
        },
        AddOn::Kueue => GoProgram {
            name: "Kueue",
            module: "sigs.k8s.io/kueue",
            version: "v0.17.0",
            package: "/cmd/kueue",
            crds,
            webhooks,
        },
        AddOn::Trainer => GoProgram {
            name: "Trainer",
            module: "github.com/kubeflow/trainer/v2",
            version: "v2.2.0",
            package: "/cmd/trainer-controller-manager",
            crds: "manifests/base/crds",
            webhooks: Some("manifests/base/webhook/manifests.yaml"),
        },
        AddOn::Mpi => GoProgram {
            name: "MPI-operator",
            module: "github.com/kubeflow/mpi-operator",
            version: "v0.8.0",
            package: "/cmd/mpi-operator",
            crds: "manifests/base",
            webhooks: None,
        },
    }
}

pub fn installed(add_on: AddOn) -> Result<Installed, Error> {
    program(add_on).installed(&format!(" --add-on {add_on}"))
}

pub fn titles(stack: &Stack) -> impl Iterator<Item = String> {
    stack
        .add_ons
        .iter()
        .map(|&add_on| program(add_on))
        .map(|it| format!("{} {}", it.name, it.version))
}

/// How the API server reaches an add-on's webhook.
pub enum Endpoint {
    Loopback(u16),
    Service(String),
}

/// What an add-on's process needs, once the cluster knows of it.
pub struct Launch {
    pub flags: Vec<String>,
    /// For each of [`FOLDERS`].
    pub files: [(&'static str, String); 3],
    /// The paths that its webhook must answer at.
    pub paths: Vec<String>,
}

/// Gives a cluster an add-on's CRDs and webhooks.
pub async fn register(
    client: &Client,
    add_on: AddOn,
    installed: &Installed,
    stack: &Stack,
    endpoint: &Endpoint,
) -> Result<Launch, Error> {
    let host = match endpoint {
        Endpoint::Loopback(_) => "127.0.0.1".into(),
        Endpoint::Service(name) => format!("{name}.{NAMESPACE}.svc"),
    };
    let identity = rcgen::generate_simple_self_signed([host]).trying_to("make a certificate")?;
    let client_config = |path: &str| {
        let bundle = ByteString(identity.cert.pem().into());
        match endpoint {
            Endpoint::Loopback(port) => {
                json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": bundle})
            }
            Endpoint::Service(name) => {
                json!({"service": {"name": name, "namespace": NAMESPACE, "path": path}, "caBundle": bundle})
            }
        }
    };

    let mut definitions = crds::read(&installed.crds())?;
    for crd in
        definitions.iter_mut().filter(|crd| add_on == AddOn::Kueue && crd.spec.versions.len() > 1)
    {
        let webhook =
            json!({"clientConfig": client_config("/convert"), "conversionReviewVersions": ["v1"]});
        crd.spec.conversion =
            Deserialize::deserialize(json!({"strategy": "Webhook", "webhook": webhook}))
                .trying_to("describe a webhook")?;
    }
    crds::establish(client, &definitions).await?;

    let (mut configs, mut paths) = (read_webhooks(&installed.webhooks())?, Vec::new());
    for config in &mut configs {
        config["metadata"] = json!({"name": format!("chipless-{add_on}")});
        for webhook in config["webhooks"].as_array_mut().into_iter().flatten() {
            let path =
                webhook["clientConfig"]["service"]["path"].as_str().unwrap_or_default().to_owned();
            (webhook["clientConfig"], webhook["namespaceSelector"]) =
                (client_config(&path), system_namespaces_left_out());
            paths.push(path);
        }
    }
    try_join_all(configs.iter().map(|config| create_webhooks(client, config)))
        .await
        .trying_to(format!("set up the webhooks of {add_on}"))?;

    let flags = match add_on {
        AddOn::Mpi => vec![
            "--lock-namespace=kube-system".into(),
            "--kube-api-qps=100".into(),
            "--kube-api-burst=200".into(),
        ],
        _ => vec![format!("--config={}/config.json", FOLDERS[0])],
    };
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let files = [
        ("tls.crt", certificate),
        ("tls.key", key),
        ("config.json", config(add_on, stack).to_string()),
    ];
    Ok(Launch { flags, files, paths })
}

fn config(add_on: AddOn, stack: &Stack) -> Value {
    let mut config = json!({
        "kind": "Configuration",
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": false},
        "webhook": {"port": 9443},
    });
    let frameworks = stack.add_ons.iter().filter_map(|add_on| match add_on {
        AddOn::JobSet => Some("jobset.x-k8s.io/jobset"),
        AddOn::Trainer => Some("trainer.kubeflow.org/trainjob"),
        AddOn::Mpi => Some("kubeflow.org/mpijob"),
        AddOn::Kueue => None,
    });
    let frameworks: Vec<_> =
        ["batch/job", "ray.io/raycluster", "ray.io/rayjob"].into_iter().chain(frameworks).collect();
    let own = match add_on {
        AddOn::JobSet => json!({
            "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
            "internalCertManagement": {"enable": false},
            "webhook": {"certDir": FOLDERS[0]},
        }),
        AddOn::Trainer => {
            json!({"apiVersion": "config.trainer.kubeflow.org/v1alpha1", "certManagement": {"enable": false}})
        }
        AddOn::Kueue => json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "namespace": NAMESPACE,
            "internalCertManagement": {"enable": false},
            "webhook": {"certDir": FOLDERS[0]},
            "integrations": {"frameworks": frameworks},
            // That is an API server of its own.
            "featureGates": {"VisibilityOnDemand": false},
        }),
        AddOn::Mpi => json!({}),
    };
    json_patch::merge(&mut config, &own);
    config
}

fn read_webhooks(file: &Path) -> Result<Vec<Value>, Error> {
    let what = format!("read {}", file.display());
    match file.exists() {
        true => {
            serde_saphyr::from_multiple(&fs::read_to_string(file).trying_to(&what)?).trying_to(what)
        }
        false => Ok(Vec::new()),
    }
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
