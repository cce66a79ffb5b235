//! This module runs add-ons and the user's own controllers on a kind cluster.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::keys,
    driver::Error,
    stack::{CONTROLLER_FOLDER, Controller, NAMESPACE},
};
use kube::Client;
use serde_json::json;

use super::{archives::ImageArchives, install::Installer};
use crate::controllers::{self, Registration, WebhookEndpoint};

impl Installer<'_> {
    /// Adds a controller's own image, or else one of its program, and returns its name.
    pub(super) async fn add_image_of(
        controller: &Controller,
        archives: &mut ImageArchives<'_>,
    ) -> Result<String, Error> {
        if let Some(image) = &controller.image {
            archives.add(image).await?;
            return Ok(image.clone());
        }
        let program = controllers::program_of(controller)?;
        archives.add_program(&object_name(controller), &program).await
    }

    pub(super) async fn install_controller(
        &self,
        client: &Client,
        controller: &Controller,
        image: &str,
    ) -> Result<(), Error> {
        let name = object_name(controller);
        let registration = Registration::read(controller, &WebhookEndpoint::Service(name.clone()))?;
        registration.create(client).await?;

        let metadata = json!({"name": name, "namespace": NAMESPACE});
        let labels = json!({"app.kubernetes.io/name": name});
        // As in a Secret from cert-manager, a controller finds here what its clients must trust.
        let mut files = BTreeMap::from([("ca.crt".to_owned(), &registration.certificate)]);
        let mut mounts = vec![json!({"name": "scratch", "mountPath": CONTROLLER_FOLDER})];
        for (number, (path, content)) in registration.files.iter().enumerate() {
            let key = number.to_string();
            mounts.push(json!({"name": "files", "mountPath": path, "subPath": key}));
            files.insert(key, content);
        }
        let env = controllers::env_of(controller).into_iter();
        let env: Vec<_> = env.map(|(name, value)| json!({"name": name, "value": value})).collect();
        let pod = json!({
            "serviceAccountName": name,
            "nodeSelector": {keys::HOST: keys::SYSTEM},
            "volumes": [
                {"name": "scratch", "emptyDir": {}},
                {"name": "files", "secret": {"secretName": name}},
            ],
            "containers": [{
                "name": "controller",
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "args": controller.args,
                "env": env,
                "volumeMounts": mounts,
            }],
        });
        let mut ports = BTreeMap::from([(443, controller.webhook_port)]);
        for &port in &controller.ports {
            ports.entry(port).or_insert(port);
        }
        let ports = ports.iter().map(|(port, target)| {
            json!({"name": format!("port-{port}"), "port": port, "targetPort": target})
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
                "spec": {"selector": labels, "ports": ports.collect::<Vec<_>>()},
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
        for path in &registration.paths {
            let url =
                format!("/api/v1/namespaces/{NAMESPACE}/services/https:{name}:443/proxy{path}");
            controllers::wait_for_webhook(client, &url).await?;
        }
        Ok(())
    }
}

/// Returns the name of a controller's image, Deployment, Service and Secret.
fn object_name(controller: &Controller) -> String {
    format!("chipless-{}", controller.name.to_lowercase())
}
