//! What the model leaves out. A field is named here as understood, or else it is named to the user.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::{autoscaler::Settings, fields};
use crate::{
    catalogue::keys,
    input::Document,
    manifest::{
        AutoscalerVersion, Manifest, Needs, RayCluster, ray,
        workload::{Job, Workload},
    },
    scenario::{Action, AddOn, RayAction, RayVersion, Scenario, Stack, Verb},
};

/// Kinds that have no bearing on placement or scaling.
const INERT_KINDS: &str =
    "ConfigMap Secret Service ServiceAccount Role RoleBinding Ingress PodMonitor ServiceMonitor";

const CLUSTER: &str = "rayVersion suspend enableInTreeAutoscaling autoscalerOptions headGroupSpec workerGroupSpecs \
    authOptions headServiceAnnotations";
const AUTOSCALER: &str = "version idleTimeoutSeconds upscalingMode env resources image imagePullPolicy securityContext volumeMounts";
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

/// Variables that change how a Ray node presents itself.
const NODE_VARIABLES: &str = "TPU_NAME TPU_WORKER_ID TPU_ACCELERATOR_TYPE RAY_OVERRIDE_RESOURCES";

/// Everything in a scenario that would make the model's answer a guess.
pub fn gaps(scenario: &Scenario) -> Vec<String> {
    let mut gaps = Gaps::default();
    let stack = &scenario.stack;
    if stack.ray != RayVersion::default() {
        gaps.0.push(format!("Ray {} (only {})", stack.ray, RayVersion::default()));
    }
    let gates = stack.gates().into_keys().filter(|gate| *gate != Stack::MULTI_HOST_INDEXING);
    gaps.0.extend(gates.map(|gate| format!("the feature gate {gate}")));

    for step in &scenario.steps {
        if let Verb::Act(Action::Ray(RayAction::Create(set))) = &step.verb
            && set.claims.iter().any(|claim| ray::footprint(&claim.resources) != *claim.resources)
        {
            gaps.0
                .push(format!("a share of a GPU that does not divide it evenly ({})", step.place));
        }
    }

    let add_ons = stack.add_ons.iter().filter(|add_on| **add_on != AddOn::JobSet);
    gaps.0.extend(add_ons.map(|add_on| format!("the add-on {add_on}")));
    let strangers = scenario.queries().filter(|query| !fields::models_the_kind_of(query));
    gaps.0
        .extend(strangers.map(|query| format!("the state of a {} ({})", query.kind, query.place)));

    let mut applied = BTreeMap::new();
    for step in &scenario.steps {
        for manifest in step.manifests() {
            gaps.in_manifest(manifest);
            applied
                .insert((&manifest.kind, &manifest.name), manifest)
                .into_iter()
                .for_each(|old| gaps.in_update(old, manifest));
        }
        match &step.verb {
            Verb::Act(Action::Delete { kind, name }) if applied.remove(&(kind, name)).is_some() => {
            }
            Verb::Act(
                Action::Delete { kind, name } | Action::Patch { kind, name, outcome: None, .. },
            ) => {
                gaps.0.push(format!(
                    "a change to {kind} {name}, which no step applies ({})",
                    step.place
                ));
            }
            _ => {}
        }
    }
    gaps.0.into_iter().unique().collect()
}

/// The same, for one object.
pub fn gaps_in(manifest: &Manifest) -> Vec<String> {
    let mut gaps = Gaps::default();
    gaps.in_manifest(manifest);
    gaps.0
}

/// The objects that sim accepts and does nothing with.
pub fn inert_objects(scenario: &Scenario) -> impl Iterator<Item = &Manifest> {
    scenario.manifests().filter(|manifest| lists(INERT_KINDS, &manifest.kind.name))
}

/// Misspelt, so that Ray would not start, or one that KubeRay refuses.
fn is_odd_flag(flag: &str) -> bool {
    flag.contains('_') || flag.starts_with('-') || ["num-cpu", "num-gpu", "labels"].contains(&flag)
}

fn has_a_host_to_itself(pod: &Document) -> bool {
    pod.parse().is_ok_and(|spec| Needs::of(&spec).wants_tpus())
}

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().contains(&word)
}

#[derive(Default)]
struct Gaps(Vec<String>);

impl Gaps {
    fn add(&mut self, at: &Document, what: &str) {
        self.0.push(format!("{what} ({})", at.place()));
    }

    fn fields_beyond(&mut self, understood: &str, document: Option<&Document>) {
        for (field, value) in document.map_or(&[][..], Document::entries) {
            let is_unset = value.is_null() || value.value() == false;
            if !lists(understood, field) && !is_unset {
                self.add(value, &format!("the field `{field}`"));
            }
        }
    }

    fn field(&mut self, document: &Document, path: &str) {
        if let Some(found) = document.get(path) {
            self.add(found, &format!("the field `{path}`"));
        }
    }

    fn in_manifest(&mut self, manifest: &Manifest) {
        let (object, spec) = (&manifest.document, manifest.document.get("spec"));
        self.queue_labels(object);
        match (&manifest.workload, manifest.ray_spec()) {
            (_, Some((cluster, spec))) => self.in_cluster(cluster, spec),
            (Some(Workload::Pod(_)), _) => self.in_template(object),
            (Some(Workload::Deployment(_)), _) => {
                self.fields_beyond(DEPLOYMENT, spec);
                self.in_template(object.near("spec.template"));
            }
            (Some(Workload::Job(job)), _) => self.in_job(job, object),
            (Some(Workload::JobSet(set)), _) => {
                self.fields_beyond(JOB_SET, spec);
                self.fields_beyond("maxRestarts", object.get("spec.failurePolicy"));
                for (member, document) in set.members.iter().zip(object.list("spec.replicatedJobs"))
                {
                    self.fields_beyond("name groupName replicas template", Some(document));
                    self.in_job(&member.job, document.near("template"));
                }
            }
            _ if lists(INERT_KINDS, &manifest.kind.name) => {}
            _ => self.add(object.near("kind"), &format!("the kind {}", manifest.kind)),
        }
    }

