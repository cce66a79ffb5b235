//! Runs the add-ons on a kind cluster, from the same builds as hollow does.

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
    addons::{Endpoint, Launch},
    kubernetes::wait_for_path,
};

impl Installer<'_> {
    pub(super) async fn add(
        &self,
        client: &Client,
        add_on: AddOn,
        stack: &Stack,
    ) -> Result<(), Error> {
        let (name, installed) = (format!("chipless-{add_on}"), addons::installed(add_on)?);
        let image = image::of_program(self.engine, &name, &installed.program()).await?;
        self.load_if_local(&image).await?;
        let Launch { flags, files, paths } =
            addons::register(client, add_on, &installed, stack, &Endpoint::Service(name.clone()))
                .await?;

        let (metadata, labels) = (
            json!({"name": name, "namespace": NAMESPACE}),
            json!({"app.kubernetes.io/name": name}),
        );
        let pod = json!({
            "serviceAccountName": name,
            "nodeSelector": {keys::HOST: keys::SYSTEM},
            "volumes": [{"name": "files", "secret": {"secretName": name}}],
            "containers": [{
                "name": "controller",
                "image": image,
                "args": flags,
                "env": addons::ENV.map(|(name, value)| json!({"name": name, "value": value})),
                "volumeMounts": addons::FOLDERS.map(|folder| json!({"name": "files", "mountPath": folder})),
            }],
        });
        let objects = json!([
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": name},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
            },
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": BTreeMap::from_iter(files)},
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
                "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
            },
        ]);
        self.apply(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .await?;
        self.wait_for(NAMESPACE, &format!("deployment/{name}")).await?;
        for path in paths {
            let url =
                format!("/api/v1/namespaces/{NAMESPACE}/services/https:{name}:443/proxy{path}");
            wait_for_path(client, &url).await?;
        }
        Ok(())
    }
}
