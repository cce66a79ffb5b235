//! Checks the files of Ray's cluster launcher, which start TPU VMs on GCP without Kubernetes.

use chipless_core::{
    catalogue::{Generation, Shape, Topology},
    input::{Document, InputError, closest},
    units::counted,
};
use itertools::Itertools;

use crate::{Problem, Review};

/// These are the sizes of TPU v2. The catalogue lacks them, because GKE never had v2.
const V2_CORES: [u32; 5] = [8, 32, 128, 256, 512];
/// This is Ray's default for GCP.
const DEFAULT_MAX_WORKERS: u32 = 2;
const CONFIG_TYPES: [(&str, Generation); 4] = [
    ("V4", Generation::V4),
    ("V5P", Generation::V5p),
    ("V5LITE_POD", Generation::V5e),
    ("V6E", Generation::V6e),
];

pub fn is_launcher_file(document: &Document) -> bool {
    document.get("kind").is_none() && document.get("provider.type").is_some()
}

pub fn reason_to_skip(file: &Document) -> Option<String> {
    (file.get_or_ancestor("provider.type").as_str() != Some("gcp"))
        .then(|| "of Ray's cluster launcher, only GCP is checked".into())
}

pub fn check(file: &Document, review: &mut Review) -> Result<(), InputError> {
    let types = file.fields("available_node_types");
    let head = file.get_or_ancestor("head_node_type");
    if head
        .as_str()
        .is_some_and(|head| !types.is_empty() && types.iter().all(|(name, _)| name != head))
    {
        let names = types.iter().map(|(name, _)| name).join(", ");
        review.add_problem(Problem::error(
            head,
            "there is no such node type",
            format!("name one of {names}"),
        ));
    }
    let mut min_total = 0u64;
    for (name, node) in types {
        let min = node.optional::<u32>("min_workers")?.unwrap_or(0);
        min_total += u64::from(min);
        if let Some(max) = node.optional::<u32>("max_workers")?.filter(|&max| max < min) {
            let cause = format!("{name} has a min_workers of {min}, and a max_workers of {max}");
            review.add_problem(Problem::error(
                node.get_or_ancestor("max_workers"),
                cause,
                format!("raise its max_workers to {min}"),
            ));
        }
        match slice(node.get_or_ancestor("node_config")) {
            Ok(None) => {}
            Ok(Some(slice)) if head.as_str() == Some(name) => review.add_problem(Problem::warning(
                head,
                format!("the head is a TPU, {slice}, which older releases of Ray refuse"),
                "give the head a node type with a machineType",
            )),
            Ok(Some(slice)) => {
                review.add_needed_hardware(format!("{name}: each worker is a {slice}"))
            }
            Err(problem) => review.add_problem(problem),
        }
    }
    let max_total = file.optional("max_workers")?.unwrap_or(DEFAULT_MAX_WORKERS);
    if min_total > max_total.into() {
        let cause = format!(
            "the node types need {} at least, and max_workers is {max_total}",
            counted(min_total, "worker")
        );
        review.add_problem(Problem::error(
            file.get_or_ancestor("max_workers"),
            cause,
            format!("raise max_workers to {min_total}"),
        ));
    }
    Ok(())
}

/// Returns the name of the TPU slice that a node type asks for, if it asks for one.
fn slice(config: &Document) -> Result<Option<String>, Problem> {
    match (
        config.get("machineType"),
        config.get("acceleratorType"),
        config.get("acceleratorConfig"),
    ) {
        (Some(_), None, None) => Ok(None),
        (None, None, None) if config.get("sourceInstanceTemplate").is_some() => Ok(None),
        (None, None, None) => Err(Problem::error(
            config,
            "this names no hardware",
            "give a machineType, an acceleratorType or an acceleratorConfig",
        )),
        (None, Some(name), None) => slice_of_type(name).map(Some),
        (None, None, Some(config)) => slice_of_config(config).map(Some),
        _ => Err(Problem::error(
            config,
            "this names its hardware twice",
            "keep one of machineType, acceleratorType and acceleratorConfig",
        )),
    }
}

fn slice_of_type(at: &Document) -> Result<String, Problem> {
    let shapes = Shape::all().filter(|shape| !shape.host.is_legacy());
    let names = shapes.map(|shape| shape.accelerator_type().replace("tpu7x", "v7x"));
    let names = names.chain(V2_CORES.map(|cores| format!("v2-{cores}"))).unique().collect_vec();
    let name = at.as_str().unwrap_or_default();
    match closest(
        &name.replace("tpu7x", "v7x").replace("v5e", "v5litepod"),
        names.iter().map(String::as_str),
    ) {
        Some(found) if found == name => Ok(name.into()),
        nearest => Err(Problem::error(
            at,
            "Ray knows no such acceleratorType",
            format!("use one that exists, such as {}", nearest.unwrap_or("v4-8")),
        )),
    }
}

fn slice_of_config(config: &Document) -> Result<String, Problem> {
    let Some((_, generation)) = CONFIG_TYPES
        .into_iter()
        .find(|(name, _)| config.get_or_ancestor("type").as_str() == Some(name))
    else {
        let fix = format!(
            "give a type of {}. For v2 and v3, use acceleratorType",
            CONFIG_TYPES.map(|(name, _)| name).join(", ")
        );
        return Err(Problem::error(
            config.get_or_ancestor("type"),
            "Ray refuses this acceleratorConfig",
            fix,
        ));
    };
    let refuse = |cause: String| {
        Problem::error(
            config.get_or_ancestor("topology"),
            cause,
            format!("give a topology that `chipless hardware {generation}` lists"),
        )
    };
    let topology: Topology = config
        .get_or_ancestor("topology")
        .as_str()
        .unwrap_or_default()
        .parse()
        .map_err(|why| refuse(format!("{why}")))?;
    let shape = match generation.shapes().iter().find(|shape| shape.topology == topology) {
        Some(shape) => *shape,
        None => Shape::find(generation, topology, None).map_err(|why| refuse(why.to_string()))?,
    };
    Ok(format!("{generation} {}", shape.topology))
}
