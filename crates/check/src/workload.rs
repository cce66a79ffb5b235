//! Runs the checks of one workload's pods, in order.

use std::sync::Arc;

use chipless_core::{
    input::Document,
    manifest::{FoundTemplate, Manifest, PodRequirements, Schema, pod_templates_in},
};
use chipless_engine::{
    coverage,
    coverage::{Gap, Impact},
};
use serde_json::{Value, json};

use crate::{
    Code, Review, accelerators, admission, claims, controllers, dry_run, exclusive, fit,
    given_fleet::GivenFleet, known_defects, kueue, neighbours::Neighbours, numbers, placement,
    quota, rollout,
};

/// The nodes that a workload may use.
pub struct Cluster<'a> {
    /// If this is absent, any machine of the catalogue may be used.
    pub fleet: Option<&'a GivenFleet>,
    /// What the pod of each DaemonSet needs.
    pub daemons: &'a [PodRequirements],
}

/// The pods of one template, of which one is known to fit.
pub struct Pods<'a> {
    pub found: FoundTemplate<'a>,
    /// The template as sim can play it: with what the cluster would add, and without hardware that
    /// the catalogue lacks.
    pub playable: Document,
    pub requirements: Arc<PodRequirements>,
    /// Whether several models of GPU would do.
    pub takes_any_gpu: bool,
}

pub fn check(
    written: &Document,
    neighbours: Neighbours<'_>,
    fleet: Option<&GivenFleet>,
    review: &mut Review,
) {
    let unadmitted = controllers::with_pod_templates(written, neighbours, review);
    review.wants_accelerators |= accelerators::are_wanted_by(&unadmitted);
    let object = admission::apply_limit_ranges(&unadmitted, neighbours, review);
    let object = kueue::admit(&object, neighbours, review);
    let object = admission::apply_runtime_classes(&object, neighbours, review);
    numbers::check(&object, neighbours, fleet, review);

    let is_a_daemon_set = object.text("kind") == Some("DaemonSet");
    let daemons = if is_a_daemon_set { Vec::new() } else { neighbours.daemons() };
    let beside_daemons = fleet.filter(|_| !daemons.is_empty()).map(|fleet| fleet.beside(&daemons));
    let cluster = Cluster { fleet: beside_daemons.as_ref().or(fleet), daemons: &daemons };
    let mut all_pods = Vec::new();
    for found in pod_templates_in(&object) {
        let is_surely_a_pod = found.is_called_a_template() || Schema::bundled().knows(&object);
        let unreadable = format!("the containers of {} are not those of a pod", found.name);
        let template = claims::count_in(&found, neighbours, &cluster, review);
        match fit::check(found, &template, &object, &cluster, review) {
            Ok(pods) => all_pods.push(pods),
            Err(refusal) if is_surely_a_pod => review.add_refusal(&refusal),
            Err(_) => review.mark_unchecked_if_accelerated(Code::NotModelled, unreadable),
        }
    }
    if review.has_errors() {
        return;
    }
    // Refusals are judged on the object as it is written, and not on the playable copy.
    let whole = match Manifest::new(object.clone()) {
        Ok(whole) => whole,
        Err(refusal) => return review.add_refusal(&refusal),
    };
    // KubeRay and Ray read the object, and so see nothing that admission adds to its pods.
    if let Some(for_ray) = whole.ray_cluster.as_ref().and_then(|_| Manifest::new(unadmitted).ok()) {
        if let Some(refusal) = for_ray.autoscaler_refusal() {
            return review.add_refusal(&refusal);
        }
        numbers::check_ray_work(&for_ray, review);
    }
    quota::check(&whole, neighbours, review);
    exclusive::check(&object, &all_pods, &cluster, review);
    if let Some(fleet) = cluster.fleet.filter(|_| !review.is_unchecked()) {
        fleet.check_counts(&whole, &all_pods, review);
    }
    if whole.ray_cluster.is_some() || whole.workload.is_some() {
        check_played_kind(&whole, &all_pods, &cluster, review);
    } else {
        check_other_kind(&whole, &all_pods, &cluster, review);
    }
    if let Some(fleet) = cluster.fleet.filter(|_| !review.has_errors() && !review.is_unchecked()) {
        rollout::check(&whole, &all_pods, fleet, review);
    }
}

/// Checks a kind that sim can play.
fn check_played_kind(
    whole: &Manifest,
    all_pods: &[Pods<'_>],
    cluster: &Cluster<'_>,
    review: &mut Review,
) {
    known_defects::check(whole, review);
    note_gaps(coverage::gaps_in(whole), cluster, review);
    let mut playable = whole.document.clone();
    for pods in all_pods {
        playable = playable.with_part(&pods.found.path, &pods.playable);
    }
    if playable.get_or_ancestor("spec.suspend").is_true() {
        review.add_minor_assumption("it is resumed, or admitted by its queue");
        playable = playable.merged(&json!({"spec": {"suspend": null}}));
    }
    if !review.has_errors() && !review.is_unchecked() {
        dry_run::play(playable, all_pods, cluster, review);
    }
}

/// Checks a kind that sim cannot play.
fn check_other_kind(
    whole: &Manifest,
    all_pods: &[Pods<'_>],
    cluster: &Cluster<'_>,
    review: &mut Review,
) {
    let kind = &whole.kind;
    let mut rest = whole.document.clone();
    for pods in all_pods {
        rest = rest.with_part(&pods.found.path, &rest.replaced(&Value::Null));
        let mut gaps = coverage::gaps_in_template(pods.found.template);
        gaps.retain(|gap| matches!(gap.impact, Impact::Fit | Impact::NodeCount));
        note_gaps(gaps, cluster, review);
    }
    if accelerators::are_wanted_by(&rest) {
        let why = format!(
            "a {kind} asks for accelerators outside its pod templates, and that is not read"
        );
        review.mark_unchecked(Code::NotModelled, why);
    }
    review.add_minor_assumption(format!("a {kind} makes its pods as they are written"));
    if review.has_errors() || review.is_unchecked() {
        return;
    }
    match cluster.fleet {
        None => fit::add_needed_hardware(all_pods, cluster, review),
        Some(_) if kind.is("DaemonSet") => {}
        Some(fleet) if all_pods.iter().all(|pods| pods.found.pods().is_some()) => {
            placement::check(all_pods, fleet, review)
        }
        Some(_) => review.mark_unchecked_if_accelerated(
            Code::NotModelled,
            format!("one pod of each template fits, but those of a {kind} are not counted"),
        ),
    }
}

fn note_gaps(gaps: Vec<Gap>, cluster: &Cluster<'_>, review: &mut Review) {
    for gap in gaps {
        let assumption = format!("it plays the same without {gap}");
        match (gap.impact, cluster.fleet) {
            (Impact::Fit, _) | (Impact::NodeCount, Some(_)) => review
                .mark_unchecked_if_accelerated(
                    Code::NotModelled,
                    format!("sim does not model {gap}"),
                ),
            (Impact::NodeCount | Impact::Behaviour, _) => review.add_assumption(assumption),
            (Impact::Ending, _) => review.add_minor_assumption(assumption),
        }
    }
}
