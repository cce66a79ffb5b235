//! What each backend would get wrong, and so must not give a verdict on.

mod cluster;
mod fakes;
mod gap;
mod hardware;
mod placement;
mod sim;
mod sim_fields;

use chipless_core::{driver::BackendName, manifest::Manifest};
use gap::Gaps;
pub use gap::{Gap, Impact};
pub use hardware::{LARGEST_DISK, beyond_a_default_node, gpu_sharing};
use itertools::Itertools;
pub use sim::inert_objects;
pub use sim_fields::unmodelled_field;

use crate::scenario::Scenario;

/// Everything in a scenario that would make a backend's answer a guess.
pub fn gaps(backend: BackendName, scenario: &Scenario) -> Vec<Gap> {
    let mut gaps = Gaps::default();
    let lists: &[fn(&Scenario, &mut Gaps)] = match backend {
        BackendName::Sim => &[sim::find, placement::find, fakes::find],
        BackendName::Hollow => &[cluster::find_on_hollow, fakes::find],
        BackendName::Kind => &[cluster::find_on_kind],
    };
    for find in lists {
        find(scenario, &mut gaps);
    }
    hardware::find(scenario, &mut gaps);
    gaps.into_vec()
}

/// What sim would get wrong about one object, in any scenario.
pub fn gaps_in(manifest: &Manifest) -> Vec<Gap> {
    let mut gaps = Gaps::default();
    sim::in_manifest(manifest, &mut gaps);
    fakes::in_manifest(manifest, &mut gaps);
    gaps.into_vec()
}

/// Where to play a scenario that was skipped.
pub fn advice(scenario: &Scenario, skipped_on: Option<BackendName>) -> String {
    if let Some(kind) = cluster::kind_of_no_known_api(scenario) {
        return format!(
            "No backend has the controller of a {kind}. A cluster of yours that has it can play this, with `--kubeconfig`"
        );
    }
    let able = BackendName::ALL.into_iter().filter(|&backend| gaps(backend, scenario).is_empty());
    let mut able = able.collect_vec();
    if able.iter().any(|backend| scenario.backends.contains(backend)) {
        able.retain(|backend| scenario.backends.contains(backend));
    }
    if able.is_empty() {
        return "No backend can play it yet".into();
    }
    let flags = able.iter().map(|backend| format!("`--backend {backend}`")).join(" or ");
    match skipped_on.is_some_and(|backend| !able.contains(&backend)) {
        true => format!(
            "It can be played with {flags}. To skip it here without failing, give it `backends: [{}]`",
            able.iter().format(", ")
        ),
        false => format!("It can be played with {flags}"),
    }
}