    fn in_job(&mut self, job: &Job, object: &Document) {
        self.fields_beyond(JOB, object.get("spec"));
        self.in_template(object.near("spec.template"));
        if job.exclusive.as_deref().is_some_and(|label| label != keys::NODE_POOL || !job.is_indexed)
        {
            self.add(object, "exclusive placement, except of an Indexed Job by node pool");
        }
    }

    fn in_cluster(&mut self, cluster: &RayCluster, spec: &Document) {
        self.fields_beyond(CLUSTER, Some(spec));
        if let Some(options) = &cluster.autoscaling {
            self.fields_beyond(AUTOSCALER, spec.get("autoscalerOptions"));
            if options.version == Some(AutoscalerVersion::V1) {
                self.add(spec.near("autoscalerOptions.version"), "autoscaler v1");
            }
            for variable in options.env.keys().filter(|variable| variable.contains("AUTOSCALER")) {
                if !Settings::VARIABLES.contains(&variable.as_str())
                    || options.setting(variable).is_none()
                {
                    self.add(
                        spec.near("autoscalerOptions.env"),
                        &format!("{variable}={}", options.env[variable]),
                    );
                }
            }
        }
        let head = (HEAD, spec.near("headGroupSpec"), &cluster.head);
        let workers = spec.list("workerGroupSpecs").iter().zip(&cluster.groups);
        for (understood, group, template) in
            workers.map(|(document, group)| (WORKERS, document, &group.template)).chain([head])
        {
            self.fields_beyond(understood, Some(group));
            self.in_template(group.near("template"));
            self.in_ray_pod(group.near("template.spec"));
            let flags = group.get("rayStartParams").map_or(&[][..], Document::entries);
            for (flag, value) in flags.iter().filter(|(flag, _)| is_odd_flag(flag)) {
                self.add(value, &format!("the flag `{flag}`"));
            }
            if cluster.autoscaling.is_some() && !template.ray_resources.contains_key(ray::CPU) {
                self.add(group, "a group whose first container has no CPU figure, on which Ray's autoscaler fails");
            }
        }
    }

    fn in_template(&mut self, template: &Document) {
        let pod = template.near("spec");
        self.queue_labels(template);
        self.fields_beyond(POD, Some(pod));
        for affinity in ["podAffinity", "podAntiAffinity"] {
            self.field(
                pod,
                &format!("affinity.{affinity}.requiredDuringSchedulingIgnoredDuringExecution"),
            );
        }
        for term in pod.list("affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms") {
            self.field(term, "matchFields");
        }
        for volume in pod.list("volumes") {
            ["persistentVolumeClaim", "ephemeral"]
                .into_iter()
                .for_each(|source| self.field(volume, source));
        }
        for container in pod.list("containers").iter().chain(pod.list("initContainers")) {
            self.fields_beyond(CONTAINER, Some(container));
            self.fields_beyond("limits requests", container.get("resources"));
            container.list("ports").iter().for_each(|port| self.field(port, "hostPort"));
            // On the host's network, every port is a host port.
            if pod.get("hostNetwork").is_some_and(|it| it.value() == true)
                && !container.list("ports").is_empty()
                && !has_a_host_to_itself(pod)
            {
                self.add(container.near("ports"), "ports on the host's network");
            }
        }
    }

    fn in_ray_pod(&mut self, pod: &Document) {
        for container in pod.list("containers").iter().chain(pod.list("initContainers")) {
            for name in container.list("env").iter().filter_map(|variable| variable.get("name")) {
                if let Some(variable) =
                    name.as_str().filter(|variable| lists(NODE_VARIABLES, variable))
                {
                    self.add(name, &format!("a container's own {variable}"));
                }
            }
        }
        for container in pod.list("containers").iter().take(1) {
            let words = ["command", "args"].into_iter().flat_map(|field| container.list(field));
            if let Some(word) = words
                .into_iter()
                .find(|word| word.as_str().is_some_and(|word| word.contains("ray start")))
            {
                self.add(word, "a container's own `ray start`");
            }
        }
    }

    /// Labels that hand admission or scheduling to another controller.
    fn queue_labels(&mut self, object: &Document) {
        for (label, value) in object.get("metadata.labels").map_or(&[][..], Document::entries) {
            if ["kueue", "volcano", "yunikorn", "scheduler", "gang-scheduling"]
                .iter()
                .any(|word| label.contains(word))
            {
                self.add(value, &format!("the label {label}"));
            }
        }
    }

    fn in_update(&mut self, old: &Manifest, new: &Manifest) {
        if let Some((old, (new, spec))) = old.ray_cluster.as_ref().zip(new.ray_spec()) {
            return self.in_cluster_update(old, new, spec);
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
            self.add(new.document.near("spec"), &what);
        }
    }

    /// KubeRay leaves existing pods as they are, and the model does not follow what comes of that.
    fn in_cluster_update(&mut self, old: &RayCluster, new: &RayCluster, spec: &Document) {
        if old.autoscaling != new.autoscaling {
            self.add(spec.near("autoscalerOptions"), "a change to a running cluster's autoscaler");
        }
        for group in &old.groups {
            if new.group(&group.name).is_none_or(|new| new.hosts != group.hosts) {
                let what = format!(
                    "the removal of the group {}, or a change to its numOfHosts",
                    group.name
                );
                self.add(spec.near("workerGroupSpecs"), &what);
            }
        }
    }
}
