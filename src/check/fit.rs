//! Whether a pod template names hardware that exists, and asks for no more than that has.

use itertools::Itertools;
use serde_json::json;

use super::{Finding, Review, Severity, pods::Pods};
use crate::{
    catalogue::{Generation, Hardware, Machine, Shape, Topology, keys},
    fleet::{self, Fleet, Host, Pool},
    input::{Document, InputError, closest},
    manifest::{Needs, Operator, SKIP_TPU_CHECK, Template, is_metered, workload::PodSet},
    units::{Quantity, Resources, counted},
};

/// The largest machine of any cloud, for pods that the catalogue's are too small for.
const LARGEST: [(&str, Quantity); 2] =
    [(keys::CPU, Quantity::whole(1920)), (keys::MEMORY, Quantity::mebi(32 << 20))];

/// Returns the template as sim can play it: with what the cluster would add, and less what only it knows.
pub fn check(pods: &Pods<'_>, review: &mut Review) -> Result<Document, InputError> {
    note_what_lives_elsewhere(pods, review);
    let mut template = pods.template.clone();
    if let Some(topology) = annotation(&template, keys::TPU_SLICE_TOPOLOGY) {
        review.assume(format!(
            "the slice of {} is formed as its annotation says, {topology}",
            pods.name
        ));
        template =
            template.merged(&json!({"spec": {"nodeSelector": {keys::TPU_TOPOLOGY: topology}}}));
    }
    let needs = Template::read(&template)?.needs;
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
        check_slice(pods, &template, &needs, review).unwrap_or_else(|finding| review.add(finding));
    }
    let template = within_the_catalogue(pods, &template, &needs, review);
    if !review.has(Severity::Error) {
        check_size(pods, &template, review)?;
    }
    Ok(template.merged(&json!({"metadata": {"annotations": {SKIP_TPU_CHECK: "true"}}})))
}

/// For pods that are not played: says what one team of them needs, and whether a given fleet has it.
pub fn place(pods: &Pods<'_>, fleet: Option<&Fleet>, review: &mut Review) {
    let Ok(template) = Template::read(pods.template) else { return };
    let fits = |pool: &std::sync::Arc<Pool>| {
        Host::of_unit(pool.clone(), 0)
            .take(1)
            .any(|host| host.node().obstacle(&template.needs, Resources::NONE).is_none())
    };
    let derived =
        fleet::derive_for(one_pod(pods, pods.template)).map(|(fleet, _)| fleet).unwrap_or_default();
    match fleet.unwrap_or(&derived).pools.iter().find(|pool| fits(pool)) {
        Some(pool) => review.tell("needs", format!("{}: {}", pods.name, pool.hardware)),
        None if derived.pools.is_empty() => {}
        None => review.add(Finding::error(
            pods.template,
            format!("no pool of the fleet can hold the pods of {}", pods.name),
            format!("add a pool of {}", derived.pools[0].hardware),
        )),
    }
}

