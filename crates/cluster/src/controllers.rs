//! This module gives a cluster the CRDs and webhooks of a controller, for both hollow and kind.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::{Attempt, Error},
    input::{Document, InputError},
    stack::{CONTROLLER_FOLDER, Controller, NAMESPACE, Stack},
};
use chipless_incluster::system_namespaces_left_out;
use k8s_openapi::{
    ByteString, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    kubernetes::{crds, eventually, writes},
    toolchain::InstalledController,
};

const WEBHOOK_KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

#[derive(Clone, Copy, PartialEq)]
pub enum RunsIn {
    Pod,
    Sandbox,
}

/// Returns the add-ons of a stack, which must be installed, and then the user's own controllers.
pub fn beside_kuberay(stack: &Stack, runs_in: RunsIn) -> Result<Vec<Controller>, Error> {
    let mut controllers = Vec::new();
    for add_on in &stack.add_ons {
        let pinned = add_on.controller();
        let installed = InstalledController::find(pinned, &format!(" --add-on {add_on}"))?;
        let mut controller = Controller {
            program: Some(installed.program()),
            crds: Some(installed.crds()),
            webhooks: pinned.webhooks.map(|_| installed.webhooks()),
            ..pinned.to_controller(stack)
        };
        if let Some(adapt) = pinned.in_pod.filter(|_| runs_in == RunsIn::Pod) {
            adapt(&mut controller);
        }
        controllers.push(controller);
    }
    controllers.extend(stack.controllers.iter().cloned());
    Ok(controllers)
}

/// Names the controllers beside KubeRay, for reports.
pub fn titles(stack: &Stack) -> impl Iterator<Item = String> {
    let add_ons = stack.add_ons.iter().map(|add_on| add_on.controller());
    let own = stack.controllers.iter().map(|own| format!("your controller {}", own.name));
    add_ons.map(|pinned| format!("{} {}", pinned.title, pinned.version)).chain(own)
}

/// Finds the file of a controller's program.
pub fn program_of(Controller { name, program, .. }: &Controller) -> Result<PathBuf, Error> {
    let Some(program) = program else {
        return Err(Error::Unsupported(format!("the controller {name} has no `program`")));
    };
    // Joining an absolute path to a folder gives that path itself.
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut files = env::split_paths(&folders).map(|folder| folder.join(program));
    files.find(|file| file.is_absolute() && file.is_file()).ok_or_else(|| {
        let advice = if program.is_absolute() { "build it first" } else { "it is not on the PATH" };
        Error::Environment(format!("cannot start {} for {name}: {advice}", program.display()))
    })
}

pub fn env_of(controller: &Controller) -> BTreeMap<String, String> {
    let usual = [("TMPDIR", CONTROLLER_FOLDER), ("NAMESPACE", NAMESPACE)];
    let usual = usual.into_iter().map(|(name, value)| (name.into(), value.into()));
    usual.chain(controller.env.clone()).collect()
}

/// How the API server reaches a controller's webhook.
pub enum WebhookEndpoint {
    Loopback(u16),
    Service(String),
}

/// The objects that a controller needs in the cluster, and the files that go with them.
#[derive(Default)]
pub struct Registration {
    pub crds: Vec<CustomResourceDefinition>,
    webhooks: Vec<Value>,
    /// The controller's own files and its certificate, by absolute path.
    pub files: BTreeMap<PathBuf, String>,
    pub certificate: String,
    /// The paths that its webhook must answer at.
    pub paths: Vec<String>,
}

