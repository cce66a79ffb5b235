//! This module runs add-ons on a kind cluster, from the same builds that the hollow backend uses.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::keys,
    driver::Error,
    stack::{AddOn, NAMESPACE, Stack},
};
use kube::Client;
use serde_json::json;

use super::{image, install::Installer};
use crate::{
    addons,
    addons::{LaunchConfig, WebhookEndpoint},
    kubernetes::wait_for_path,
};

impl Installer<'_> {
    pub(super) async fn install_add_on(
        &self,
        client: &Client,
        add_on: AddOn,
        stack: &Stack,
    ) -> Result<(), Error> {
        let name = format!("chipless-{add_on}");
        let installed = addons::installed(add_on)?;
        let image = image::of_program(self.engine, &name, &installed.program()).await?;
        self.load_if_local(&image).await?;
        let LaunchConfig { flags, files, paths } = addons::register(
            client,
            add_on,
            &installed,
            stack,
            &WebhookEndpoint::Service(name.clone()),
        )
        .await?;

        let metadata = json!({"name": name, "namespace": NAMESPACE});
        let labels = json!({"app.kubernetes.io/name": name});
        let mounts = addons::FOLDERS.map(|folder| json!({"name": "files", "mountPath": folder}));
        let files = BTreeMap::from_iter(files);
        let pod = json!({
            "serviceAccountName": name,
            "nodeSelector": {keys::HOST: keys::SYSTEM},
            "volumes": [{"name": "files", "secret": {"secretName": name}}],
            "containers": [{
                "name": "controller",
                "image": image,
                "args": flags,
                "env": addons::ENV.map(|(name, value)| json!({"name": name, "value": value})),
                "volumeMounts": mounts,
            }],
        });
        let objects = json!([
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": name},
                "roleRef": {
                    "apiGroup": "rbac.authorization.k8s.io",
                    "kind": "ClusterRole",
                    "name": "cluster-admin",
                },
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
            },
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files},
            {
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata,
                "spec": {"selector": labels, "ports": [{"port": 443, "targetPort": 9443}]},
            },
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": metadata,
                "spec": {
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod},
                },
            },
        ]);
        self.apply(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .await?;
        self.wait_for_rollout(NAMESPACE, &format!("deployment/{name}")).await?;
        for path in paths {
            let url =
                format!("/api/v1/namespaces/{NAMESPACE}/services/https:{name}:443/proxy{path}");
            wait_for_path(client, &url).await?;
        }
        Ok(())
    }
}
