//! Reads one of a launcher file's `available_node_types`, and finds the hardware that it names.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use serde_json::Value;

use crate::{
    catalogue::{Accelerator, Generation, GpuModel, Hardware, Machine, Provider, Shape, Topology},
    input::{Document, InputError, closest},
    ray::DeclaredResources,
    units::{Labels, Name},
};

const CONFIG_TYPES: [(&str, Generation); 4] = [
    ("V4", Generation::V4),
    ("V5P", Generation::V5p),
    ("V5LITE_POD", Generation::V5e),
    ("V6E", Generation::V6e),
];
const LONGEST_LABEL: usize = 63;

pub struct NodeType {
    pub name: Name,
    pub document: Document,
    pub min: u32,
    pub max: u32,
    pub idle_timeout: Duration,
    /// What the autoscaler is told that each VM or slice has. Each host then advertises all of it.
    pub resources: DeclaredResources,
    pub labels: Labels,
}

impl NodeType {
    pub(super) fn read(
        name: &str,
        document: &Document,
        default_max: u32,
        default_idle_seconds: f64,
    ) -> Result<Self, InputError> {
        let idle_seconds: f64 =
            document.optional("idle_timeout_s")?.unwrap_or(default_idle_seconds);
        Ok(Self {
            name: name.into(),
            document: document.clone(),
            min: document.optional("min_workers")?.unwrap_or(0),
            max: document.optional("max_workers")?.unwrap_or(default_max),
            idle_timeout: Duration::from_secs_f64(idle_seconds.clamp(0.0, u32::MAX.into())),
            resources: document.optional("resources")?.unwrap_or_default(),
            labels: document.optional("labels")?.unwrap_or_default(),
        })
    }

    pub fn config(&self) -> &Document {
        self.document.get_or_ancestor("node_config")
    }

    pub(super) fn refusals(&self) -> Vec<InputError> {
        let Self { name, min, max, document, .. } = self;
        let mut refusals = Vec::from_iter(slice_of(self.config()).err());
        if document.get("resources").is_none() {
            let error = document.error(format!("Ray needs the `resources` of {name}"));
            refusals.push(error.with_fix("list what each of its hosts has, as in {CPU: 2}"));
        }
        if matches!(slice_of(self.config()), Ok(Some(_)))
            && self.config().get("runtimeVersion").is_none()
        {
            let error = self.config().error("Google needs the `runtimeVersion` of a TPU");
            refusals.push(error.with_fix("add one, such as tpu-ubuntu2204-base"));
        }
        let at = self.config().get_or_ancestor("machineType");
        if let Some(name) = last_part(at)
            && let Ok(machine) = Machine::find(name, None, None)
            && (machine.provider != Provider::Gke
                || matches!(machine.accelerator, Some(Accelerator::Tpu(_))))
        {
            let error = at.error(format!("Ray's launcher cannot get a {name} from Compute Engine"));
            refusals.push(
                error.with_fix("name one of its machine types, or give an `acceleratorType`"),
            );
        }
        let is_allowed = |c: char| (c.is_alphanumeric() && !c.is_uppercase()) || "_-".contains(c);
        if !name.chars().all(is_allowed) || name.chars().count() > LONGEST_LABEL {
            let error = document.error(format!("Google refuses `{name}` as the label of a VM"));
            refusals.push(error.with_fix("name the type with lower-case letters, digits, _ and -"));
        }
        // A type that gives no maximum is covered by the rule for the whole cluster.
        if let Some(at) = document.get("max_workers").filter(|_| max < min) {
            let error =
                at.error(format!("{name} has a min_workers of {min}, and a max_workers of {max}"));
            refusals.push(error.with_fix(format!("raise its max_workers to {min}")));
        }
        refusals
    }

    pub fn hardware(&self) -> Result<Hardware, InputError> {
        let config = self.config();
        if let Some(shape) = slice_of(config)? {
            return Ok(shape.into());
        }
        let at = config.get_or_ancestor("machineType");
        let name = last_part(at).ok_or_else(|| at.error("this needs a `machineType`"))?;
        let attached = config.list("guestAccelerators").first();
        let count = attached.map(|gpus| gpus.optional("acceleratorCount")).transpose()?.flatten();
        let wanted = attached.and_then(|gpus| gpus.get("acceleratorType"));
        let is_wanted = |model: &&Arc<GpuModel>| {
            model.gke_label.is_some() && model.gke_label.as_deref() == wanted.and_then(last_part)
        };
        let model = GpuModel::all().iter().find(is_wanted);
        let machine = Machine::find(name, count, model.map(Arc::as_ref));
        let machine = machine.map_err(|error| at.error(error))?;
        if let Some(wanted) = wanted.filter(|_| model.is_none()) {
            return Err(wanted.error(format!("chipless knows no {name} with this GPU")));
        }
        Ok(machine.into())
    }
}

