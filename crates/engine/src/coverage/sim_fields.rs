//! The kinds, fields and conditions that a query can ask sim about.

use itertools::Itertools;

use crate::query::Query;

/// For each kind, its fields and its conditions. `*` stands for any key of a map.
const MODELLED: [(&str, &str, &str); 6] = [
    ("Pod", "spec.nodeName status.phase", "Ready PodScheduled"),
    ("Node", "metadata.labels.* status.allocatable.*", "Ready"),
    (
        "Deployment",
        "spec.replicas status.replicas status.readyReplicas status.availableReplicas",
        "Available",
    ),
    (
        "Job",
        "spec.parallelism spec.completions spec.suspend status.active status.ready status.succeeded \
         status.failed status.conditions.type status.conditions.status status.conditions.reason",
        "Complete Failed Suspended SuccessCriteriaMet FailureTarget",
    ),
    (
        "JobSet",
        "status.restarts status.terminalState status.replicatedJobsStatus.name \
         status.replicatedJobsStatus.active status.replicatedJobsStatus.ready \
         status.replicatedJobsStatus.succeeded status.replicatedJobsStatus.failed \
         status.replicatedJobsStatus.suspended",
        "Completed Failed Suspended",
    ),
    (
        "RayCluster",
        "spec.workerGroupSpecs.groupName spec.workerGroupSpecs.replicas spec.workerGroupSpecs.minReplicas \
         spec.workerGroupSpecs.maxReplicas spec.workerGroupSpecs.numOfHosts status.desiredWorkerReplicas \
         status.minWorkerReplicas status.maxWorkerReplicas status.availableWorkerReplicas \
         status.readyWorkerReplicas",
        "",
    ),
];

pub fn models_the_kind_of(query: &Query) -> bool {
    MODELLED.iter().any(|(kind, ..)| query.kind.is(kind))
}

/// The first thing that a query reads and the model does not have, with what it has in its place.
pub fn unmodelled_field(query: &Query) -> Option<String> {
    let (kind, fields, conditions) = MODELLED.into_iter().find(|(kind, ..)| query.kind.is(kind))?;
    if let Some(wanted) =
        query.condition.as_ref().filter(|it| !conditions.split(' ').contains(&***it))
    {
        return Some(format!(
            "the condition {wanted} of a {kind}, only [{}]",
            conditions.split(' ').format(", ")
        ));
    }
    let fields = std::iter::once("metadata.name").chain(fields.split_whitespace());
    // A list may be read as a whole, but not an object of which only a part is there.
    let is_listed = |path: &str| {
        fields.clone().any(|field| match field.strip_suffix(".*") {
            Some(map) => path == map || path.starts_with(&format!("{map}.")),
            None => field == path || field.starts_with(&format!("{path}.")),
        })
    };
    let path = query.expressions().flat_map(|it| &it.fields).find(|path| !is_listed(path))?;
    Some(format!("the field `{path}` of a {kind}, only {}", fields.format(", ")))
}
