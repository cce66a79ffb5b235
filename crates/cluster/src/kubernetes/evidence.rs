//! What a cluster can tell of a run that failed on it.

use chipless_core::{
    driver::{Attempt, Error, Evidence},
    input::to_yaml,
    manifest::{Kind, workload_kinds::WORKLOAD_KINDS},
    stack::{Controller, NAMESPACE},
};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
};
use serde_json::json;

use super::{Containers, Session, writes};

/// Secrets and ConfigMaps are left out, since they may hold credentials.
fn kinds() -> impl Iterator<Item = Kind> {
    let workloads = WORKLOAD_KINDS.iter().map(|kind| kind.name);
    let of_controllers = Controller::all().flat_map(|controller| controller.kinds).copied();
    ["Event", "Node"].into_iter().chain(workloads).chain(of_controllers).unique().map(Kind::named)
}

pub async fn gather(session: &Session, containers: Containers) -> Result<Evidence, Error> {
    let (client, mut evidence) = (&session.client, Evidence::default());
    let Some(namespace) = session.scope.single() else { return Ok(evidence) };
    for kind in kinds() {
        let Ok((api, _)) = writes::api_for(client, namespace, &kind).await else { continue };
        let mut objects =
            api.list(&ListParams::default()).await.trying_to(format!("list {kind}s"))?.items;
        objects.iter_mut().for_each(|object| object.metadata.managed_fields = None);
        // Only events tell of a Secret, a claim or a service account that is missing.
        let warnings = objects
            .iter()
            .filter(|it| it.data["type"] == "Warning")
            .filter_map(|it| it.data["message"].as_str());
        evidence.blockers.extend(
            warnings.filter(|it| it.contains("not found")).unique().take(4).map(String::from),
        );
        if !objects.is_empty() {
            evidence.files.push((format!("{kind}s.yaml").to_lowercase(), to_yaml(&json!(objects))));
        }
    }
    for namespace in [namespace, NAMESPACE].into_iter().filter(|_| containers == Containers::Real) {
        let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
        for pod in pods.list(&ListParams::default()).await.trying_to("list the pods")? {
            let (name, spec) = (pod.name_any(), pod.spec.unwrap_or_default());
            for (container, previous) in itertools::iproduct!(&spec.containers, [false, true]) {
                let params = LogParams {
                    container: Some(container.name.clone()),
                    previous,
                    tail_lines: Some(Evidence::LINES as i64),
                    ..LogParams::default()
                };
                let file = format!(
                    "{name}.{}{}.log",
                    container.name,
                    if previous { ".previous" } else { "" }
                );
                evidence.files.extend(pods.logs(&name, &params).await.ok().map(|log| (file, log)));
            }
        }
    }
    Ok(evidence)
}