fn check_slice(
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
            () if annotation(template, SKIP_TPU_CHECK) == Some("true") => "something else",
            () => {
                let cause = format!("GKE refuses a TPU pod that does not select {missing}");
                return Err(Finding::error(
                    at,
                    cause,
                    format!("add {missing} to the nodeSelector of {}", pods.name),
                ));
            }
        };
        review.assume(format!("{by} chooses the slice of {}, so that is unchecked", pods.name));
        return Ok(());
    }
    let [Some(accelerator), Some(topology)] = labels.map(|label| needs.wanted(label)) else {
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
            resources_of(pods, keys::TPU),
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

/// The clouds have more machines and devices than the catalogue. A pod that names one is taken on trust.
fn within_the_catalogue(
    pods: &Pods<'_>,
    template: &Document,
    needs: &Needs,
    review: &mut Review,
) -> Document {
    let others = Machine::all().iter().map(|machine| Hardware {
        machine,
        shape: needs.shape().filter(|it| it.machine == machine),
    });
    let nodes = others
        .flat_map(|hardware| Host::of_unit(Pool::of("any".into(), hardware, 1).into(), 0).next())
        .map(|host| host.labels())
        .collect_vec();
    let is_of_a_slice = |key: &str| {
        needs.wants_tpus() && [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY].contains(&key)
    };
    let (hardware, other): (Vec<_>, Vec<_>) = needs
        .requirements()
        .filter(|it| !is_of_a_slice(&it.key))
        .partition(|it| keys::describes_hardware(&it.key));
    let adopted = other
        .iter()
        .filter(|it| it.operator == Operator::In && !keys::SET_BY_KUBELET.contains(&&*it.key));
    adopted.for_each(|wanted| review.assume(format!("the nodes of {} have {wanted}", pods.name)));

    let strange_labels =
        hardware.iter().filter(|wanted| !nodes.iter().any(|labels| wanted.is_met_by(labels)));
    let strange_labels = strange_labels.copied().chain(other.iter().copied().filter(|it| {
        matches!(it.operator, Operator::Gt | Operator::Lt) || &*it.key == keys::HOSTNAME
    }));
    let is_strange = |name: &str| name.contains('/') && !keys::DEVICES.contains(&name);
    let strange_devices =
        needs.requests.iter().map(|(name, _)| name.to_string()).filter(|name| is_strange(name));
    let strange = strange_labels.map(ToString::to_string).chain(strange_devices).join(", ");
    let has_no_slice = needs.wants_tpus()
        && [keys::TPU_ACCELERATOR, keys::TPU_TOPOLOGY].iter().any(|it| needs.wanted(it).is_none());
    if strange.is_empty() && !has_no_slice {
        return template.clone();
    }
    if !strange.is_empty() {
        review.assume(format!("a machine with {strange} holds the pods of {}: the catalogue has none, so that is unchecked", pods.name));
    }
    let modest = |_: &str, container: &Document| {
        Some(
            container
                .merged(&json!({"resources": null}))
                .merged(&json!({"resources": {"limits": {"cpu": 1}}})),
        )
    };
    let spec = template.near("spec").map(|key, value| match key {
        "nodeSelector" | "affinity" => None,
        "containers" | "initContainers" => Some(value.map(modest)),
        _ => Some(value.clone()),
    });
    template.with_part(&["spec".into()], &spec)
}

fn check_size(pods: &Pods<'_>, template: &Document, review: &mut Review) -> Result<(), InputError> {
    let requests = Template::read(template)?.requests;
    let too_much = LARGEST.into_iter().find(|&(name, most)| requests.get(name) > most);
    let cause = match (too_much, fleet::derive_for(one_pod(pods, template))) {
        (_, Err(error)) => Some(error.message().to_owned()),
        (Some((name, _)), _) => Some(format!("no machine has {} {name}", requests.get(name))),
        _ => None,
    };
    if let Some(cause) = cause {
        let culprit =
            requests.iter().map(|(name, _)| name).find(|name| cause.contains(&format!(" {name}")));
        let fix = "ask for less, or select a larger machine: `chipless hardware` lists them";
        review.add(Finding::error(resources_of(pods, culprit.map_or("", |it| it)), cause, fix));
    }
    for (name, amount) in requests.iter().filter(|(name, _)| !is_metered(name)) {
        review.assume(format!("the nodes of {} have {amount} of {name}", pods.name));
    }
    Ok(())
}

fn one_pod(pods: &Pods<'_>, template: &Document) -> Option<PodSet> {
    Some(PodSet {
        name: pods.name.as_str().into(),
        template: Template::read(template).ok()?.into(),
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
        review.assume(format!("the cluster has the {}", named.iter().unique().format(", the ")));
    }
    if !spec.list("resourceClaims").is_empty() {
        review.assume(format!("the DRA claims of {} are met: they are unchecked", pods.name));
    }
}

fn annotation<'a>(template: &'a Document, key: &str) -> Option<&'a str> {
    template.get("metadata.annotations")?.child(key)?.as_str()
}

/// Where a resource is asked for.
fn resources_of<'a>(pods: &Pods<'a>, name: &str) -> &'a Document {
    let mut amounts = pods
        .containers()
        .flat_map(|it| ["resources.requests", "resources.limits"].map(|side| it.get(side)));
    amounts.find_map(|amounts| amounts?.child(name)).unwrap_or(pods.template)
}
