//! This module gathers the objects and logs that help to debug a failed run.

use chipless_core::{
    driver::{Attempt, Error, Evidence},
    input::to_yaml,
    manifest::{Kind, workload_kinds::WORKLOAD_KINDS},
    stack::{NAMESPACE, PinnedController},
};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
};
use serde_json::json;

use super::{ClusterConnection, Containers, blockers::Blockers, writes};

/// Returns the kinds to save. Secrets and ConfigMaps are left out, since they may hold credentials.
fn kinds() -> impl Iterator<Item = Kind> {
    let workloads = WORKLOAD_KINDS.iter().map(|kind| kind.name);
    let of_controllers = PinnedController::all().flat_map(|controller| controller.kinds).copied();
    ["Event", "Node"].into_iter().chain(workloads).chain(of_controllers).unique().map(Kind::named)
}

pub async fn gather(
    connection: &ClusterConnection,
    containers: Containers,
) -> Result<Evidence, Error> {
    let client = &connection.client;
    let mut evidence = Evidence::default();
    let Some(namespace) = connection.scope.single() else { return Ok(evidence) };
    let mut blockers = Blockers::default();
    for kind in kinds() {
        let Ok((api, _)) = writes::api_for(client, namespace, &kind).await else { continue };
        let mut objects =
            api.list(&ListParams::default()).await.trying_to(format!("list {kind}s"))?.items;
        for object in &mut objects {
            object.metadata.managed_fields = None;
        }
        blockers.read(&kind, &objects);
        if !objects.is_empty() {
            evidence.files.push((format!("{kind}s.yaml").to_lowercase(), to_yaml(&json!(objects))));
        }
    }
    evidence.blockers = blockers.into_messages();
    if containers == Containers::None {
        return Ok(evidence);
    }
    for namespace in [namespace, NAMESPACE] {
        let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
        for pod in pods.list(&ListParams::default()).await.trying_to("list the pods")? {
            let name = pod.name_any();
            let spec = pod.spec.ok_or("it has no spec").trying_to(format!("read pod {name}"))?;
            for (container, previous) in itertools::iproduct!(&spec.containers, [false, true]) {
                let params = LogParams {
                    container: Some(container.name.clone()),
                    previous,
                    tail_lines: Some(Evidence::LINES as i64),
                    ..LogParams::default()
                };
                if let Ok(log) = pods.logs(&name, &params).await {
                    let suffix = if previous { ".previous" } else { "" };
                    evidence.files.push((format!("{name}.{}{suffix}.log", container.name), log));
                }
            }
        }
    }
    Ok(evidence)
}
