//! What GKE and its Ray add-on give a pod that asks for TPUs.

use chipless_core::{
    catalogue::{keys, stable_hex},
    manifest::PodRequirements,
    ray::{ReplicaHostIndex, kuberay},
    units::Name,
};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::{IncomingPod, push};

/// The same for the hosts of one replica, and for no other pod in any namespace.
const REPLICA_KEY: &str = "chipless.test/replica";

/// What admission must be told about a pod's replica.
pub struct Replica {
    pub namespace: String,
    pub cluster: Name,
    pub group: Name,
    pub hosts: u32,
    pub host_index: ReplicaHostIndex,
}

impl IncomingPod {
    /// The pod's place, if KubeRay has numbered it.
    pub fn labelled_host_index(&self) -> Option<ReplicaHostIndex> {
        let number = |label| self.labels.get(label)?.parse().ok();
        Some(ReplicaHostIndex {
            replica: number(kuberay::REPLICA_INDEX)?,
            host: number(kuberay::HOST_INDEX).unwrap_or(0),
        })
    }

    pub(super) fn identify(&mut self, replica: &Replica) {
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
            self.keep_to_one_slice(stable_hex(
                &format!("{}/{}/{name}", replica.namespace, replica.cluster),
                16,
            ));
        }
        let containers = self
            .spec
            .containers
            .iter()
            .positions(|container| container.tpus().is_some())
            .collect_vec();
        for (process, &container) in (0..).zip(&containers) {
            if self.spec.containers[container].env("TPU_DEVICE_PLUGIN_HOST_IP").is_none() {
                let host_ip = json!({"name": "TPU_DEVICE_PLUGIN_HOST_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}});
                push(&mut self.json["spec"]["containers"][container]["env"], host_ip);
            }
            let is_multislice =
                self.spec.containers[container].env("MEGASCALE_NUM_SLICES").is_some();
            self.default_env(
                container,
                self.tpu_env(replica, process, containers.len() as u32, is_multislice),
            );
        }
    }

    /// What GKE gives the pods of an Indexed Job that has a subdomain and spans a slice.
    pub(super) fn identify_in_job(&mut self) {
        let (job, index) = (self.labels.get(keys::JOB_NAME), self.labels.get(keys::JOB_INDEX));
        let hosts = PodRequirements::of(&self.spec).slice_hosts().filter(|&hosts| hosts > 1);
        let (Some(job), Some(index), Some(subdomain), Some(hosts)) =
            (job, index, &self.spec.subdomain, hosts)
        else {
            return;
        };
        let names = (0..hosts).map(|host| format!("{job}-{host}.{subdomain}")).join(",");
        let env = [("TPU_WORKER_ID", index.to_string()), ("TPU_WORKER_HOSTNAMES", names)];
        for container in
            self.spec.containers.iter().positions(|it| it.tpus().is_some()).collect_vec()
        {
            self.default_env(container, env.clone());
        }
    }

    /// Only tpu7x can run several TPU `processes` on a host, one to a container.
    fn tpu_env(
        &self,
        replica: &Replica,
        process: u32,
        processes: u32,
        is_multislice: bool,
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
        if is_multislice {
            let coordinator =
                replica.address(ReplicaHostIndex::default()) + if is_tpu7x { ":8081" } else { "" };
            env.push(("MEGASCALE_SLICE_ID", host_index.replica.to_string()));
            env.push(("MEGASCALE_COORDINATOR_ADDRESS", coordinator));
            env.push(("MEGASCALE_PORT", (8081 + process).to_string()));
        }
        env
    }

    /// Draws the pod to its siblings' node pool, and keeps it from any other replica's.
    fn keep_to_one_slice(&mut self, replica: String) {
        let term = |expressions: Value| json!({"labelSelector": {"matchExpressions": expressions}, "namespaceSelector": {}, "topologyKey": keys::NODE_POOL});
        let is =
            |operator: &str| json!({"key": REPLICA_KEY, "operator": operator, "values": [replica]});
        let others = json!([{"key": REPLICA_KEY, "operator": "Exists"}, is("NotIn")]);
        for (kind, term) in
            [("podAffinity", term(json!([is("In")]))), ("podAntiAffinity", term(others))]
        {
            push(
                &mut self.json["spec"]["affinity"][kind]["requiredDuringSchedulingIgnoredDuringExecution"],
                term,
            );
        }
        self.json["metadata"]["labels"][REPLICA_KEY] = replica.into();
    }
}

impl Replica {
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
