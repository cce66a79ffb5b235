//! Follows a workload through its LocalQueue to its ClusterQueue, and gives its pods the flavours
//! that Kueue would, on a cluster where nothing else is queued.

use std::collections::HashMap;

use chipless_core::{
    catalogue::{Machine, keys},
    input::Document,
    manifest::{
        FoundTemplate, LabelRequirement, PodRequirements, PodSpec, Taint, Toleration, annotation,
        pod_templates_in, queue_of,
    },
    units::{Labels, Quantity, Resources},
};
use itertools::Itertools;

use crate::{Code, Problem, Review, admission::steered, neighbours::Neighbours};

/// One workload on its way into a ClusterQueue.
struct Admission<'a> {
    queue: &'a Document,
    neighbours: Neighbours<'a>,
    /// What the workload has taken of each flavour so far.
    used: HashMap<&'a str, Resources>,
}

/// Returns the object with the labels and the tolerations of its flavours in its pod templates.
pub fn admit(object: &Document, neighbours: Neighbours<'_>, review: &mut Review) -> Document {
    let templates = pod_templates_in(object);
    let mut holders = std::iter::once(object).chain(templates.iter().map(|pods| pods.template));
    let Some(name) = holders.find_map(|it| queue_of(it)?.as_str()) else {
        return object.clone();
    };
    let local = neighbours.find("LocalQueue", name);
    let queue = local.and_then(|it| neighbours.find("ClusterQueue", it.text("spec.clusterQueue")?));
    let Some((local, queue)) = local.zip(queue) else {
        review.add_assumption(format!("its queue {name} admits it"));
        return object.clone();
    };
    check_is_open(local, queue, neighbours.namespace, review);
    let mut admission = Admission { queue, neighbours, used: HashMap::new() };
    let mut admitted = object.clone();
    for pods in &templates {
        match admission.assign(pods, pods_admitted_together(object, pods), review) {
            Ok(template) => admitted = admitted.with_part(&pods.path, &template),
            Err(problem) => review.add_problem(problem),
        }
    }
    // The replicas of a server are admitted one by one, so some of them may run.
    admission.used.clear();
    let mut all_replicas = templates.iter().filter(|_| is_a_server(object) && !review.has_errors());
    if let Some(problem) =
        all_replicas.find_map(|it| admission.assign(it, it.pods()?, &mut Review::default()).err())
    {
        review.add_problem(problem.fatal_if(false));
    }
    admitted
}

/// Checks that neither queue is stopped, and that the ClusterQueue takes work from the namespace.
fn check_is_open(local: &Document, queue: &Document, namespace: Option<&str>, review: &mut Review) {
    let name = queue.text("metadata.name").unwrap_or_default();
    let mut refuse =
        |at, cause: String, fix| review.add_problem(Problem::error(Code::Queue, at, cause, fix));
    let mut policies = [local, queue].into_iter().filter_map(|it| it.get("spec.stopPolicy"));
    if let Some(at) = policies.find(|it| it.as_str() != Some("None")) {
        refuse(at, "its queue is stopped, so it admits nothing".into(), "remove `stopPolicy`");
    }
    let Some(selector) = queue.get("spec.namespaceSelector") else {
        let cause =
            format!("the ClusterQueue {name} has no namespaceSelector, so it admits nothing");
        return refuse(queue.get_or_ancestor("spec"), cause, "write `namespaceSelector: {}`");
    };
    let named = selector.get("matchLabels").and_then(|it| it.child("kubernetes.io/metadata.name"));
    let conditions = selector.fields("matchLabels").len() + selector.list("matchExpressions").len();
    match named.zip(namespace) {
        Some((at, own)) if at.as_str() != Some(own) => {
            let cause = format!("the ClusterQueue {name} admits nothing from the namespace {own}");
            refuse(at, cause, "change its namespaceSelector");
        }
        known if conditions == usize::from(known.is_some()) => {}
        _ => review.add_assumption(format!("the ClusterQueue {name} selects its namespace")),
    }
}

fn is_a_server(object: &Document) -> bool {
    matches!(object.text("kind"), Some("Deployment" | "LeaderWorkerSet"))
}

/// Returns the size of the pod set that Kueue makes of a template.
pub fn pods_admitted_together(object: &Document, pods: &FoundTemplate<'_>) -> u64 {
    let least =
        annotation(object, "kueue.x-k8s.io/job-min-parallelism").and_then(|it| it.parse().ok());
    let whole = if is_a_server(object) { Some(pods.pods_in_a_gang()) } else { pods.pods() };
    least.or(whole).unwrap_or(1)
}

