//! Each scenario runs in a namespace of its own, which is deleted afterwards.

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
};
use chipless_incluster::ADMISSION_LABEL;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams},
    runtime::wait::{await_condition, conditions::is_deleted},
};
use serde::Deserialize;
use serde_json::json;

use super::{API_TIMEOUT, Containers, eventually};
use crate::runtime;

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "chipless");

/// Dropping this deletes the namespace, and waits until its pods have given back their devices.
pub struct ScenarioNamespace {
    pub name: String,
    containers: Containers,
    uid: String,
    client: Client,
}

impl ScenarioNamespace {
    pub fn create(client: &Client, scenario: &str, containers: Containers) -> Result<Self, Error> {
        if containers == Containers::Real {
            runtime::block_on(wait_for_old_namespaces(client))?;
        }
        let stem: String = scenario
            .to_lowercase()
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(30)
            .collect();
        let labels = [ADMISSION_LABEL, MANAGED_BY].map(|(key, value)| (key.into(), value.into()));
        let metadata = ObjectMeta {
            generate_name: Some(format!("chipless-{stem}-")),
            labels: Some(labels.into()),
            ..ObjectMeta::default()
        };
        let what = "create a namespace";
        let create = async {
            let namespace = core::Namespace { metadata, ..core::Namespace::default() };
            Api::all(client.clone())
                .create(&PostParams::default(), &namespace)
                .await
                .trying_to(what)
        };
        // An interruption here could leave behind a namespace whose name nobody knows.
        let created =
            runtime::block_on_uninterruptibly(runtime::within(API_TIMEOUT, what, create))?;
        let namespace = Self {
            name: created.name_any(),
            containers,
            uid: created.uid().ok_or("it has no UID").trying_to(what)?,
            client: client.clone(),
        };
        runtime::block_on(wait_for_admission(client, &namespace.name))?;
        tracing::info!("playing {scenario} in the namespace {}", namespace.name);
        Ok(namespace)
    }

    async fn delete(&self) -> Result<(), Error> {
        let namespaces = Api::<core::Namespace>::all(self.client.clone());
        namespaces.delete(&self.name, &DeleteParams::default()).await.trying_to("delete it")?;
        // With no grace period, a pod with containers would be gone before its devices were free.
        let grace_seconds = if self.containers == Containers::Real { 1 } else { 0 };
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), &self.name);
        pods.delete_collection(
            &DeleteParams::default().grace_period(grace_seconds),
            &ListParams::default(),
        )
        .await
        .trying_to("delete its pods")?;
        if self.containers == Containers::None {
            return Ok(());
        }
        await_condition(namespaces, &self.name, is_deleted(&self.uid))
            .await
            .map(drop)
            .trying_to("see it go")
    }
}

impl Drop for ScenarioNamespace {
    fn drop(&mut self) {
        let delete = runtime::within(API_TIMEOUT, "see it go", self.delete());
        if let Err(error) = runtime::block_on_uninterruptibly(delete) {
            tracing::warn!("the namespace {} may be left over: {error}", self.name);
        }
    }
}

/// Waits for earlier scenarios' namespaces to go, because their pods still hold devices.
async fn wait_for_old_namespaces(client: &Client) -> Result<(), Error> {
    let ours = ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    eventually("start on a clean cluster", async || {
        let namespaces = Api::<core::Namespace>::all(client.clone())
            .list(&ours)
            .await
            .trying_to("list the namespaces")?;
        match namespaces.iter().find(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
            Some(left) => Err(Error::Environment(format!(
                "the namespace {} is still terminating",
                left.name_any()
            ))),
            None => Ok(()),
        }
    })
    .await
}

/// Waits until a trial pod passes through chipless's webhook.
pub async fn wait_for_admission(client: &Client, namespace: &str) -> Result<(), Error> {
    let container = json!({"name": "trial", "image": "trial"});
    let trial =
        json!({"metadata": {"generateName": "trial-"}, "spec": {"containers": [container]}});
    let trial = core::Pod::deserialize(trial).trying_to("describe a pod")?;
    let pods = Api::namespaced(client.clone(), namespace);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    eventually("get a pod admitted", async || {
        let admitted = pods.create(&dry_run, &trial).await.trying_to("create it")?;
        let mut tolerations = admitted.spec.into_iter().flat_map(|spec| spec.tolerations).flatten();
        // The webhook lets every pod run on hollow nodes.
        if tolerations.any(|toleration| toleration.key.as_deref() == Some(keys::HOLLOW)) {
            return Ok(());
        }
        Err(Error::Environment("chipless's webhook is not called".into()))
    })
    .await
}
