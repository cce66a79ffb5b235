//! What the fake hardware lacks, on every backend.

use chipless_core::{
    catalogue::keys,
    input::Document,
    manifest::{Operator, PodRequirements, PodSpec, pod_specs_in},
    units::{Name, Quantity, Resources},
};

use super::Gaps;
use crate::scenario::Scenario;

/// Roughly what pods can use of GKE's default boot disk.
const DEFAULT_DISK: Quantity = Quantity::mebi(40 << 10);
/// The largest disk of GCE and EC2.
pub const LARGEST_DISK: Quantity = Quantity::mebi(64 << 20);

const SHARING_LABELS: [&str; 6] = [
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
    "cloud.google.com/gke-gpu-partition-size",
    "nvidia.com/gpu.sharing-strategy",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
];
/// How the names of such resources begin, for NVIDIA's plugin and for HAMi.
const PARTS_OF_A_GPU: [&str; 4] =
    ["nvidia.com/gpu.", "nvidia.com/mig-", "nvidia.com/gpumem", "nvidia.com/gpucores"];
/// Those of the KAI and Run:ai schedulers.
const SHARING_ANNOTATIONS: [&str; 2] = ["gpu-fraction", "gpu-memory"];

pub(super) fn find(scenario: &Scenario, gaps: &mut Gaps) {
    for pool in scenario.fleet.pools.iter().filter(|_| !scenario.has_derived_fleet) {
        if let Some((label, _)) =
            pool.spec.labels.iter().find(|(key, value)| says_shared(key, value))
        {
            gaps.add_unplaced(format!(
                "GPUs that are shared, by the label {label} of pool {}",
                pool.spec.name
            ));
        }
    }
    let (offers_dra, has_checks) = (scenario.applies("ResourceSlice"), scenario.has_checks());
    for manifest in scenario.manifests() {
        if let Some(how) = gpu_sharing(&manifest.document) {
            gaps.add(manifest.document.place(), format!("pods that share a GPU, by {how}"));
        }
        for spec in pod_specs_in(&manifest.document) {
            if !offers_dra {
                gaps.field(spec, "resourceClaims");
            }
            // A derived fleet has whatever its pods need, and the built-in invariants hold wherever pods are.
            if has_checks
                && let Ok(requests) = spec.parse::<PodSpec>().map(|spec| spec.requests())
                && let Some((name, amount)) = beyond_a_default_node(&requests)
                && (!scenario.has_derived_fleet || amount > LARGEST_DISK)
            {
                gaps.add(spec.place(), format!("whether a node has {amount} of {name}"));
            }
        }
    }

    // Ray learns a GPU's type from NVML, which the fake devices lack.
    let templates = || scenario.manifests().flat_map(|manifest| manifest.templates());
    for (step, request) in scenario.ray_requests() {
        let types = request.iter().map(|(name, _)| name);
        for name in
            types.filter(|name| name.starts_with("accelerator_type:") && !name.contains(":TPU"))
        {
            if !templates().any(|template| template.ray_resources.contains_key(name)) {
                gaps.add(&step.place, format!("the resource {name}, unless a group declares it"));
            }
        }
    }
}

/// The label, resource or annotation by which an object's pods ask for part of a GPU.
pub fn gpu_sharing(object: &Document) -> Option<String> {
    let specs = pod_specs_in(object);
    let of_pod = |spec: &&Document| {
        let requirements = PodRequirements::of(&spec.parse().ok()?);
        let mut labels = requirements.node_requirements().filter(|wanted| {
            wanted.operator == Operator::In
                && wanted.values.iter().all(|it| says_shared(&wanted.key, it))
        });
        let is_a_part = |name: &&Name| PARTS_OF_A_GPU.iter().any(|start| name.starts_with(start));
        let resource = || requirements.requests.iter().map(|(name, _)| name).find(is_a_part);
        labels.next().map(|wanted| &wanted.key).or_else(resource).map(Name::to_string)
    };
    let annotation =
        || SHARING_ANNOTATIONS.into_iter().find(|key| !specs.is_empty() && object.has_key(key));
    specs.iter().find_map(of_pod).or_else(|| annotation().map(String::from))
}

/// A request for more disk or huge pages than a node has by default. A fleet cannot state either.
pub fn beyond_a_default_node(requests: &Resources) -> Option<(&Name, Quantity)> {
    // EKS sets huge pages aside on the machines that have EFA.
    requests.iter().find(|&(name, amount)| match &**name {
        "ephemeral-storage" => amount > DEFAULT_DISK,
        name => name.starts_with("hugepages-") && !requests.has(keys::EFA),
    })
}

fn says_shared(label: &str, value: &str) -> bool {
    let is_off = ["none", "1", "all-disabled"].contains(&value);
    (SHARING_LABELS.contains(&label) && !is_off)
        || (label == "nvidia.com/gpu.product"
            && (value.ends_with("-SHARED") || value.contains("-MIG-")))
}
