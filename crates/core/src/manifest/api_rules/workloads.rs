//! The commonest refusals of a whole workload, by the API server or by its controller's webhook.

use crate::{
    input::Document,
    manifest::{LabelRequirement, check_labels, workload::RollingUpdate},
    units::Labels,
};
use itertools::Itertools;

use super::Refusals;

const COUNT: std::ops::RangeInclusive<i64> = 0..=i32::MAX as i64;
/// A name that goes into a label or a host name may be this long.
const LONGEST_LABEL: usize = 63;

pub(super) fn check(object: &Document, refusals: &mut Refusals) {
    let labels = object.fields("metadata.labels").iter();
    let is_filled = |(key, value): &&(String, Document)| {
        !format!("{key}{}", value.value()).contains(['$', '{'])
    };
    refusals.others.extend(check_labels(&labels.filter(is_filled).cloned().collect_vec()).err());
    let spec = object.get_or_ancestor("spec");
    let group = object.text("apiVersion").and_then(|it| Some(it.split_once('/')?.0));
    match (group.unwrap_or_default(), object.text("kind").unwrap_or_default()) {
        ("apps", kind) => check_server(kind, spec, refusals),
        ("batch", "Job") => {
            check_name_length(object, LONGEST_LABEL, refusals);
            check_job(spec, refusals);
        }
        ("batch", "CronJob") => {
            check_name_length(object, 52, refusals);
            check_job(spec.get_or_ancestor("jobTemplate.spec"), refusals);
        }
        ("jobset.x-k8s.io", _) => check_job_set(object, refusals),
        ("leaderworkerset.x-k8s.io", _) => {
            refusals.unless_within(spec, "replicas", COUNT);
            refusals.unless_within(spec, "leaderWorkerTemplate.size", 1..=*COUNT.end());
            for template in ["leaderTemplate", "workerTemplate"] {
                if let Some(pod) = spec.get(&format!("leaderWorkerTemplate.{template}.spec")) {
                    refusals.unless_among(pod, "restartPolicy", &["Always"]);
                }
            }
            let settings = spec.get("rolloutStrategy.rollingUpdateConfiguration");
            refusals.others.extend(RollingUpdate::read(settings, 1, ["0", "1"]).err());
        }
        ("kubeflow.org", kind) => check_kubeflow_job(kind, spec, refusals),
        ("batch.volcano.sh", _) => {
            let pods = spec.list("tasks").iter().filter_map(|task| task.count("replicas"));
            let pods = pods.fold(0, u64::saturating_add);
            if let Some(at) = spec.get("minAvailable").filter(|it| it.as_count() > Some(pods)) {
                refusals
                    .add(at, format!("`minAvailable` is more than the {pods} pods of the tasks"));
            }
        }
        _ => {}
    }
}

fn check_name_length(object: &Document, most: usize, refusals: &mut Refusals) {
    // The API server shortens a name that it generates.
    if object.get("metadata.generateName").is_none() {
        let why = format!("the name of this kind has {most} characters at most");
        refusals.unless_text(object, "metadata.name", |name| name.len() <= most, &why);
    }
}

/// Checks a Deployment, a StatefulSet, a ReplicaSet or a DaemonSet.
fn check_server(kind: &str, spec: &Document, refusals: &mut Refusals) {
    refusals.unless_within(spec, "replicas", COUNT);
    refusals.unless_among(spec, "template.spec.restartPolicy", &["Always"]);
    refusals.unless_among(spec, "strategy.type", &["RollingUpdate", "Recreate"]);
    if let Some(at) = spec
        .get("strategy.rollingUpdate")
        .filter(|_| spec.text("strategy.type") == Some("Recreate"))
    {
        refusals.add(at, "the strategy `Recreate` has no `rollingUpdate`");
    }
    let Some(selector) = spec.get("selector") else {
        return refusals.add(spec, format!("a {kind} needs a `selector`"));
    };
    let Ok(labels) = spec.optional::<Labels>("template.metadata.labels") else { return };
    let labels = labels.unwrap_or_default();
    let pairs = selector.fields("matchLabels").iter();
    let unequal = pairs
        .filter(|(key, value)| labels.get(key.as_str()).map(|it| it.as_str()) != value.as_str());
    let expressions = selector.list("matchExpressions").iter();
    let unmet = expressions
        .filter(|it| it.parse::<LabelRequirement>().is_ok_and(|it| !it.is_met_by(&labels)));
    for at in unequal.map(|(_, value)| value).chain(unmet) {
        refusals.add(at, "the template's labels do not match this selector");
    }
}

fn check_job(spec: &Document, refusals: &mut Refusals) {
    for field in ["parallelism", "completions", "backoffLimit"] {
        refusals.unless_within(spec, field, COUNT);
    }
    let at = spec.get_or_ancestor("template.spec.restartPolicy");
    if spec.text("template.spec.restartPolicy").is_none_or(|policy| policy == "Always") {
        refusals.add(at, "a Job's pods need `restartPolicy: Never` or `OnFailure`");
    } else if spec.get("podFailurePolicy").is_some() && at.as_str() == Some("OnFailure") {
        refusals.add(at, "`podFailurePolicy` needs `restartPolicy: Never`");
    }
}

fn check_kubeflow_job(kind: &str, spec: &Document, refusals: &mut Refusals) {
    let (roles, container) = match kind {
        "PyTorchJob" => ("pytorchReplicaSpecs", "pytorch"),
        "TFJob" => ("tfReplicaSpecs", "tensorflow"),
        "JAXJob" => ("jaxReplicaSpecs", "jax"),
        "XGBoostJob" => ("xgbReplicaSpecs", "xgboost"),
        "PaddleJob" => ("paddleReplicaSpecs", "paddle"),
        "MPIJob" if spec.get("mpiReplicaSpecs.Launcher").is_none() => {
            return refusals.add(spec, "an MPIJob needs a `Launcher`");
        }
        _ => return refusals.unless_within(spec, "mpiReplicaSpecs.Launcher.replicas", 1..=1),
    };
    refusals.unless_within(spec, "pytorchReplicaSpecs.Master.replicas", 1..=1);
    for (_, role) in spec.fields(roles) {
        let containers = role.list("template.spec.containers");
        let may_be_it = |name: &str| name == container || name.contains(['$', '{']);
        if !containers.iter().any(|it| it.text("name").is_some_and(may_be_it)) {
            let why = format!("each role of a {kind} needs a container named `{container}`");
            refusals.add(containers.first().unwrap_or(role), why);
        }
    }
}

fn check_job_set(job_set: &Document, refusals: &mut Refusals) {
    let members = job_set.list("spec.replicatedJobs");
    for member in members.iter().duplicates_by(|member| member.text("name")) {
        refusals.add(member, "another replicated job has this name");
    }
    for member in members {
        let last = |count: u64| count.saturating_sub(1);
        let mut suffix = format!(
            "-{}-{}",
            member.text("name").unwrap_or_default(),
            last(member.count("replicas").unwrap_or(1))
        );
        let mut what = "Jobs";
        if member.text("template.spec.completionMode") != Some("NonIndexed")
            && let Some(completions) = member.count("template.spec.completions")
        {
            (suffix, what) = (format!("{suffix}-{}-xxxxx", last(completions)), "pods");
        }
        let most = LONGEST_LABEL.saturating_sub(suffix.len());
        let why = format!(
            "the names of its {what}, NAME{suffix}, would pass {LONGEST_LABEL} characters: NAME may have {most}"
        );
        refusals.unless_text(job_set, "metadata.name", |name| name.len() <= most, &why);
    }
}
