//! These are sim's gaps in a query: it can answer only for some kinds, fields and conditions.

use itertools::Itertools;

use crate::{coverage::Gaps, query::Query, scenario::Scenario};

struct ModelledKind {
    kind: &'static str,
    /// A `*` stands for any key of a map. Every kind also has `metadata.name`.
    fields: &'static [&'static str],
    conditions: &'static [&'static str],
}

const MODELLED_KINDS: &[ModelledKind] = &[
    ModelledKind {
        kind: "Pod",
        fields: &["spec.nodeName", "spec.containers.image", "status.phase"],
        conditions: &["Ready", "PodScheduled"],
    },
    ModelledKind {
        kind: "Node",
        fields: &["metadata.labels.*", "status.allocatable.*"],
        conditions: &["Ready"],
    },
    ModelledKind {
        kind: "Deployment",
        fields: &[
            "spec.replicas",
            "status.replicas",
            "status.updatedReplicas",
            "status.readyReplicas",
            "status.availableReplicas",
        ],
        conditions: &["Available"],
    },
    ModelledKind {
        kind: "Job",
        fields: &[
            "spec.parallelism",
            "spec.completions",
            "spec.suspend",
            "status.active",
            "status.ready",
            "status.succeeded",
            "status.failed",
            "status.conditions.type",
            "status.conditions.status",
            "status.conditions.reason",
        ],
        conditions: &["Complete", "Failed", "Suspended", "SuccessCriteriaMet", "FailureTarget"],
    },
    ModelledKind {
        kind: "JobSet",
        fields: &[
            "status.restarts",
            "status.terminalState",
            "status.replicatedJobsStatus.name",
            "status.replicatedJobsStatus.active",
            "status.replicatedJobsStatus.ready",
            "status.replicatedJobsStatus.succeeded",
            "status.replicatedJobsStatus.failed",
            "status.replicatedJobsStatus.suspended",
        ],
        conditions: &["Completed", "Failed", "Suspended"],
    },
    ModelledKind {
        kind: "RayCluster",
        fields: &[
            "spec.workerGroupSpecs.groupName",
            "spec.workerGroupSpecs.replicas",
            "spec.workerGroupSpecs.minReplicas",
            "spec.workerGroupSpecs.maxReplicas",
            "spec.workerGroupSpecs.numOfHosts",
            "status.desiredWorkerReplicas",
            "status.minWorkerReplicas",
            "status.maxWorkerReplicas",
            "status.availableWorkerReplicas",
            "status.readyWorkerReplicas",
        ],
        conditions: &[],
    },
    ModelledKind {
        kind: "RayJob",
        fields: &[
            "spec.suspend",
            "status.jobDeploymentStatus",
            "status.jobStatus",
            "status.jobId",
            "status.rayClusterName",
            "status.reason",
            "status.succeeded",
            "status.failed",
        ],
        conditions: &[],
    },
    ModelledKind {
        kind: "RayService",
        fields: &[
            "status.serviceStatus",
            "status.numServeEndpoints",
            "status.activeServiceStatus.rayClusterName",
            "status.activeServiceStatus.applicationStatuses.*",
            "status.pendingServiceStatus.rayClusterName",
            "status.pendingServiceStatus.applicationStatuses.*",
        ],
        conditions: &["Ready", "UpgradeInProgress", "Suspended"],
    },
];

/// sim has every item of these lists, though not every field of an item.
const LISTS: [&str; 4] = [
    "spec.containers",
    "spec.workerGroupSpecs",
    "status.conditions",
    "status.replicatedJobsStatus",
];

fn modelled_kind(query: &Query) -> Option<&'static ModelledKind> {
    MODELLED_KINDS.iter().find(|modelled| query.kind.is(modelled.kind))
}

pub(super) fn in_query(query: &Query, scenario: &Scenario, gaps: &mut Gaps) {
    if modelled_kind(query).is_none() {
        gaps.add(&query.place, format!("the state of a {}", query.kind));
        return;
    }
    if (query.kind.is("Job") || query.kind.is("Pod"))
        && scenario.ray_clusters().any(|cluster| cluster.is_fault_tolerant)
        && scenario.deletes_a_ray_cluster()
    {
        gaps.add(&query.place, "the Job that clears a deleted cluster's data from Redis");
    }
    let mut fields = query.expressions().flat_map(|expression| &expression.fields);
    if query.kind.is("Pod")
        && fields.any(|it| it.starts_with("spec.containers"))
        && scenario.uses_ray()
    {
        gaps.add(&query.place, "the containers that KubeRay adds to a pod");
    }
}

/// Describes the first condition or field that a query reads and sim does not model, and lists
/// those that it does model.
pub fn unmodelled_field(query: &Query) -> Option<String> {
    let ModelledKind { kind, fields, conditions } = modelled_kind(query)?;
    if let Some(wanted) = &query.condition
        && !conditions.contains(&wanted.as_str())
    {
        let conditions = conditions.join(", ");
        return Some(format!("the condition {wanted} of a {kind}, only [{conditions}]"));
    }
    let fields = std::iter::once("metadata.name").chain(fields.iter().copied());
    // A query may read a whole list, but not a whole object of which sim has only a part.
    let is_modelled = |path: &str| {
        let needs_all_of_it =
            query.expressions().any(|it| it.reads_all_of(path, LISTS.contains(&path)));
        fields.clone().any(|field| match field.strip_suffix(".*") {
            Some(map) => path == map || path.starts_with(&format!("{map}.")),
            None => field == path || (!needs_all_of_it && field.starts_with(&format!("{path}."))),
        })
    };
    let mut paths = query.expressions().flat_map(|expression| &expression.fields);
    let path = paths.find(|path| !is_modelled(path))?;
    Some(format!("the field `{path}` of a {kind}, only {}", fields.format(", ")))
}
