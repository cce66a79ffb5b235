//! What the model of the controllers leaves out. A field is named here as understood, or else it
//! is named to the user.

use std::collections::BTreeMap;

use chipless_core::{
    action::Action,
    catalogue::keys,
    input::Document,
    manifest::{
        Manifest, PodRequirements, containers_in, pod_specs_in,
        workload::{Job, Workload},
    },
    ray,
    ray::{AutoscalerVersion, Autoscaling, RayCluster, RayVersion, is_fault_tolerant},
    stack::Stack,
};
use itertools::Itertools;
use serde_json::json;

use super::{Gaps, Impact};
use crate::{
    query::Query,
    scenario::{Scenario, Verb},
};

/// Kinds that have no bearing on placement or scaling.
const INERT_KINDS: &str =
    "ConfigMap Secret Service ServiceAccount Role RoleBinding Ingress PodMonitor ServiceMonitor";

const CLUSTER: &str = "rayVersion suspend enableInTreeAutoscaling autoscalerOptions headGroupSpec workerGroupSpecs \
    authOptions headServiceAnnotations";
/// The last three are among the gaps of the fakes.
const AUTOSCALER: &str = "version idleTimeoutSeconds upscalingMode env resources image imagePullPolicy securityContext volumeMounts \
    command args envFrom";
const AUTOSCALER_VARIABLES: [&str; 5] = [
    Autoscaling::INTERVAL,
    Autoscaling::MAX_LAUNCHES,
    Autoscaling::REQUEST_TIMEOUT,
    Autoscaling::ALLOCATE_TIMEOUT,
    Autoscaling::REQUEST_RETRIES,
];
const HEAD: &str =
    "template rayStartParams resources labels headService serviceType enableIngress ingressOptions";
const WORKERS: &str = "template rayStartParams resources labels groupName replicas minReplicas maxReplicas numOfHosts \
    suspend idleTimeoutSeconds priority scaleStrategy";
const DEPLOYMENT: &str =
    "replicas selector template strategy revisionHistoryLimit progressDeadlineSeconds";
const JOB: &str =
    "template parallelism completions completionMode backoffLimit activeDeadlineSeconds suspend";
const JOB_SET: &str = "replicatedJobs failurePolicy suspend network coordinator";
const POD: &str = "containers initContainers nodeSelector affinity tolerations volumes restartPolicy serviceAccountName \
    serviceAccount automountServiceAccountToken imagePullSecrets securityContext dnsPolicy dnsConfig hostAliases hostIPC hostNetwork \
    hostPID hostname subdomain shareProcessNamespace enableServiceLinks terminationGracePeriodSeconds";

const CONTAINER: &str = "name image imagePullPolicy command args workingDir ports env envFrom resources resizePolicy \
    restartPolicy volumeMounts volumeDevices livenessProbe readinessProbe startupProbe lifecycle securityContext \
    terminationMessagePath terminationMessagePolicy stdin stdinOnce tty";

pub fn find(scenario: &Scenario, gaps: &mut Gaps) {
    let stack = &scenario.stack;
    if stack.ray != RayVersion::default() {
        gaps.add_unplaced(format!("Ray {} (only {})", stack.ray, RayVersion::default()));
    }
    for gate in stack.gates().into_keys().filter(|gate| *gate != Stack::MULTI_HOST_INDEXING) {
        gaps.add_unplaced(format!("the feature gate {gate}"));
    }
    for add_on in stack.add_ons.iter().filter(|add_on| add_on.name() != "jobset") {
        gaps.add_unplaced(format!("the add-on {add_on}"));
    }
    for query in scenario.queries() {
        in_query(query, scenario, gaps);
    }

    // The model knows a cluster by its name alone, whatever it is inside.
    let clusters = scenario.manifests().filter(|manifest| manifest.ray_cluster.is_some());
    for twin in clusters.unique_by(|it| (&it.kind.name, &it.name)).duplicates_by(|it| &it.name) {
        gaps.add(twin.document.place(), format!("Ray objects of two kinds named {}", twin.name));
    }

    let (mut applied, has_ray_steps) = (BTreeMap::new(), scenario.ray_requests().next().is_some());
    for step in &scenario.steps {
        for manifest in step.manifests() {
            in_manifest(manifest, gaps);
            if manifest.wraps_a_cluster() {
                in_owner_of_a_cluster(manifest, has_ray_steps, gaps);
            }
            if let Some(old) = applied.insert((&manifest.kind, &manifest.name), manifest) {
                in_update(old, manifest, gaps);
            }
        }
        match &step.verb {
            Verb::Act(Action::Delete { kind, name }) if applied.remove(&(kind, name)).is_some() => {
            }
            Verb::Act(
                Action::Delete { kind, name } | Action::Patch { kind, name, outcome: None, .. },
            ) => {
                gaps.add(&step.place, format!("a change to {kind} {name}, which no step applies"));
            }
            _ => {}
        }
    }
}

