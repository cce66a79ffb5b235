//! Whether pods that ask for TPUs select a slice that exists, and fill it.

use itertools::Itertools;

use super::{Finding, Review, pods::Pods};
use crate::{
    catalogue::{Generation, Shape, Topology, keys},
    input::{Document, closest},
    manifest::{Needs, SKIP_TPU_CHECK},
    units::counted,
};

pub fn check(
    pods: &Pods<'_>,
    template: &Document,
    needs: &Needs,
    review: &mut Review,
) -> Result<(), Finding> {
    let at = template.near("spec.nodeSelector");
    let labels = [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY];
    let has = |label: &str| needs.requirements().any(|wanted| &*wanted.key == label);
    if let Some(missing) = labels.into_iter().find(|label| !has(label)) {
        let by = match () {
            () if has(keys::COMPUTE_CLASS) => "its compute class",
            () if pods.is_queued => "its queue",
            () if pods.annotation(SKIP_TPU_CHECK) == Some("true") => "something else",
            () => {
                let cause = format!("GKE refuses a TPU pod that does not select {missing}");
                return Err(Finding::error(
                    at,
                    cause,
                    format!("add {missing} to the nodeSelector of {}", pods.name),
                ));
            }
        };
        review.unchecked(format!("{by} chooses the slice of {}", pods.name));
        return Ok(());
    }
    let [Some(accelerator), Some(topology)] = labels.map(|label| needs.wanted(label)) else {
        review.unchecked(format!("the pods of {} select no one slice", pods.name));
        return Ok(());
    };
    let shapes = shapes_named(accelerator, topology)
        .map_err(|(label, cause, fix)| Finding::error(at.entry(label), cause, fix))?;
    let chips = needs.chips().unwrap_or_default();
    let Some(shape) = shapes.iter().find(|shape| shape.host.chips == chips) else {
        let sizes = shapes.iter().map(|shape| shape.host.chips).sorted().dedup().join(" or ");
        let cause = format!(
            "a pod must take a whole host: one of a {topology} slice has {sizes} chips, and this asks for {chips}"
        );
        return Err(Finding::error(
            pods.request_for(keys::TPU),
            cause,
            format!("ask for {sizes} {}", keys::TPU),
        ));
    };
    let hosts = shape.hosts();
    // Any number of a Job's pods can each have a single-host slice.
    match pods.team.filter(|team| hosts > 1 || team.field == "numOfHosts") {
        Some(team) if !team.sizes().contains(&hosts.into()) => Err(Finding::error(
            team.owner.near(team.field),
            format!(
                "a {topology} slice has {}, and {} runs {} together",
                counted(hosts, "host"),
                pods.name,
                counted(team.sizes()[0], "pod")
            ),
            format!(
                "set {} to {hosts}",
                team.field.replace("parallelism", "parallelism and completions")
            ),
        )),
        _ => Ok(()),
    }
}

/// The error has the label at fault, the cause and the fix.
fn shapes_named(
    accelerator: &str,
    topology: &str,
) -> Result<Vec<Shape>, (&'static str, String, String)> {
    let all = || Generation::ALL.into_iter().flat_map(Generation::shapes);
    let labelled = all().filter(|shape| shape.host.label == accelerator).collect_vec();
    if labelled.is_empty() {
        let known = all().map(|shape| shape.host.label).unique().collect_vec();
        // Names of other generations are spelt much alike, and are never what was meant.
        let generation = |label: &str| label.split('-').nth(1).map(str::to_owned);
        let kin = known.iter().copied().filter(|it| generation(it) == generation(accelerator));
        let fix = closest(accelerator, kin)
            .or_else(|| closest(accelerator, known.clone()))
            .map_or(format!("use one of {}", known.join(", ")), |it| format!("write {it}"));
        return Err((keys::TPU_ACCELERATOR, format!("there is no TPU named {accelerator}"), fix));
    }
    let wanted = topology.parse::<Topology>().ok();
    let shapes = labelled
        .iter()
        .filter(|shape| Some(shape.topology) == wanted)
        .map(|&&shape| shape)
        .collect_vec();
    let distance = |other: &Topology| wanted.map_or(0.0, |it| it.distance(*other));
    let nearest = labelled
        .iter()
        .map(|shape| shape.topology)
        .dedup()
        .sorted_by(|a, b| distance(a).total_cmp(&distance(b)));
    match shapes.is_empty() {
        true => Err((
            keys::TPU_TOPOLOGY,
            format!("there is no {accelerator} of topology {topology}"),
            format!("use one that exists, such as {}", nearest.take(3).join(", ")),
        )),
        false => Ok(shapes),
    }
}
