//! Whether one pod of a template fits on some machine: of the given fleet, or else of the catalogue.

use itertools::Itertools;
use serde_json::json;

use super::{Finding, Review, Severity, given_fleet, pods::Pods, slices, unknowns};
use crate::{
    catalogue::keys,
    coverage,
    fleet::{self, Fleet},
    input::{Document, InputError},
    manifest::{SKIP_TPU_CHECK, Template, is_metered, workload::PodSet},
    units::{Quantity, Resources},
};

/// The largest machine of any cloud, for pods that the catalogue's are too small for.
const LARGEST: [(&str, Quantity); 3] = [
    (keys::CPU, Quantity::whole(1920)),
    (keys::MEMORY, Quantity::mebi(32 << 20)),
    ("ephemeral-storage", coverage::LARGEST_DISK),
];

/// Returns the template as sim can play it: with what the cluster would add, and less what only it knows.
pub fn check(
    pods: &Pods<'_>,
    fleet: Option<&Fleet>,
    review: &mut Review,
) -> Result<Document, InputError> {
    note_what_lives_elsewhere(pods, review);
    let mut template = pods.template.clone();
    if let Some(topology) = pods.annotation(keys::TPU_SLICE_TOPOLOGY) {
        review.assume(format!(
            "the slice of {} is formed as its annotation says, {topology}",
            pods.name
        ));
        template =
            template.merged(&json!({"spec": {"nodeSelector": {keys::TPU_TOPOLOGY: topology}}}));
    }
    let Template { needs, requests, .. } = Template::read(&template)?;
    let typo = needs
        .requirements()
        .find_map(|wanted| Some((&wanted.key, keys::misspelt_as(&wanted.key)?)));
    if let Some((typo, meant)) = typo {
        review.add(Finding::error(
            template.near("spec.nodeSelector"),
            format!("no node has the label {typo}"),
            format!("write {meant}"),
        ));
    } else if needs.wants_tpus() {
        slices::check(pods, &template, &needs, review)
            .unwrap_or_else(|finding| review.add(finding));
    }
    if let Some(how) = coverage::gpu_sharing(&template) {
        review.unchecked(format!("the pods of {} share GPUs, by {how}", pods.name));
    }
    if !template.list("spec.resourceClaims").is_empty() {
        review.unchecked(format!("the DRA claims of {} are not read", pods.name));
    }
    check_amounts(pods, &requests, fleet.is_some(), review);

    if !review.has(Severity::Error) {
        match fleet {
            Some(fleet) => given_fleet::check_one_pod(pods, &needs, fleet, review),
            None => {
                template = unknowns::set_aside(pods, &template, &needs, review);
                check_size(pods, &template, review)?;
            }
        }
    }
    Ok(template.merged(&json!({"metadata": {"annotations": {SKIP_TPU_CHECK: "true"}}})))
}

/// For pods that are not played: says what one of them needs.
pub fn tell_needs(pods: &Pods<'_>, review: &mut Review) {
    let derived = one_pod(pods, pods.template).and_then(|pod| fleet::derive_for([pod]));
    for pool in derived.iter().flat_map(|(fleet, _)| &fleet.pools) {
        review.tell("needs", format!("{}: {}", pods.name, pool.hardware));
    }
}

fn check_amounts(pods: &Pods<'_>, requests: &Resources, has_a_fleet: bool, review: &mut Review) {
    if let Some((name, _)) = LARGEST.into_iter().find(|&(name, most)| requests.get(name) > most) {
        let cause = format!("no machine has {} {name}", requests.get(name));
        return review.add(Finding::error(pods.request_for(name), cause, "ask for less"));
    }
    let large = coverage::beyond_a_default_node(requests);
    for (name, amount) in requests.iter().filter(|(name, _)| !is_metered(name)) {
        let claim = format!("the nodes of {} have {amount} of {name}", pods.name);
        match large {
            None => review.note(claim),
            Some(_) if has_a_fleet => {
                review.doubt(format!("the fleet does not say whether {claim}"))
            }
            Some(_) => review.assume(claim),
        }
    }
}

fn check_size(pods: &Pods<'_>, template: &Document, review: &mut Review) -> Result<(), InputError> {
    let pod = one_pod(pods, template)?;
    let requests = pod.template.requests.clone();
    if let Err(error) = fleet::derive_for([pod]) {
        let cause = error.message();
        let culprit =
            requests.iter().map(|(name, _)| name).find(|name| cause.contains(&format!(" {name}")));
        let fix = "ask for less, or select a larger machine: `chipless hardware` lists them";
        review.add(Finding::error(pods.request_for(culprit.map_or("", |it| it)), cause, fix));
    }
    Ok(())
}

fn one_pod(pods: &Pods<'_>, template: &Document) -> Result<PodSet, InputError> {
    Ok(PodSet {
        name: pods.name.as_str().into(),
        template: Template::read(template)?.into(),
        teams: 1,
        size: 1,
        is_exclusive: false,
        place: template.place().clone(),
    })
}

fn note_what_lives_elsewhere(pods: &Pods<'_>, review: &mut Review) {
    let spec = pods.template.near("spec");
    let mut named = Vec::new();
    let mut note = |what: &str, at: &Document, paths: &str| {
        named.extend(
            paths.split(' ').filter_map(|path| Some(format!("{what} {}", at.get(path)?.as_str()?))),
        );
    };
    note("service account", spec, "serviceAccountName");
    note("runtime class", spec, "runtimeClassName");
    spec.list("imagePullSecrets").iter().for_each(|it| note("Secret", it, "name"));
    let variables =
        pods.containers().flat_map(|it| it.list("env").iter().chain(it.list("envFrom")));
    for it in spec.list("volumes").iter().chain(variables) {
        note("Secret", it, "secret.secretName secretRef.name valueFrom.secretKeyRef.name");
        note("ConfigMap", it, "configMap.name configMapRef.name valueFrom.configMapKeyRef.name");
        note("claim", it, "persistentVolumeClaim.claimName");
        note("CSI driver", it, "csi.driver");
    }
    if !named.is_empty() {
        review.note(format!("the cluster has the {}", named.iter().unique().format(", the ")));
    }
}