/// The objects that sim accepts and does nothing with.
pub fn inert_objects(scenario: &Scenario) -> impl Iterator<Item = &Manifest> {
    scenario.manifests().filter(|manifest| is_inert(manifest))
}

pub fn in_manifest(manifest: &Manifest, gaps: &mut Gaps) {
    let (object, spec) = (&manifest.document, manifest.document.get("spec"));
    queue_labels(object, gaps);
    match (&manifest.workload, manifest.ray_spec()) {
        (_, Some((cluster, spec))) => in_cluster(object, cluster, spec, gaps),
        (Some(Workload::Pod(_)), _) => in_template(object, gaps),
        (Some(Workload::Deployment(_)), _) => {
            gaps.fields_beyond(DEPLOYMENT, spec);
            in_template(object.near("spec.template"), gaps);
        }
        (Some(Workload::Job(job)), _) => in_job(job, object, gaps),
        (Some(Workload::JobSet(set)), _) => {
            gaps.fields_beyond(JOB_SET, spec);
            gaps.fields_beyond("maxRestarts", object.get("spec.failurePolicy"));
            for (member, document) in set.members.iter().zip(object.list("spec.replicatedJobs")) {
                gaps.fields_beyond("name groupName replicas template", Some(document));
                in_job(&member.job, document.near("template"), gaps);
            }
        }
        _ if is_inert(manifest) => {}
        _ => gaps.add(object.near("kind").place(), format!("the kind {}", manifest.kind)),
    }
}

fn is_inert(manifest: &Manifest) -> bool {
    // Knative has a Service too, and that one makes pods.
    INERT_KINDS.split(' ').contains(&*manifest.kind.name)
        && pod_specs_in(&manifest.document).is_empty()
}

fn in_query(query: &Query, scenario: &Scenario, gaps: &mut Gaps) {
    if !super::sim_fields::models_the_kind_of(query) {
        return gaps.add(&query.place, format!("the state of a {}", query.kind));
    }
    let counts = query.count.is_some() || query.that.is_some();
    let sees_a_submitter = query.kind.is("Job") || (query.kind.is("Pod") && counts);
    if (query.kind.is("RayCluster") || sees_a_submitter)
        && let Some(owner) = scenario
            .manifests()
            .find(|it| it.wraps_a_cluster() && (it.kind.is("RayJob") || !sees_a_submitter))
    {
        let what = format!("every {} that {} {} makes", query.kind, owner.kind, owner.name);
        gaps.add(&query.place, what);
    }
    if query.kind.is("Deployment") && query.condition.is_some() {
        // The strategy says how many pods may be missing from one that is Available.
        for deployment in scenario.manifests().filter(|it| it.kind.is("Deployment")) {
            gaps.field(&deployment.document, "spec.strategy");
        }
    }
}

/// sim runs the cluster inside a RayJob or a RayService, and nothing on it.
fn in_owner_of_a_cluster(owner: &Manifest, has_ray_steps: bool, gaps: &mut Gaps) {
    let spec = owner.document.near("spec");
    gaps.field(spec, "activeDeadlineSeconds");
    gaps.field(spec, "preRunningDeadlineSeconds");
    gaps.field(spec, "managedBy");
    // What runs there matters only if it can grow the cluster, or take an actor's room.
    if has_ray_steps || owner.ray_cluster.iter().any(|cluster| cluster.autoscaling.is_some()) {
        for field in
            ["serveConfigV2", "entrypointNumCpus", "entrypointNumGpus", "entrypointResources"]
        {
            gaps.field(spec, field);
        }
    }
}

fn in_job(job: &Job, object: &Document, gaps: &mut Gaps) {
    gaps.fields_beyond(JOB, object.get("spec"));
    in_template(object.near("spec.template"), gaps);
    if job.exclusive.as_deref().is_some_and(|label| label != keys::NODE_POOL || !job.is_indexed) {
        let what = "exclusive placement, except of an Indexed Job by node pool";
        gaps.push(Some(object.place()), what, Impact::Room);
    }
}