/// Google takes a machine type or a GPU as a name, or as a URL that ends in the name.
fn last_part(field: &Document) -> Option<&str> {
    field.as_str()?.rsplit('/').next()
}

/// Returns whether a `node_config` asks for a preemptible or a spot machine.
pub fn is_preemptible(config: &Value) -> bool {
    let scheduling = scheduling_in(config);
    scheduling["preemptible"] == true
        || scheduling["spot"] == true
        || scheduling["provisioningModel"] == "SPOT"
}

/// Returns whether a `node_config` asks Google to delete the VM when it preempts it.
pub fn is_deleted_if_preempted(config: &Value) -> bool {
    scheduling_in(config)["instanceTerminationAction"] == "DELETE"
}

fn scheduling_in(config: &Value) -> &Value {
    let field = if config["machineType"].is_null() { "schedulingConfig" } else { "scheduling" };
    // Ray's own examples write it as a list of one.
    config[field].get(0).unwrap_or(&config[field])
}

/// Returns the TPU slice that a `node_config` asks for, if it asks for one.
pub fn slice_of(config: &Document) -> Result<Option<Shape>, InputError> {
    match ["machineType", "acceleratorType", "acceleratorConfig"].map(|field| config.get(field)) {
        [Some(_), None, None] => Ok(None),
        [None, None, None] if config.get("sourceInstanceTemplate").is_some() => Ok(None),
        [None, None, None] => Err(config
            .error("this names no hardware")
            .with_fix("give a machineType, an acceleratorType or an acceleratorConfig")),
        [None, Some(name), None] => slice_of_type(name).map(Some),
        [None, None, Some(config)] => slice_of_config(config).map(Some),
        _ => Err(config
            .error("this names its hardware twice")
            .with_fix("keep one of machineType, acceleratorType and acceleratorConfig")),
    }
}

fn slice_of_type(at: &Document) -> Result<Shape, InputError> {
    let name = at.as_str().unwrap_or_default();
    let shapes = Generation::V2.shapes().iter().copied().chain(Shape::all());
    let shapes = shapes.filter(|shape| !shape.host.is_legacy());
    let name_of = |shape: &Shape| crate::ray::raylet::pod_type(*shape);
    on_fewest_hosts(shapes.clone().filter(|shape| name_of(shape) == name)).ok_or_else(|| {
        let names = shapes.map(|shape| name_of(&shape)).unique().collect_vec();
        let meant = name.replace("tpu7x", "v7x").replace("v5e", "v5litepod");
        let nearest = closest(&meant, names.iter().map(String::as_str)).unwrap_or("v4-8");
        at.error("Ray knows no such acceleratorType")
            .with_fix(format!("use one that exists, such as {nearest}"))
    })
}

fn slice_of_config(config: &Document) -> Result<Shape, InputError> {
    let at = config.get_or_ancestor("type");
    let Some((_, generation)) =
        CONFIG_TYPES.into_iter().find(|(name, _)| at.as_str() == Some(name))
    else {
        let types = CONFIG_TYPES.map(|(name, _)| name).join(", ");
        let fix = format!("give a type of {types}. For v2 and v3, use acceleratorType");
        return Err(at.error("Ray refuses this acceleratorConfig").with_fix(fix));
    };
    let at = config.get_or_ancestor("topology");
    let refuse = |cause: String| {
        at.error(cause)
            .with_fix(format!("give a topology that `chipless hardware {generation}` lists"))
    };
    let topology: Topology =
        at.as_str().unwrap_or_default().parse().map_err(|why| refuse(format!("{why}")))?;
    let shapes = generation.shapes().iter().copied();
    match on_fewest_hosts(
        shapes.filter(|shape| shape.topology == topology && !shape.host.is_legacy()),
    ) {
        Some(shape) => Ok(shape),
        None => Shape::find(generation, topology, None).map_err(|why| refuse(why.to_string())),
    }
}

/// Only GKE lets a user choose between one large host and two small ones.
fn on_fewest_hosts(shapes: impl Iterator<Item = Shape>) -> Option<Shape> {
    shapes.min_by_key(|shape| shape.hosts())
}
