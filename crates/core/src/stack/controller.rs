//! A [`Controller`] says how to run one controller: the user's own, or one that chipless pins.

use std::{
    collections::BTreeMap,
    path,
    path::{Component, Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Document, InputError},
    manifest::is_dns_label,
};

/// A controller finds its `files` in this folder, which is also its `TMPDIR`.
pub const CONTROLLER_FOLDER: &str = "/run/chipless";

/// A controller to run in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Controller {
    /// Its name in reports.
    pub name: String,
    /// The program that hollow runs. A name with no slash is looked for on the PATH.
    pub program: Option<PathBuf>,
    /// The image that kind runs. By default, it is made of a statically linked `program`.
    pub image: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The folder in which hollow runs the program. The default is the scenario's folder.
    pub working_dir: Option<PathBuf>,
    /// The content of files that it finds in `/run/chipless`, by name.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// A file or a folder that holds its CustomResourceDefinitions.
    pub crds: Option<PathBuf>,
    /// The names of the CRDs whose versions it converts, at `/convert`.
    #[serde(default)]
    pub converted_crds: Vec<String>,
    /// A file or a folder that holds its webhook configurations.
    pub webhooks: Option<PathBuf>,
    /// The port on which it serves its webhooks.
    #[serde(default = "default_webhook_port")]
    pub webhook_port: u16,
    /// Other ports that pods can reach on kind, through its Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    /// The folder from which it reads `tls.crt` and `tls.key`.
    #[serde(default = "default_cert_dir")]
    pub cert_dir: PathBuf,
}

impl Controller {
    /// Returns a controller whose other settings are the defaults.
    pub fn named(name: &str) -> Self {
        Self::deserialize(serde_json::json!({"name": name})).expect("only the name is required")
    }

    /// Checks an entry of a scenario's `stack.controllers`, and makes its paths absolute.
    pub(super) fn resolve(&mut self, entry: &Document) -> Result<(), InputError> {
        let refuse = |field, why| Err(entry.get_or_ancestor(field).error(why));
        if !is_dns_label(&self.name) || self.name.len() > 50 {
            return refuse("name", "a name is lower-case letters, digits and dashes, 50 at most");
        }
        if self.program.is_none() && self.image.is_none() {
            return refuse("program", "give a `program` for hollow, an `image` for kind, or both");
        }
        if self.files.keys().any(|name| Path::new(name).file_name() != Some(name.as_ref())) {
            return refuse("files", "each key is the name of a file, with no folder");
        }
        let goes_up = self.cert_dir.components().any(|part| part == Component::ParentDir);
        if !self.cert_dir.is_absolute() || goes_up {
            return refuse("certDir", "write an absolute path with no `..`, such as /certs");
        }
        let scenario = path::absolute(entry.place().path()).map_err(|error| entry.error(error))?;
        let folder = scenario.parent().unwrap_or(&scenario);
        // A program need not exist yet, since only some backends run it.
        if let Some(program) = self.program.as_mut().filter(|path| path.components().count() > 1) {
            *program = folder.join(&*program).components().collect();
        }
        self.working_dir.get_or_insert_default();
        for (field, path) in [
            ("workingDir", &mut self.working_dir),
            ("crds", &mut self.crds),
            ("webhooks", &mut self.webhooks),
        ] {
            let Some(path) = path else { continue };
            *path = folder.join(&*path).components().collect();
            if !path.exists() {
                let why = format!("{} does not exist", path.display());
                return Err(entry.get_or_ancestor(field).error(why));
            }
        }
        Ok(())
    }
}

/// This is controller-runtime's default.
fn default_webhook_port() -> u16 {
    9443
}

/// controller-runtime looks here by default, given that `TMPDIR`.
fn default_cert_dir() -> PathBuf {
    Path::new(CONTROLLER_FOLDER).join("k8s-webhook-server/serving-certs")
}
