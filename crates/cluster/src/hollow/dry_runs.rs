//! [`DryRuns`] asks a real API server, with its CRDs and webhooks, whether it would take objects.

use chipless_core::{
    driver::{Attempt, Error},
    fleet::Fleet,
    manifest::Kind,
    stack::{AddOn, KUBERAY, PinnedController, Stack},
};
use kube::{
    Api,
    api::{Patch, PatchParams},
    runtime::wait::{await_condition, conditions::is_crd_established},
};
use serde_json::{Value, json};

use super::{
    check_supported,
    control_plane::{ControlPlane, Needs},
    supervisor::Purpose,
};
use crate::{
    kubernetes::{block_on_with_timeout, writes},
    toolchain::Toolchain,
};

const NAMESPACE: &str = "default";
/// Admission would miss the objects that these fields of a pod name, before it validated the rest.
const REFERENCES: [&str; 6] = [
    "serviceAccountName",
    "serviceAccount",
    "priorityClassName",
    "priority",
    "runtimeClassName",
    "overhead",
];

pub struct DryRuns(ControlPlane);

impl DryRuns {
    /// Starts a control plane with the controllers of the objects' kinds. It also creates the
    /// objects that others are validated against, which are CRDs and Trainer's runtimes.
    pub fn start(toolchain: &Toolchain, objects: &[Value]) -> Result<Self, Error> {
        check_supported(&Fleet::default())?;
        let groups: Vec<_> =
            objects.iter().map(|object| kind_of(object).group().to_owned()).collect();
        let omits_kuberay = !groups.iter().any(|group| KUBERAY.serves(group));
        let mut stack = Stack { omits_kuberay, ..Stack::default() };
        stack.add(groups.iter().filter_map(|group| AddOn::serving(group)));
        let plane =
            ControlPlane::start(toolchain, &stack, Purpose::Kept, Needs::EVERYTHING, |_| Ok(()))?;
        let server = Self(plane);
        for object in objects {
            let defines = object["spec"]["group"]
                .as_str()
                .filter(|_| object["kind"] == "CustomResourceDefinition");
            if let Some(group) = defines {
                if groups.iter().any(|it| it == group)
                    && !PinnedController::all().any(|it| it.serves(group))
                {
                    server.define(object)?;
                }
            } else if kind_of(object).name.ends_with("TrainingRuntime") {
                // Its own dry run reports a refusal.
                _ = server.apply(object, false);
            }
        }
        Ok(server)
    }

    /// Fails with [`Error::Refused`] if the server refuses the object, and with
    /// [`Error::Unsupported`] if it has no API for its kind.
    pub fn try_to_create(&self, object: &Value) -> Result<(), Error> {
        self.apply(object, true)
    }

    fn define(&self, crd: &Value) -> Result<(), Error> {
        if self.apply(crd, false).is_err() {
            return Ok(());
        }
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let crds = Api::all(self.0.api.client.clone());
        block_on_with_timeout("see a CRD served", async {
            await_condition(crds, name, is_crd_established()).await.map(drop).trying_to("watch it")
        })
    }

    fn apply(&self, object: &Value, is_a_dry_run: bool) -> Result<(), Error> {
        let mut object = object.clone();
        writes::strip_server_fields(&mut object);
        if object["kind"] == "CustomResourceDefinition" {
            // The webhook that converts between versions does not run here.
            json_patch::merge(&mut object, &json!({"spec": {"conversion": null}}));
        }
        if let Some(spec) = object
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .filter(|it| it.contains_key("containers"))
        {
            spec.retain(|field, _| !REFERENCES.contains(&field.as_str()));
        }
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let params = PatchParams {
            dry_run: is_a_dry_run,
            ..PatchParams::apply("chipless").force().validation_strict()
        };
        block_on_with_timeout("ask the API server", async {
            let (api, _) =
                writes::api_for(&self.0.api.client, NAMESPACE, &kind_of(&object)).await?;
            match api.patch(name, &params, &Patch::Apply(&object)).await {
                Ok(_) => Ok(()),
                Err(kube::Error::Api(status)) if writes::is_a_refusal(&status) => {
                    Err(Error::Refused(status.message))
                }
                Err(error) => Err(error).trying_to(format!("ask about {name}")),
            }
        })
    }
}

fn kind_of(object: &Value) -> Kind {
    let [api_version, name] =
        ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap_or_default().into());
    Kind { api_version, name }
}
