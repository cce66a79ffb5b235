//! An [`Installation`] describes how chipless is set up on one cluster, and makes the manifests for
//! it.

use std::{collections::BTreeMap, path::Path};

use chipless_core::{catalogue::stable_hex, fleet::Fleet, input, input::InputError, stack::Stack};
use chipless_fakes::admission::Images;
use serde_json::{Value, json};

use crate::api::SYSTEM_NAMESPACES;

/// Returns a webhook's `namespaceSelector` for all namespaces except the system's.
pub fn system_namespaces_left_out() -> Value {
    let name = "kubernetes.io/metadata.name";
    json!({"matchExpressions": [{"key": name, "operator": "NotIn", "values": SYSTEM_NAMESPACES}]})
}

/// This label opts a namespace in to admission.
pub const ADMISSION_LABEL: (&str, &str) = ("chipless.test/admission", "enabled");

/// chipless's settings for one cluster. They are stored in a ConfigMap there.
#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    pub fleet: Fleet,
    pub stack: Stack,
    pub images: Images,
    /// How chipless made the cluster, for reports. It is absent if someone else made it.
    pub origin: Option<String>,
    /// The KubeRay that chipless installed, for reports. It is absent if chipless installed none.
    pub operator: Option<String>,
}

impl Installation {
    pub const CONFIG_MAP: &str = "chipless";

    pub fn new(fleet: Fleet, stack: Stack, swaps: BTreeMap<String, String>) -> Self {
        let images = Images { ray: format!("rayproject/ray:{}", stack.ray), swaps };
        Self { fleet, stack, images, origin: None, operator: None }
    }

    pub fn from_config_map(data: &BTreeMap<String, String>) -> Result<Self, InputError> {
        let document = |name: &str| {
            let text =
                data.get(name).ok_or_else(|| InputError::new(format!("{name} is missing")))?;
            let documents = input::parse(Path::new(name), text.clone())?;
            input::single_document(Path::new(name), &documents).cloned()
        };
        Ok(Self {
            fleet: Fleet::read(&document("fleet.json")?)?,
            stack: document("stack.json")?.parse()?,
            images: document("images.json")?.parse()?,
            origin: data.get("origin").cloned(),
            operator: data.get("operator").cloned(),
        })
    }

    /// Returns all the objects to apply, as YAML.
    pub fn manifests(&self, plugin_image: &str) -> String {
        let files = [
            ("fleet.json", self.fleet.to_value()),
            ("stack.json", json!(self.stack)),
            ("images.json", json!(self.images)),
        ];
        let mut data: BTreeMap<_, _> =
            files.into_iter().map(|(name, content)| (name, content.to_string())).collect();
        if let Some(origin) = &self.origin {
            data.insert("origin", origin.clone());
        }
        if let Some(operator) = &self.operator {
            data.insert("operator", operator.clone());
        }
        // A JSON string is a YAML string, whatever is in it.
        let data: String =
            data.iter().map(|(name, text)| format!("  {name}: {}\n", json!(text))).collect();

        let workloads =
            [include_str!("../manifests/plugin.yaml"), include_str!("../manifests/webhook.yaml")]
                .join("---\n")
                .replace("SETTINGS_DIGEST", &stable_hex(&data, 16))
                .replace("\"PLUGIN_IMAGE\"", &json!(plugin_image).to_string());
        format!("{}data:\n{data}---\n{workloads}", include_str!("../manifests/settings.yaml"))
    }
}
