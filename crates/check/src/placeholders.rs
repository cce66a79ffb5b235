//! `${NAME}`, `$NAME` and `{{NAME}}`, in files that have not been through their template yet.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::keys,
    input::{Document, InputError, placeholders},
    ray::RayVersion,
};
use itertools::Itertools;

/// All that is under these bears on placement.
const DECISIVE: &str = "nodeSelector nodeAffinity tolerations limits requests replicas minReplicas maxReplicas \
    numOfHosts parallelism completions size num-cpus num-gpus kind apiVersion enableInTreeAutoscaling \
    min_workers max_workers acceleratorType acceleratorConfig";

/// Those that have no value become `$NAME`, which is plain text anywhere in YAML.
pub fn fill(text: &str, values: &BTreeMap<String, String>) -> String {
    placeholders::fill(text, |name| {
        Some(values.get(name).cloned().unwrap_or_else(|| format!("${name}")))
    })
}

/// The document with something harmless for each one that is left, unless any of them matters.
pub fn blank_out(document: &Document) -> Result<Document, InputError> {
    let mut decisive = Vec::new();
    let blanked = visit(document, "", false, &mut decisive);
    let names = decisive.iter().map(|(name, _)| name).unique().collect_vec();
    match decisive.first() {
        None => Ok(blanked.unwrap_or_else(|| document.clone())),
        Some((_, first)) => Err(first.error(format!(
            "placement depends on {}: give {}",
            names.iter().format(", "),
            names.iter().map(|name| format!("--set {name}=VALUE")).format(" ")
        ))),
    }
}

fn visit(
    node: &Document,
    key: &str,
    is_decisive: bool,
    found: &mut Vec<(String, Document)>,
) -> Option<Document> {
    let is_decisive = is_decisive
        || key == keys::TPU_SLICE_TOPOLOGY
        || DECISIVE.split_whitespace().contains(&key);
    let names = || {
        [key, node.as_str().unwrap_or_default()]
            .into_iter()
            .flat_map(placeholders::find)
            .map(|(_, name)| name)
    };
    let is_a_name = ["name", "generateName", "groupName", "image"].contains(&key);
    if is_decisive {
        found.extend(names().map(|name| (name.to_owned(), node.clone())));
    }
    match node.as_str() {
        // A template's expression says too little to keep.
        Some(text) if text.contains("{{") && !is_decisive => {
            is_a_name.then(|| node.replaced(&format!("templated-{}", node.place().line()).into()))
        }
        _ if names().next().is_none() => {
            Some(node.map(|key, child| visit(child, key, is_decisive, found)))
        }
        Some(text) if is_a_name => Some(
            node.replaced(&text.replace('$', "").replace(['_', '.'], "-").to_lowercase().into()),
        ),
        Some(_) if key == "rayVersion" => {
            Some(node.replaced(&RayVersion::default().as_str().into()))
        }
        _ => None,
    }
}