impl<'a> Admission<'a> {
    /// Returns the template of so many pods, with a flavour from each resource group they need.
    fn assign(
        &mut self,
        pods: &FoundTemplate<'_>,
        count: u64,
        review: &mut Review,
    ) -> Result<Document, Problem> {
        let mut template = pods.template.clone();
        // A template that cannot be read is reported when it is placed.
        let Ok(Some(spec)) = template.optional::<PodSpec>("spec") else { return Ok(template) };
        let mut requirements = PodRequirements::of(&spec);
        let wanted = requirements.requests.times(count);
        let queue = self.queue.text("metadata.name").unwrap_or_default();
        let groups = self.queue.list("spec.resourceGroups");
        let covers = |group: &Document, name: &str| {
            group.list("coveredResources").iter().any(|covered| covered.as_str() == Some(name))
        };
        let is_uncovered =
            |name: &str| name != keys::PODS && !groups.iter().any(|it| covers(it, name));
        if let Some((name, _)) = wanted.only(is_uncovered).iter().next() {
            let cause = format!(
                "the ClusterQueue {queue} does not cover {name}, so it never admits {}",
                pods.name
            );
            let fix = format!("give the ClusterQueue ({}) a quota of {name}", self.queue.place());
            // Kueue's own configuration can leave a resource out, or count it as another one.
            let mut covered = groups.iter().flat_map(|group| group.list("coveredResources"));
            let is_made_up = |it: &str| keys::is_extended(it) && !Machine::any_can_offer(it);
            let is_certain = !is_made_up(name)
                && (!keys::is_extended(name)
                    || !covered.any(|it| it.as_str().is_some_and(is_made_up)));
            return Err(Problem::error(Code::Queue, pods.request_for(name), cause, fix)
                .fatal_if(is_certain));
        }
        for group in groups {
            let wanted = wanted.only(|name| covers(group, name));
            if wanted.is_empty() {
                continue;
            }
            let tried = group
                .list("flavors")
                .iter()
                .map(|it| self.try_flavour(it, &wanted, &requirements, review));
            let (fitting, refusals): (Vec<_>, Vec<_>) =
                tried.take_while_inclusive(Result::is_err).partition_result();
            let Some(&(name, flavour)) = fitting.first() else {
                let cause = format!(
                    "no flavour of the ClusterQueue {queue} admits {}\n  {}",
                    pods.name,
                    refusals.join("\n  ")
                );
                let fix = format!(
                    "change what the pods ask for, or the ClusterQueue ({})",
                    self.queue.place()
                );
                return Err(Problem::error(Code::Queue, pods.template, cause, fix));
            };
            *self.used.entry(name).or_default() += &wanted;
            if let Some(flavour) = flavour {
                template = steered(
                    &template,
                    flavour.get("spec.nodeLabels"),
                    flavour.list("spec.tolerations"),
                );
                requirements.tolerations.extend(tolerations_of(flavour));
            }
        }
        Ok(template)
    }

    /// Returns the name of a flavour and its object, or else why it does not admit the pods.
    fn try_flavour(
        &self,
        entry: &'a Document,
        wanted: &Resources,
        requirements: &PodRequirements,
        review: &mut Review,
    ) -> Result<(&'a str, Option<&'a Document>), String> {
        let name = entry.text("name").unwrap_or_default();
        let flavour = self.neighbours.find("ResourceFlavor", name);
        if let Some(conflict) = flavour.and_then(|flavour| conflict(flavour, requirements)) {
            return Err(format!("{name}: {conflict}"));
        }
        let has_a_cohort =
            self.queue.get("spec.cohortName").or(self.queue.get("spec.cohort")).is_some();
        let mut total = self.used.get(name).cloned().unwrap_or_default();
        total += wanted;
        for quota in entry.list("resources") {
            let resource = quota.text("name").unwrap_or_default();
            let amount = |field| quota.optional::<Quantity>(field).ok().flatten();
            let Some(nominal) = amount("nominalQuota").filter(|&it| total.get(resource) > it)
            else {
                continue;
            };
            let most =
                amount("borrowingLimit").map(|it| it.milli().saturating_add(nominal.milli()));
            if !has_a_cohort || most.is_some_and(|most| total.get(resource).milli() > most) {
                return Err(format!(
                    "{name}: it needs {} {resource}, and the quota is {nominal}",
                    total.get(resource)
                ));
            }
            review.add_assumption(format!(
                "its cohort lends it {resource} above the quota of {nominal}"
            ));
        }
        if flavour.is_none() {
            review.add_assumption(format!("the ResourceFlavor {name} suits its pods"));
        }
        Ok((name, flavour))
    }
}

/// Kueue compares a pod's selectors with a flavour only on the labels that the flavour has.
fn conflict(flavour: &Document, requirements: &PodRequirements) -> Option<String> {
    let labels: Labels = flavour.optional("spec.nodeLabels").ok().flatten().unwrap_or_default();
    let unmet = |all: &[LabelRequirement]| {
        all.iter().find(|it| labels.contains_key(&it.key) && !it.is_met_by(&labels)).cloned()
    };
    let of_terms = requirements.affinity.iter().map(|term| unmet(term)).collect::<Option<Vec<_>>>();
    if let Some(wanted) = unmet(&requirements.selector).or_else(|| of_terms?.into_iter().next()) {
        return Some(format!(
            "its nodes have {}={}, and the pods want {wanted}",
            wanted.key, labels[&wanted.key]
        ));
    }
    let mut requirements = requirements.clone();
    requirements.tolerations.extend(tolerations_of(flavour));
    let taints: Vec<Taint> = flavour.optional("spec.nodeTaints").ok().flatten().unwrap_or_default();
    let taint = taints.iter().find(|taint| !requirements.tolerates(taint))?;
    Some(format!("the pods do not tolerate its taint {taint}"))
}

fn tolerations_of(flavour: &Document) -> Vec<Toleration> {
    flavour.optional("spec.tolerations").ok().flatten().unwrap_or_default()
}