impl Registration {
    pub fn read(controller: &Controller, endpoint: &WebhookEndpoint) -> Result<Self, Error> {
        let identity = rcgen::generate_simple_self_signed([endpoint.host()])
            .trying_to("make a certificate")?;
        let certificate = identity.cert.pem();
        let mut registration = Self { certificate: certificate.clone(), ..Self::default() };
        for (name, content) in &controller.files {
            registration.files.insert(Path::new(CONTROLLER_FOLDER).join(name), content.clone());
        }
        let key = identity.signing_key.serialize_pem();
        registration.files.insert(controller.cert_dir.join("tls.key"), key);
        registration.files.insert(controller.cert_dir.join("tls.crt"), certificate.clone());

        let client_config = |path: &str| endpoint.client_config(path, &certificate);
        if let Some(path) = &controller.crds {
            registration.crds = crds::read(path)?;
        }
        for name in &controller.converted_crds {
            registration.add_conversion(name, client_config("/convert"))?;
        }
        if let Some(path) = &controller.webhooks {
            for document in crds::objects_in(path, &WEBHOOK_KINDS)? {
                registration.add_webhooks(&controller.name, &document, client_config)?;
            }
        }
        Ok(registration)
    }

    pub async fn create(&self, client: &Client) -> Result<(), Error> {
        crds::establish(client, &self.crds).await?;
        for config in &self.webhooks {
            let object = DynamicObject::deserialize(config).trying_to("describe a webhook")?;
            let kind = config["kind"].as_str().unwrap_or_default();
            let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind);
            kube::Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind))
                .create(&PostParams::default(), &object)
                .await
                .map_err(|error| writes::write_error(&object.name_any(), error))?;
        }
        Ok(())
    }

    fn add_conversion(&mut self, name: &str, client_config: Value) -> Result<(), Error> {
        let Some(crd) = self.crds.iter_mut().find(|crd| crd.name_any() == name) else {
            return Err(Error::Refused(format!(
                "`convertedCrds` names {name}, which `crds` lacks"
            )));
        };
        let webhook = json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
        crd.spec.conversion =
            Deserialize::deserialize(json!({"strategy": "Webhook", "webhook": webhook}))
                .trying_to("describe a webhook")?;
        Ok(())
    }

    /// Points a configuration's webhooks at the controller, and keeps them off the system's pods.
    fn add_webhooks(
        &mut self,
        controller: &str,
        document: &Document,
        client_config: impl Fn(&str) -> Value,
    ) -> Result<(), InputError> {
        let mut config = document.value();
        let name = format!("chipless-{}-{}", controller.to_lowercase(), self.webhooks.len());
        config["metadata"] = json!({"name": name});
        for (index, written) in document.list("webhooks").iter().enumerate() {
            let Some(service) = written.get("clientConfig.service") else {
                return Err(written.error("this webhook needs a `clientConfig.service`"));
            };
            let path = service.text("path").unwrap_or("/");
            let webhook = &mut config["webhooks"][index];
            webhook["clientConfig"] = client_config(path);
            if written.get("namespaceSelector").is_none() {
                webhook["namespaceSelector"] = system_namespaces_left_out();
            }
            self.paths.push(path.into());
        }
        self.webhooks.push(config);
        Ok(())
    }
}

impl WebhookEndpoint {
    fn host(&self) -> String {
        match self {
            Self::Loopback(_) => "127.0.0.1".into(),
            Self::Service(name) => format!("{name}.{NAMESPACE}.svc"),
        }
    }

    fn client_config(&self, path: &str, certificate: &str) -> Value {
        let bundle = ByteString(certificate.into());
        match self {
            Self::Loopback(port) => {
                json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": bundle})
            }
            Self::Service(name) => {
                let service = json!({"name": name, "namespace": NAMESPACE, "path": path});
                json!({"service": service, "caBundle": bundle})
            }
        }
    }
}

/// Waits until a webhook is served at `path`. It may well refuse a request that holds no review.
pub async fn wait_for_webhook(client: &Client, path: &str) -> Result<(), Error> {
    eventually(&format!("reach the webhook at {path}"), async || {
        let request = hyper::Request::get(path).body(Vec::new()).trying_to("make a request")?;
        match client.request_text(request).await {
            Err(kube::Error::Api(status)) if ![404, 502, 503].contains(&status.code) => Ok(()),
            answer => answer.map(drop).trying_to("get an answer"),
        }
    })
    .await
}
