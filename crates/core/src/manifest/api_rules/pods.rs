//! The API server's commonest refusals of a pod, beyond those that reading a template finds.

use crate::{
    catalogue::keys,
    input::Document,
    manifest::{AFFINITY_TERMS, FoundTemplate, is_dns_label},
};
use itertools::Itertools;

use super::Refusals;

const NAME_RULE: &str = "a name is lower-case letters, digits and dashes, from 1 to 63 of them";
/// KubeRay adds these volumes to its pods.
const OF_KUBERAY: [&str; 3] = ["shared-mem", "ray-logs", "ray-token"];
const HANDLERS: [&str; 4] = ["exec", "httpGet", "tcpSocket", "grpc"];
/// These fields of a volume must not be empty.
const NAMES_OF_SOURCES: [&str; 5] = [
    "persistentVolumeClaim.claimName",
    "configMap.name",
    "secret.secretName",
    "csi.driver",
    "hostPath.path",
];

pub(super) fn check(object: &Document, pods: &FoundTemplate<'_>, refusals: &mut Refusals) {
    let spec = pods.template.get_or_ancestor("spec");
    refusals.unless_among(
        spec,
        "dnsPolicy",
        &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"],
    );
    for list in ["volumes", "resourceClaims"] {
        for item in spec.list(list) {
            refusals.unless_text(item, "name", is_dns_label, NAME_RULE);
        }
        for item in spec.list(list).iter().duplicates_by(|item| item.text("name")) {
            refusals.add(item, format!("another of the `{list}` has this name"));
        }
    }
    for volume in spec.list("volumes") {
        if volume
            .entries()
            .iter()
            .filter(|(key, source)| key != "name" && !source.is_null())
            .count()
            > 1
        {
            refusals.add(volume, "a volume has one source");
        }
        for path in NAMES_OF_SOURCES {
            refusals.unless_text(volume, path, |text| !text.is_empty(), "a volume needs this");
        }
    }
    for claim in spec.list("resourceClaims") {
        if claim.get("resourceClaimName").is_some()
            == claim.get("resourceClaimTemplateName").is_some()
        {
            refusals.add(
                claim,
                "a claim has either `resourceClaimName` or `resourceClaimTemplateName`",
            );
        }
    }
    if let Some(terms) = pods.template.get(AFFINITY_TERMS).filter(|it| it.items().is_empty()) {
        refusals.add(terms, "a required node affinity needs a term");
    }
    for expression in
        pods.template.list(AFFINITY_TERMS).iter().flat_map(|term| term.list("matchExpressions"))
    {
        check_expression(expression, refusals);
    }
    let volumes = volumes_of(object, spec);
    for container in pods.containers() {
        check_container(container, spec, refusals);
        check_mounts(container, &volumes, refusals);
    }
}

fn check_expression(expression: &Document, refusals: &mut Refusals) {
    let (operator, values) =
        (expression.text("operator").unwrap_or_default(), expression.list("values").len());
    let rule = match operator {
        "In" | "NotIn" if values == 0 => "needs `values`",
        "Exists" | "DoesNotExist" if values > 0 => "takes no `values`",
        "Gt" | "Lt" if values != 1 => "takes one value",
        _ => return,
    };
    refusals.add(expression, format!("the operator {operator} {rule}"));
}

fn check_container(container: &Document, pod: &Document, refusals: &mut Refusals) {
    refusals.unless_text(container, "name", is_dns_label, NAME_RULE);
    refusals.unless_among(container, "imagePullPolicy", &["Always", "IfNotPresent", "Never"]);
    for port in container.list("ports") {
        refusals.unless_within(port, "containerPort", 1..=65535);
        refusals.unless_among(port, "protocol", &["TCP", "UDP", "SCTP"]);
        let is_valid = |name: &str| {
            name.is_empty()
                || (name.len() <= 15 && is_dns_label(name) && name.contains(char::is_alphabetic))
        };
        refusals.unless_text(
            port,
            "name",
            is_valid,
            "a port's name is lower-case letters, digits and dashes, 15 at most",
        );
    }
    for variable in container.list("env") {
        let is_valid = |name: &str| !name.is_empty() && !name.contains('=');
        refusals.unless_text(variable, "name", is_valid, "a variable needs a name without `=`");
        if variable.text("value").is_some_and(|it| !it.is_empty())
            && variable.get("valueFrom").is_some()
        {
            refusals.add(variable, "a variable has either `value` or `valueFrom`");
        }
    }
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"]
        .iter()
        .filter_map(|it| container.get(it))
    {
        if HANDLERS.iter().filter(|handler| probe.get(handler).is_some()).count() != 1 {
            refusals.add(probe, format!("a probe has exactly one of {}", HANDLERS.join(", ")));
        }
    }
    let amounts = ["resources.limits", "resources.requests"].map(|side| container.fields(side));
    for (name, amount) in amounts.into_iter().flatten() {
        if !keys::is_extended(name)
            && !keys::is_storage(name)
            && ![keys::CPU, keys::MEMORY].contains(&name.as_str())
        {
            refusals.add(
                amount,
                format!("`{name}` is no resource of a container: an extended one has a domain"),
            );
        }
    }
    let claims =
        pod.list("resourceClaims").iter().filter_map(|claim| claim.text("name")).collect_vec();
    for claim in container.list("resources.claims") {
        let why = "the pod's `resourceClaims` have no entry of this name";
        refusals.unless_text(claim, "name", |name| claims.contains(&name), why);
    }
}

fn check_mounts(container: &Document, volumes: &[&str], refusals: &mut Refusals) {
    let mounts = container.list("volumeMounts");
    let has_unknown_names = volumes.iter().any(|name| name.contains(['$', '{']));
    for mount in mounts {
        refusals.unless_text(
            mount,
            "name",
            |name| has_unknown_names || volumes.contains(&name),
            "the pod has no volume of this name",
        );
        if mount.text("mountPath").is_none_or(str::is_empty) {
            refusals.add(mount.child_or_self("mountPath"), "a mount needs a `mountPath`");
        }
    }
    for mount in mounts.iter().duplicates_by(|mount| mount.text("mountPath")) {
        refusals.add(mount, "another volume is mounted at this path");
    }
}

/// Returns the names of a pod's volumes, with those that its controller adds.
fn volumes_of<'a>(object: &'a Document, pod: &'a Document) -> Vec<&'a str> {
    let of_policies =
        object.list("spec.volumeClaimPolicies").iter().flat_map(|it| it.list("templates"));
    let claims = ["spec.volumeClaimTemplates", "spec.leaderWorkerTemplate.volumeClaimTemplates"];
    let claims = claims.into_iter().flat_map(|path| object.list(path)).chain(of_policies);
    let is_of_ray = object.text("apiVersion").is_some_and(|api| api.starts_with("ray.io/"));
    let own = pod.list("volumes").iter().filter_map(|volume| volume.text("name"));
    own.chain(claims.filter_map(|claim| claim.text("metadata.name")))
        .chain(OF_KUBERAY.into_iter().filter(|_| is_of_ray))
        .collect()
}