fn in_cluster(object: &Document, cluster: &RayCluster, spec: &Document, gaps: &mut Gaps) {
    gaps.fields_beyond(CLUSTER, Some(spec));
    if is_fault_tolerant(object, spec) && spec.get("gcsFaultToleranceOptions").is_none() {
        gaps.add(object.near("metadata.annotations").place(), "GCS fault tolerance");
    }
    if let Some(options) = &cluster.autoscaling {
        gaps.fields_beyond(AUTOSCALER, spec.get("autoscalerOptions"));
        if options.version == Some(AutoscalerVersion::V1) {
            gaps.add(spec.near("autoscalerOptions.version").place(), "autoscaler v1");
        }
        for (variable, value) in options.env.iter().filter(|(name, _)| name.contains("AUTOSCALER"))
        {
            if !AUTOSCALER_VARIABLES.contains(&variable.as_str())
                || options.setting(variable).is_none()
            {
                gaps.add(spec.near("autoscalerOptions.env").place(), format!("{variable}={value}"));
            }
        }
    }
    let workers = spec.list("workerGroupSpecs").iter().map(|group| (WORKERS, group));
    for (understood, group) in workers.chain([(HEAD, spec.near("headGroupSpec"))]) {
        gaps.fields_beyond(understood, Some(group));
        in_template(group.near("template"), gaps);
        for (name, at) in group.fields("resources").iter().filter(|_| cluster.autoscaling.is_some())
        {
            if let Some(meant) = ray::standard(name).filter(|meant| meant != name) {
                gaps.add(
                    at.place(),
                    format!(
                        "`{name}`, which KubeRay takes for `{meant}` and Ray's autoscaler does not"
                    ),
                );
            }
        }
    }
}

fn in_template(template: &Document, gaps: &mut Gaps) {
    let pod = template.near("spec");
    queue_labels(template, gaps);
    gaps.fields_beyond(POD, Some(pod));
    for affinity in ["podAffinity", "podAntiAffinity"] {
        gaps.field(
            pod,
            &format!("affinity.{affinity}.requiredDuringSchedulingIgnoredDuringExecution"),
        );
    }
    for term in pod.list(
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
    ) {
        gaps.field(term, "matchFields");
    }
    for volume in pod.list("volumes") {
        gaps.field(volume, "persistentVolumeClaim");
        gaps.field(volume, "ephemeral");
    }
    let has_a_host_to_itself =
        || pod.parse().is_ok_and(|spec| PodRequirements::of(&spec).wants_tpus());
    for container in containers_in(pod) {
        gaps.fields_beyond(CONTAINER, Some(container));
        gaps.fields_beyond("limits requests", container.get("resources"));
        for port in container.list("ports") {
            gaps.field(port, "hostPort");
        }
        // On the host's network, every port is a host port.
        if pod.near("hostNetwork").is_true()
            && !container.list("ports").is_empty()
            && !has_a_host_to_itself()
        {
            gaps.push(
                Some(container.near("ports").place()),
                "ports on the host's network",
                Impact::Room,
            );
        }
    }
}

/// Labels that hand admission or scheduling to another controller.
fn queue_labels(object: &Document, gaps: &mut Gaps) {
    const WORDS: [&str; 5] = ["kueue", "volcano", "yunikorn", "scheduler", "gang-scheduling"];
    for (label, value) in object.fields("metadata.labels") {
        if WORDS.iter().any(|word| label.contains(word)) {
            gaps.add(value.place(), format!("the label {label}"));
        }
    }
}

fn in_update(old: &Manifest, new: &Manifest, gaps: &mut Gaps) {
    if let Some(((old, old_spec), (cluster, spec))) = old.ray_spec().zip(new.ray_spec()) {
        // KubeRay makes a second cluster for a RayService, and leaves that of a RayJob as it is.
        if new.wraps_a_cluster() && old_spec.value() != spec.value() {
            gaps.add(spec.place(), format!("a change to the cluster of a {}", new.kind));
        }
        return in_cluster_update(old, cluster, spec, gaps);
    }
    let fixed_part = |manifest: &Manifest| {
        let mut spec = manifest.document.near("spec").value();
        json_patch::merge(
            &mut spec,
            &json!({"replicas": null, "parallelism": null, "suspend": null}),
        );
        spec
    };
    if new.workload.is_some() && fixed_part(old) != fixed_part(new) {
        let what = format!(
            "a change to a {} other than of its replicas, parallelism or suspension",
            new.kind
        );
        gaps.add(new.document.near("spec").place(), what);
    }
}

/// KubeRay leaves existing pods as they are, and the model does not follow what comes of that.
fn in_cluster_update(old: &RayCluster, new: &RayCluster, spec: &Document, gaps: &mut Gaps) {
    if old.autoscaling != new.autoscaling {
        gaps.add(
            spec.near("autoscalerOptions").place(),
            "a change to a running cluster's autoscaler",
        );
    }
    for group in &old.groups {
        if new.group(&group.name).is_none_or(|new| new.hosts != group.hosts) {
            let what =
                format!("the removal of the group {}, or a change to its numOfHosts", group.name);
            gaps.add(spec.near("workerGroupSpecs").place(), what);
        }
    }
}
