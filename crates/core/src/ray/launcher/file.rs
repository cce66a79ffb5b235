//! Reads the file that `ray up` takes, and fills in Ray's defaults for GCP.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{NodeType, RayCommand, RayStart, unknown_fields};
use crate::{
    input::{Document, InputError},
    units::{Name, counted},
};

const DEFAULT_MAX_WORKERS: u32 = 2;
const DEFAULT_IDLE_MINUTES: f64 = 5.0;
const DEFAULT_HEAD_TYPE: &str = "ray_head_default";
const DEFAULT_HEAD_START: &str =
    "ray start --head --autoscaling-config=~/ray_bootstrap_config.yaml";
const DEFAULT_WORKER_START: &str = "ray start --address=$RAY_HEAD_IP:6379";
/// Ray adds `ray-`, `-worker` and a suffix to this, and Google takes 63 characters in a name.
const LONGEST_CLUSTER_NAME: usize = 39;

pub struct LauncherFile {
    pub document: Document,
    pub name: Name,
    pub max_workers: u32,
    pub head_type: Name,
    pub node_types: Vec<NodeType>,
    /// Each `ray start` in `head_start_ray_commands`. Usually there is one.
    pub head_starts: Vec<RayStart>,
    pub worker_starts: Vec<RayStart>,
}

impl LauncherFile {
    /// Returns the provider that a document names, if it is a launcher file.
    pub fn provider_of(document: &Document) -> Option<&Document> {
        document.get("provider.type").filter(|_| document.get("kind").is_none())
    }

    /// Fails for a misspelt field or a value of the wrong type. [`Self::refusals`] finds the rest.
    pub fn read(document: &Document) -> Result<Self, InputError> {
        for (name, at, meant) in unknown_fields(document) {
            // Any other unknown field may be one of a newer Ray.
            if let Some(meant) = meant {
                return Err(at.error(format!("unknown field `{name}`: did you mean `{meant}`?")));
            }
        }
        let head_type = document.optional("head_node_type")?.unwrap_or(DEFAULT_HEAD_TYPE.into());
        let max_workers = document.optional("max_workers")?.unwrap_or(DEFAULT_MAX_WORKERS);
        let idle_minutes =
            document.optional("idle_timeout_minutes")?.unwrap_or(DEFAULT_IDLE_MINUTES);
        let default_types = document.replaced(&default_node_types());
        let mut node_types = Vec::new();
        for (name, entry) in
            document.get("available_node_types").unwrap_or(&default_types).entries()
        {
            let default_max = if *name == head_type { 0 } else { max_workers };
            node_types.push(NodeType::read(name, entry, default_max, idle_minutes * 60.0)?);
        }
        Ok(Self {
            document: document.clone(),
            name: document.optional("cluster_name")?.unwrap_or("default".into()),
            max_workers,
            head_type,
            node_types,
            head_starts: starts_in(document, "head_start_ray_commands", DEFAULT_HEAD_START)?,
            worker_starts: starts_in(document, "worker_start_ray_commands", DEFAULT_WORKER_START)?,
        })
    }

    pub fn head(&self) -> Option<&NodeType> {
        self.node_types.iter().find(|node_type| node_type.name == self.head_type)
    }

    /// Returns the most workers of a type that both its own limit and the cluster's allow.
    pub fn max_of(&self, node_type: &NodeType) -> u32 {
        node_type.max.min(self.max_workers)
    }

    /// Returns the head's port, if the workers look for it on another.
    pub fn wrong_port(&self) -> Option<u16> {
        let port = self.head_starts.last()?.gcs_port()?;
        (self.worker_starts.last()?.gcs_port()? != port).then_some(port)
    }

    /// Returns each mistake for which Ray or Google would refuse the file.
    pub fn refusals(&self) -> Vec<InputError> {
        let at = |path| self.document.get_or_ancestor(path);
        let mut refusals = Vec::new();
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !self.name.chars().all(is_allowed) || self.name.len() > LONGEST_CLUSTER_NAME {
            refusals.push(
                at("cluster_name").error("Google refuses this in the name of a VM").with_fix(
                    format!(
                        "use lower-case letters, digits and dashes, {LONGEST_CLUSTER_NAME} at most"
                    ),
                ),
            );
        }
        for field in ["region", "availability_zone"] {
            if at("provider").get(field).is_none() {
                let error = at("provider").error(format!("Ray needs the provider's `{field}`"));
                refusals.push(error.with_fix(format!("add `{field}`")));
            }
        }
        if self.head().is_none() {
            let names = self.node_types.iter().map(|node_type| &node_type.name).join(", ");
            let error = at("head_node_type")
                .error(format!("there is no node type `{}` for the head", self.head_type));
            refusals.push(error.with_fix(format!("set head_node_type to one of [{names}]")));
        }
        refusals.extend(self.node_types.iter().flat_map(NodeType::refusals));
        let minimum: u64 = self.node_types.iter().map(|node_type| u64::from(node_type.min)).sum();
        if minimum > self.max_workers.into() {
            let error = at("max_workers").error(format!(
                "the node types need {} at least, and max_workers is {}",
                counted(minimum, "worker"),
                self.max_workers
            ));
            refusals.push(error.with_fix(format!("raise max_workers to {minimum}")));
        }
        refusals
    }
}

fn starts_in(document: &Document, field: &str, default: &str) -> Result<Vec<RayStart>, InputError> {
    let scripts: Vec<String> = document.optional(field)?.unwrap_or(vec![default.into()]);
    let commands = scripts.iter().flat_map(|script| RayCommand::all_in(script));
    let starts = commands.filter_map(|command| match command {
        RayCommand::Start(start) => Some(start),
        RayCommand::Stop => None,
    });
    Ok(starts.collect())
}

fn default_node_types() -> Value {
    let machine = "n1-standard-2";
    json!({
        DEFAULT_HEAD_TYPE: {"resources": {"CPU": 2}, "node_config": {"machineType": machine}},
        "ray_worker_small": {
            "resources": {"CPU": 2},
            "node_config": {"machineType": machine, "scheduling": [{"preemptible": true}]},
        },
    })
}
