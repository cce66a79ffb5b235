//! What the model leaves out. A field is named here as understood, or else it is named to the user.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::autoscaler::Settings;
use crate::{
    input::Document,
    manifest::{AutoscalerVersion, Manifest, RayCluster, ray},
    scenario::{Action, RayVersion, Scenario, Stack, Verb},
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
const POD: &str = "containers initContainers nodeSelector affinity tolerations volumes restartPolicy serviceAccountName \
    serviceAccount automountServiceAccountToken imagePullSecrets securityContext dnsPolicy dnsConfig hostAliases hostIPC \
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
        if let Verb::Act(Action::CreateActors(set)) = &step.verb
            && ray::footprint(&set.resources) != *set.resources
        {
            gaps.0
                .push(format!("a share of a GPU that does not divide it evenly ({})", step.place));
        }
    }

    let mut applied = BTreeMap::new();
    for Manifest { kind, document, ray_cluster, .. } in scenario.manifests() {
        match ray_cluster {
            Some(cluster) => {
                gaps.in_cluster(cluster, document);
                applied
                    .insert(&cluster.name, cluster)
                    .into_iter()
                    .for_each(|old| gaps.in_update(old, cluster, document));
            }
            None if lists(INERT_KINDS, kind) => {}
            None => gaps.add(document.near("kind"), &format!("the kind {kind}")),
        }
    }
    gaps.0.into_iter().unique().collect()
}

/// The objects that sim accepts and does nothing with.
pub fn inert_objects(scenario: &Scenario) -> impl Iterator<Item = &Manifest> {
    scenario.manifests().filter(|manifest| lists(INERT_KINDS, &manifest.kind))
}

/// Misspelt, so that Ray would not start, or one that KubeRay refuses.
fn is_odd_flag(flag: &str) -> bool {
    flag.contains('_') || flag.starts_with('-') || ["num-cpu", "num-gpu", "labels"].contains(&flag)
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

    fn in_cluster(&mut self, cluster: &RayCluster, document: &Document) {
        let spec = document.near("spec");
        self.fields_beyond(CLUSTER, Some(spec));
        self.queue_labels(document);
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

    /// KubeRay leaves existing pods as they are, and the model does not follow what comes of that.
    fn in_update(&mut self, old: &RayCluster, new: &RayCluster, document: &Document) {
        if old.autoscaling != new.autoscaling {
            self.add(
                document.near("spec.autoscalerOptions"),
                "a change to a running cluster's autoscaler",
            );
        }
        for group in &old.groups {
            if new.group(&group.name).is_none_or(|new| new.hosts != group.hosts) {
                let what = format!(
                    "the removal of the group {}, or a change to its numOfHosts",
                    group.name
                );
                self.add(document.near("spec.workerGroupSpecs"), &what);
            }
        }
    }
}
