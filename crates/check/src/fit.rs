//! Checks that one pod of a template fits on some machine of the given fleet, or else of the
//! catalogue.

use chipless_core::{
    catalogue::keys,
    fleet,
    fleet::{DeriveError, Fleet},
    input::{Document, InputError},
    manifest::{FoundTemplate, PodSet, PodTemplate, SKIP_TPU_CHECK, counts_for_placement},
    units::{Quantity, Resources},
};
use chipless_engine::coverage;
use itertools::Itertools;
use serde_json::json;

use crate::{Problem, Review, given_fleet, slices, unknown_hardware};

/// No machine of any cloud has more than this, including those that the catalogue lacks.
const LARGEST_MACHINE: [(&str, Quantity); 3] = [
    (keys::CPU, Quantity::whole(1920)),
    (keys::MEMORY, Quantity::mebi(32 << 20)),
    ("ephemeral-storage", coverage::LARGEST_DISK),
];

/// Checks one pod template of `object`, and returns it in a form that sim can play: with what the
/// cluster would add, and without hardware that the catalogue lacks.
pub fn check(
    pods: &FoundTemplate<'_>,
    object: &Document,
    fleet: Option<&Fleet>,
    review: &mut Review,
) -> Result<Document, InputError> {
    assume_referenced_objects_exist(pods, review);
    let mut template = pods.template.clone();
    if let Some(topology) = pods.annotation(keys::TPU_SLICE_TOPOLOGY) {
        review.add_assumption(format!(
            "the slice of {} is formed as its annotation says, {topology}",
            pods.name
        ));
        template =
            template.merged(&json!({"spec": {"nodeSelector": {keys::TPU_TOPOLOGY: topology}}}));
    }
    let PodTemplate { requirements, requests, .. } = PodTemplate::read(&template)?;
    let typo = requirements
        .node_requirements()
        .find_map(|wanted| Some((&wanted.key, keys::misspelt_as(&wanted.key)?)));
    if let Some((typo, meant)) = typo {
        review.add_problem(Problem::error(
            template.get_or_ancestor("spec.nodeSelector"),
            format!("no node has the label {typo}"),
            format!("write {meant}"),
        ));
    } else if requirements.wants_tpus()
        && let Err(problem) = slices::check(pods, object, &template, &requirements, review)
    {
        review.add_problem(problem);
    }
    if let Some(how) = coverage::gpu_sharing(&template) {
        review.mark_unchecked(format!("the pods of {} share GPUs, by {how}", pods.name));
    }
    if !template.list("spec.resourceClaims").is_empty() {
        review.mark_unchecked(format!("the DRA claims of {} are not read", pods.name));
    }
    check_amounts(pods, &requests, fleet, review);

    if !review.has_errors() {
        match fleet {
            Some(fleet) => given_fleet::check_one_pod(pods, &requirements, fleet, review),
            None => {
                template = unknown_hardware::set_aside(pods, &template, &requirements, review);
                check_size(pods, &template, review)?;
            }
        }
    }
    Ok(template.merged(&json!({"metadata": {"annotations": {SKIP_TPU_CHECK: "true"}}})))
}

/// Says what hardware one pod needs. This is for workloads that get no dry run.
pub fn add_needed_hardware(pods: &FoundTemplate<'_>, review: &mut Review) {
    let Ok(pod) = one_pod(pods, pods.template) else { return };
    let Ok(fleet) = fleet::derive_for(pod) else { return };
    for pool in &fleet.pools {
        review.add_needed_hardware(format!("{}: {}", pods.name, pool.hardware));
    }
}

fn check_amounts(
    pods: &FoundTemplate<'_>,
    requests: &Resources,
    fleet: Option<&Fleet>,
    review: &mut Review,
) {
    if let Some((name, _)) =
        LARGEST_MACHINE.into_iter().find(|&(name, most)| requests.get(name) > most)
    {
        let cause = format!("no machine has {} {name}", requests.get(name));
        return review.add_problem(Problem::error(pods.request_for(name), cause, "ask for less"));
    }
    let large = coverage::beyond_a_default_node(requests);
    for (name, amount) in requests.iter().filter(|(name, _)| !counts_for_placement(name)) {
        let assumption = format!("the nodes of {} have {amount} of {name}", pods.name);
        match large {
            None => review.add_minor_assumption(assumption),
            Some(_) if fleet.is_some() => review.mark_unchecked_if_accelerated(format!(
                "the fleet does not say whether {assumption}"
            )),
            Some(_) => review.add_assumption(assumption),
        }
    }
}

fn check_size(
    pods: &FoundTemplate<'_>,
    template: &Document,
    review: &mut Review,
) -> Result<(), InputError> {
    let pod = one_pod(pods, template)?;
    if let Err(DeriveError { error, short_of }) = fleet::derive_for(pod) {
        let at = short_of.map_or(pods.template, |resource| pods.request_for(&resource));
        let fix = "ask for less, or select a larger machine: `chipless hardware` lists them";
        review.add_problem(Problem::error(at, error.message(), fix));
    }
    Ok(())
}

fn one_pod(pods: &FoundTemplate<'_>, template: &Document) -> Result<PodSet, InputError> {
    Ok(PodSet {
        name: pods.name.as_str().into(),
        template: PodTemplate::read(template)?.into(),
        replicas: 1,
        size: 1,
        size_field: None,
        is_exclusive: false,
        place: template.place().clone(),
    })
}

fn assume_referenced_objects_exist(pods: &FoundTemplate<'_>, review: &mut Review) {
    let spec = pods.template.get_or_ancestor("spec");
    let mut named = Vec::new();
    let mut collect = |what: &str, at: &Document, paths: &[&str]| {
        for name in paths.iter().filter_map(|path| at.get(path)?.as_str()) {
            named.push(format!("{what} {name}"));
        }
    };
    collect("service account", spec, &["serviceAccountName"]);
    collect("runtime class", spec, &["runtimeClassName"]);
    for secret in spec.list("imagePullSecrets") {
        collect("Secret", secret, &["name"]);
    }
    let variables = pods
        .containers()
        .flat_map(|container| container.list("env").iter().chain(container.list("envFrom")));
    for source in spec.list("volumes").iter().chain(variables) {
        collect(
            "Secret",
            source,
            &["secret.secretName", "secretRef.name", "valueFrom.secretKeyRef.name"],
        );
        collect(
            "ConfigMap",
            source,
            &["configMap.name", "configMapRef.name", "valueFrom.configMapKeyRef.name"],
        );
        collect("claim", source, &["persistentVolumeClaim.claimName"]);
        collect("CSI driver", source, &["csi.driver"]);
    }
    if !named.is_empty() {
        review.add_minor_assumption(format!(
            "the cluster has the {}",
            named.iter().unique().format(", the ")
        ));
    }
}
