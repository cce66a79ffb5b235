//! Checks that pods which ask for TPUs select a slice that exists, and fill it.

use chipless_core::{
    catalogue::{NoSuchSlice, Shape, SliceSelection, keys},
    input::{Document, closest},
    manifest::{
        FoundTemplate, PodRequirements, SKIP_TPU_CHECK, is_queued, workload_kinds::GangRule,
    },
    units::counted,
};
use itertools::Itertools;

use crate::{Code, Problem, Review};

/// GKE has these accelerators, and does not say which slices they come in.
pub const UNPUBLISHED_TPUS: [&str; 2] = ["tpu7", "tpu-v4-lite-device"];

pub fn check(
    pods: &FoundTemplate<'_>,
    object: &Document,
    template: &Document,
    requirements: &PodRequirements,
    review: &mut Review,
) -> Result<(), Problem> {
    let at = template.get_or_ancestor("spec.nodeSelector");
    let labels = [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY];
    let has = |label: &str| requirements.node_requirements().any(|wanted| &*wanted.key == label);
    if let Some(missing) = labels.into_iter().find(|label| !has(label)) {
        let chooser = if has(keys::COMPUTE_CLASS) {
            "its compute class"
        } else if is_queued(object) || is_queued(pods.template) {
            "its queue"
        } else if pods.annotation(SKIP_TPU_CHECK) == Some("true") {
            "something else"
        } else {
            let cause = format!("GKE refuses a TPU pod that does not select {missing}");
            let fix = format!("add {missing} to the nodeSelector of {}", pods.name);
            return Err(Problem::error(Code::TpuShape, at, cause, fix));
        };
        review.mark_unchecked(
            Code::NotModelled,
            format!("{chooser} chooses the slice of {}", pods.name),
        );
        return Ok(());
    }
    let [Some(accelerator), Some(topology)] =
        labels.map(|label| requirements.required_label_value(label))
    else {
        review.mark_unchecked(
            Code::NotModelled,
            format!("the pods of {} select no one slice", pods.name),
        );
        return Ok(());
    };
    if UNPUBLISHED_TPUS.contains(&accelerator) {
        return Ok(());
    }
    let selection = SliceSelection::new(accelerator, topology)
        .map_err(|why| no_such_slice(why, accelerator, topology, at))?;
    let chips = requirements.chips().unwrap_or_default();
    let Some(shape) = selection.for_pod_with(chips) else {
        let sizes = selection.chips_per_host().join(" or ");
        let cause = format!(
            "a pod must take a whole host: one of a {topology} slice has {sizes} chips, \
             and this asks for {chips}"
        );
        return Err(Problem::error(
            Code::TpuShape,
            pods.request_for(keys::TPU),
            cause,
            format!("ask for {sizes} {}", keys::TPU),
        ));
    };
    if requirements.tpu_containers.len() > 1 && !shape.lets_containers_divide_a_host() {
        let cause = format!("containers cannot divide the chips of a {accelerator} host");
        let fix = format!("give all {chips} to one container");
        return Err(Problem::error(Code::TpuShape, pods.request_for(keys::TPU), cause, fix));
    }
    let hosts = shape.hosts();
    let Some(gang) = pods.gang().filter(|gang| !gang.fits_slices_of(hosts.into())) else {
        return Ok(());
    };
    let cause = format!(
        "a {topology} slice has {}, and {} runs {} together",
        counted(hosts, "host"),
        pods.name,
        counted(gang.pods(), "pod")
    );
    let more = if gang.rule == GangRule::Job { " and completions" } else { "" };
    Err(Problem::error(
        Code::TpuShape,
        gang.owner.get_or_ancestor(gang.field),
        cause,
        format!("set {}{more} to {hosts}", gang.field),
    ))
}

fn no_such_slice(
    why: NoSuchSlice,
    accelerator: &str,
    topology: &str,
    selector: &Document,
) -> Problem {
    match why {
        NoSuchSlice::UnknownAccelerator => Problem::error(
            Code::MisspeltName,
            selector.child_or_self(keys::TPU_ACCELERATOR),
            format!("there is no TPU named {accelerator}"),
            suggest_accelerator(accelerator),
        ),
        NoSuchSlice::UnknownTopology { nearest, .. } => Problem::error(
            Code::TpuShape,
            selector.child_or_self(keys::TPU_TOPOLOGY),
            format!("there is no {accelerator} of topology {topology}"),
            format!("use one that exists, such as {}", nearest.iter().join(", ")),
        ),
    }
}

fn suggest_accelerator(written: &str) -> String {
    let known = Shape::all().map(|shape| shape.host.label).unique().collect_vec();
    // The names of other generations are spelt much alike, and are never what was meant.
    let generation = |label: &str| label.split('-').nth(1).map(str::to_owned);
    let same_generation =
        known.iter().copied().filter(|label| generation(label) == generation(written));
    match closest(written, same_generation).or_else(|| closest(written, known.clone())) {
        Some(meant) => format!("write {meant}"),
        None => format!("use one of {}", known.join(", ")),
    }
}
