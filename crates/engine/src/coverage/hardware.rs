//! These are the gaps of the fake hardware, which every backend has.

use chipless_core::{
    catalogue::keys,
    input::Document,
    manifest::{Operator, PodRequirements, PodSpec, pod_specs_in},
    units::{Name, Quantity, Resources},
};

use super::Gaps;
use crate::scenario::Scenario;

/// Pods can use roughly this much of GKE's default boot disk.
const DEFAULT_DISK: Quantity = Quantity::mebi(40 << 10);
/// GCE and EC2 offer no larger disk.
pub const LARGEST_DISK: Quantity = Quantity::mebi(64 << 20);

const SHARING_LABELS: [&str; 6] = [
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
    "cloud.google.com/gke-gpu-partition-size",
    "nvidia.com/gpu.sharing-strategy",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
];
/// NVIDIA's device plugin and HAMi offer parts of a GPU under names that begin with these.
const GPU_SHARE_PREFIXES: [&str; 4] =
    ["nvidia.com/gpu.", "nvidia.com/mig-", "nvidia.com/gpumem", "nvidia.com/gpucores"];
/// The KAI and Run:ai schedulers share a GPU among pods with these annotations.
const SHARING_ANNOTATIONS: [&str; 2] = ["gpu-fraction", "gpu-memory"];

pub(super) fn find(scenario: &Scenario, gaps: &mut Gaps) {
    if !scenario.has_derived_fleet {
        in_pools(scenario, gaps);
    }
    in_pods(scenario, gaps);
}

fn in_pools(scenario: &Scenario, gaps: &mut Gaps) {
    for pool in &scenario.fleet.pools {
        let name = &pool.spec.name;
        let mut labels = pool.spec.labels.iter();
        if let Some((label, _)) = labels.find(|(key, value)| label_means_shared_gpu(key, value)) {
            gaps.add_unplaced(format!("GPUs that are shared, by the label {label} of pool {name}"));
        }
    }
}

fn in_pods(scenario: &Scenario, gaps: &mut Gaps) {
    let offers_dra = scenario.applies("ResourceSlice");
    let has_checks = scenario.has_checks();
    for manifest in scenario.manifests() {
        if let Some(how) = gpu_sharing(&manifest.document) {
            gaps.add(manifest.document.place(), format!("pods that share a GPU, by {how}"));
        }
        for spec in pod_specs_in(&manifest.document) {
            if !offers_dra {
                gaps.add_field_if_set(spec, "resourceClaims");
            }
            // The built-in invariants hold wherever pods are, and a derived fleet has whatever its
            // pods need.
            if has_checks
                && let Ok(requests) = spec.parse::<PodSpec>().map(|spec| spec.requests())
                && let Some((name, amount)) = beyond_a_default_node(&requests)
                && (!scenario.has_derived_fleet || amount > LARGEST_DISK)
            {
                gaps.add(spec.place(), format!("whether a node has {amount} of {name}"));
            }
        }
    }
}

/// Returns the label, resource or annotation by which an object's pods ask for part of a GPU.
pub fn gpu_sharing(object: &Document) -> Option<String> {
    let specs = pod_specs_in(object);
    if specs.is_empty() {
        return None;
    }
    let annotation =
        || SHARING_ANNOTATIONS.into_iter().find(|key| object.has_key_at_any_depth(key));
    specs.into_iter().find_map(gpu_sharing_in_pod).or_else(|| annotation().map(String::from))
}

fn gpu_sharing_in_pod(spec: &Document) -> Option<String> {
    let requirements = PodRequirements::of(&spec.parse().ok()?);
    for wanted in requirements.node_requirements() {
        if wanted.operator == Operator::In
            && wanted.values.iter().all(|value| label_means_shared_gpu(&wanted.key, value))
        {
            return Some(wanted.key.to_string());
        }
    }
    for (name, _) in requirements.requests.iter() {
        if GPU_SHARE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            return Some(name.to_string());
        }
    }
    None
}

/// Returns a request for more disk or huge pages than a node has by default. A fleet cannot say
/// how much of either its nodes have.
pub fn beyond_a_default_node(requests: &Resources) -> Option<(&Name, Quantity)> {
    // EKS sets huge pages aside on the machines that have EFA.
    requests.iter().find(|&(name, amount)| match &**name {
        "ephemeral-storage" => amount > DEFAULT_DISK,
        name => name.starts_with("hugepages-") && !requests.has(keys::EFA),
    })
}

fn label_means_shared_gpu(label: &str, value: &str) -> bool {
    let is_off = ["none", "1", "all-disabled"].contains(&value);
    (SHARING_LABELS.contains(&label) && !is_off)
        || (label == "nvidia.com/gpu.product"
            && (value.ends_with("-SHARED") || value.contains("-MIG-")))
}
