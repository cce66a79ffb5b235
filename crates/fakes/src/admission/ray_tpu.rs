//! Gives a Ray worker that asks for TPUs what GKE's Ray add-on would: its identity in its slice,
//! and the affinities that keep a replica on one slice.

use chipless_core::{
    catalogue::{keys, stable_hex},
    ray::{ReplicaHostIndex, kuberay},
    units::Name,
};
use itertools::{Itertools, iproduct};
use serde_json::json;

use super::{IncomingPod, push};

/// This label has one value for the hosts of a replica, which no other pod in any namespace has.
const REPLICA_KEY: &str = "chipless.test/replica";

/// The replica that a pod belongs to, and its place there.
pub struct TpuReplica {
    pub namespace: String,
    pub cluster: Name,
    pub group: Name,
    pub hosts: u32,
    pub host_index: ReplicaHostIndex,
}

impl IncomingPod {
    /// Returns the pod's replica and host index, if KubeRay has numbered it.
    pub fn labelled_host_index(&self) -> Option<ReplicaHostIndex> {
        let number = |label| self.labels.get(label)?.parse().ok();
        Some(ReplicaHostIndex {
            replica: number(kuberay::REPLICA_INDEX)?,
            host: number(kuberay::HOST_INDEX).unwrap_or(0),
        })
    }

    pub(super) fn add_ray_tpu_identity(&mut self, replica: &TpuReplica) {
        let name = replica.host_index.tpu_name(&replica.group);
        if self.labelled_host_index().is_none() {
            self.json["metadata"]["labels"][kuberay::GKE_REPLICA] = name.as_str().into();
        }
        self.json["metadata"]["labels"][keys::WORKER_ID] =
            replica.host_index.host.to_string().into();
        if replica.hosts > 1 {
            self.json["spec"]["hostname"] = replica.hostname(replica.host_index).into();
            self.json["spec"]["subdomain"] = replica.subdomain().into();
            let name = self.labels.get(kuberay::REPLICA_NAME).map_or(name.as_str(), |name| name);
            let full_name = format!("{}/{}/{name}", replica.namespace, replica.cluster);
            self.keep_to_one_slice(stable_hex(&full_name, 16));
        }
        let containers = self.tpu_containers();
        for (process, &container) in (0..).zip(&containers) {
            if self.spec.containers[container].env("TPU_DEVICE_PLUGIN_HOST_IP").is_none() {
                let source = json!({"fieldRef": {"fieldPath": "status.hostIP"}});
                let host_ip = json!({"name": "TPU_DEVICE_PLUGIN_HOST_IP", "valueFrom": source});
                push(&mut self.json["spec"]["containers"][container]["env"], host_ip);
            }
            let env = self.tpu_env(replica, container, process, containers.len() as u32);
            self.add_missing_env(container, env);
        }
    }

    /// Returns the variables of one TPU container. Only tpu7x can run several TPU `processes` on a
    /// host, one in each container.
    fn tpu_env(
        &self,
        replica: &TpuReplica,
        container: usize,
        process: u32,
        processes: u32,
    ) -> Vec<(&'static str, String)> {
        let host_index = replica.host_index;
        let is_tpu7x = self
            .spec
            .node_selector
            .get(keys::TPU_ACCELERATOR)
            .is_some_and(|label| &**label == "tpu7x");
        let hosts =
            (0..replica.hosts).map(|host| replica.address(ReplicaHostIndex { host, ..host_index }));
        let mut env = vec![
            ("TPU_WORKER_ID", (host_index.host * processes + process).to_string()),
            ("TPU_NAME", host_index.tpu_name(&replica.group)),
            ("TPU_DEVICE_PLUGIN_ADDR", "$(TPU_DEVICE_PLUGIN_HOST_IP):2112".into()),
        ];
        if replica.hosts > 1 {
            env.push(("TPU_WORKER_HOSTNAMES", hosts.clone().join(",")));
        }
        if replica.hosts > 1 && is_tpu7x {
            let addresses = iproduct!(hosts, 0..processes)
                .map(|(host, process)| format!("{host}:{}", 8471 + process));
            env.push(("TPU_PROCESS_ADDRESSES", addresses.format(",").to_string()));
            env.push(("TPU_PROCESS_PORT", (8471 + process).to_string()));
        }
        if self.spec.containers[container].env("MEGASCALE_NUM_SLICES").is_some() {
            let coordinator =
                replica.address(ReplicaHostIndex::default()) + if is_tpu7x { ":8081" } else { "" };
            env.push(("MEGASCALE_SLICE_ID", host_index.replica.to_string()));
            env.push(("MEGASCALE_COORDINATOR_ADDRESS", coordinator));
            env.push(("MEGASCALE_PORT", (8081 + process).to_string()));
        }
        env
    }

    /// Requires the node pool of the pod's own replica, and forbids that of any other replica.
    fn keep_to_one_slice(&mut self, replica: String) {
        let key_is =
            |operator: &str| json!({"key": REPLICA_KEY, "operator": operator, "values": [replica]});
        let siblings = json!([key_is("In")]);
        let others = json!([{"key": REPLICA_KEY, "operator": "Exists"}, key_is("NotIn")]);
        for (kind, expressions) in [("podAffinity", siblings), ("podAntiAffinity", others)] {
            let term = json!({
                "labelSelector": {"matchExpressions": expressions},
                "namespaceSelector": {},
                "topologyKey": keys::NODE_POOL,
            });
            let affinity = &mut self.json["spec"]["affinity"][kind];
            push(&mut affinity["requiredDuringSchedulingIgnoredDuringExecution"], term);
        }
        self.json["metadata"]["labels"][REPLICA_KEY] = replica.into();
    }
}

impl TpuReplica {
    fn hostname(&self, host_index: ReplicaHostIndex) -> String {
        format!("{}-{}-{}", self.group.to_lowercase(), host_index.replica, host_index.host)
    }

    fn subdomain(&self) -> String {
        format!("{}-headless", self.cluster)
    }

    fn address(&self, host_index: ReplicaHostIndex) -> String {
        format!("{}.{}", self.hostname(host_index), self.subdomain())
    }
}
