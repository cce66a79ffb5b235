//! Whether one pod of a template fits on some machine: of the given fleet, or else of the catalogue.

use chipless_core::{
    catalogue::keys,
    fleet,
    fleet::{DeriveError, Fleet},
    input::{Document, InputError},
    manifest::{FoundTemplate, PodSet, SKIP_TPU_CHECK, Template, is_metered},
    units::{Quantity, Resources},
};
use chipless_engine::coverage;
use itertools::Itertools;
use serde_json::json;

use crate::{Finding, Review, Severity, given_fleet, slices, unknowns};

/// The largest machine of any cloud, for pods that the catalogue's are too small for.
const LARGEST: [(&str, Quantity); 3] = [
    (keys::CPU, Quantity::whole(1920)),
    (keys::MEMORY, Quantity::mebi(32 << 20)),
    ("ephemeral-storage", coverage::LARGEST_DISK),
];

/// Returns the template as sim can play it: with what the cluster would add, and less what only it knows.
pub fn check(
    pods: &FoundTemplate<'_>,
    is_queued: bool,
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
    let Template { requirements, requests, .. } = Template::read(&template)?;
    let typo = requirements
        .node_requirements()
        .find_map(|wanted| Some((&wanted.key, keys::misspelt_as(&wanted.key)?)));
    if let Some((typo, meant)) = typo {
        review.add(Finding::error(
            template.near("spec.nodeSelector"),
            format!("no node has the label {typo}"),
            format!("write {meant}"),
        ));
    } else if requirements.wants_tpus() {
        slices::check(pods, is_queued, &template, &requirements, review)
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
            Some(fleet) => given_fleet::check_one_pod(pods, &requirements, fleet, review),
            None => {
                template = unknowns::set_aside(pods, &template, &requirements, review);
                check_size(pods, &template, review)?;
            }
        }
    }
    Ok(template.merged(&json!({"metadata": {"annotations": {SKIP_TPU_CHECK: "true"}}})))
}

/// For pods that are not played: says what one of them needs.
pub fn tell_needs(pods: &FoundTemplate<'_>, review: &mut Review) {
    let Ok(pod) = one_pod(pods, pods.template) else { return };
    let Ok(fleet) = fleet::derive_for(pod) else { return };
    for pool in &fleet.pools {
        review.tell("needs", format!("{}: {}", pods.name, pool.hardware));
    }
}

fn check_amounts(
    pods: &FoundTemplate<'_>,
    requests: &Resources,
    has_a_fleet: bool,
    review: &mut Review,
) {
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

fn check_size(
    pods: &FoundTemplate<'_>,
    template: &Document,
    review: &mut Review,
) -> Result<(), InputError> {
    let pod = one_pod(pods, template)?;
    if let Err(DeriveError { error, short_of }) = fleet::derive_for(pod) {
        let at = short_of.map_or(pods.template, |resource| pods.request_for(&resource));
        let fix = "ask for less, or select a larger machine: `chipless hardware` lists them";
        review.add(Finding::error(at, error.message(), fix));
    }
    Ok(())
}

fn one_pod(pods: &FoundTemplate<'_>, template: &Document) -> Result<PodSet, InputError> {
    Ok(PodSet {
        name: pods.name.as_str().into(),
        template: Template::read(template)?.into(),
        replicas: 1,
        size: 1,
        size_field: None,
        is_exclusive: false,
        place: template.place().clone(),
    })
}

fn note_what_lives_elsewhere(pods: &FoundTemplate<'_>, review: &mut Review) {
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
