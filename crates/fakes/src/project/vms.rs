//! Takes a VM or a slice through its life: it is created, may be preempted, and is deleted.

use std::{net::Ipv4Addr, sync::Arc};

use chipless_core::{
    fleet::{DrainReason, Host, Node},
    observation::{Author, Change, GroupId, Pod, Role, Vm, VmState, Worker},
    ray::RayCluster,
    units::{Labels, Name},
};

use super::{FakeProject, delays};
use crate::{EffectTarget, kubelet::StopReason};

// Ray puts these labels on each VM.
const NODE_TYPE: &str = "ray-user-node-type";
const NODE_KIND: &str = "ray-node-type";
const STATUS: &str = "ray-node-status";

const FIRST_INTERNAL: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 2);
/// This range is set aside for tests of networks.
const FIRST_EXTERNAL: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);

pub struct Instance {
    pub vm: Vm,
    pub hosts: Vec<Host>,
    pub labels: Labels,
    pub is_head: bool,
    /// Whether Ray's last listing stopped before it came to this one.
    pub is_on_a_later_page: bool,
    is_deleted_if_preempted: bool,
    first_address: u32,
}

/// What Ray asks for.
pub struct Order {
    pub cloud_name: Name,
    pub labels: Labels,
    pub is_deleted_if_preempted: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum VmTimer {
    /// The GCS notices that the named host has stopped answering.
    RayletMissed(Name),
    /// The VM or slice of this name is gone.
    Deleted(Name),
}

impl Instance {
    /// Returns the internal and the external address of one of its hosts.
    pub fn addresses_of(&self, host: &Host) -> [Ipv4Addr; 2] {
        let offset = self.first_address + host.position;
        [FIRST_INTERNAL, FIRST_EXTERNAL].map(|first| (first.to_bits() + offset).into())
    }

    pub fn is_a_tpu(&self) -> bool {
        self.hosts[0].slice().is_some()
    }

    fn pod_on(&self, host: &Host, cluster: &RayCluster) -> Pod {
        let (role, template) = match cluster.group(&self.vm.group.group).filter(|_| !self.is_head) {
            None => (Role::Head { cluster: cluster.name.clone() }, &cluster.head),
            Some(group) => {
                let worker = Worker {
                    group: self.vm.group.clone(),
                    replica: self.vm.name.clone(),
                    replica_index: Some(host.number),
                    worker_id: Some(host.position),
                };
                (Role::Worker(worker), &group.template)
            }
        };
        Pod::new(host.name.clone(), role, template)
    }
}

impl FakeProject {
    /// Returns the name of the new VM or slice in the fleet, or why the cloud has none to give.
    pub(super) fn create(&mut self, order: Order) -> Result<Name, Name> {
        let Order { cloud_name, labels, is_deleted_if_preempted } = order;
        let label = |key| labels.get(key).cloned().unwrap_or_default();
        let cluster = self.cluster().ok_or("the cluster has been deleted")?.clone();
        let pool =
            &cluster.pool_of(&label(NODE_TYPE)).ok_or("there is no such node type")?.spec.name;
        let made = self.made.entry(pool.clone()).or_default();
        let hosts = self.fakes.cloud.order_vm(self.now, &self.world, pool, *made)?;
        *made += 1;
        let vm = Vm {
            name: hosts[0].unit.clone(),
            cloud_name,
            group: GroupId { cluster: cluster.name.clone(), group: label(NODE_TYPE) },
            hosts: hosts.len() as u32,
            state: VmState::Creating,
            ray_status: label(STATUS),
            is_unlisted: false,
        };
        let instance = Instance {
            vm: vm.clone(),
            hosts,
            is_head: label(NODE_KIND) == "head",
            labels,
            is_on_a_later_page: false,
            is_deleted_if_preempted,
            first_address: self.addresses_given,
        };
        self.addresses_given += vm.hosts;
        let pods: Vec<_> =
            instance.hosts.iter().map(|host| instance.pod_on(host, &cluster)).collect();
        self.instances.push(instance);
        self.publish(Change::Vm(vm.clone().into()));
        self.count_replicas(Author::Autoscaler);
        for pod in pods {
            self.publish(Change::Pod(pod.into()));
        }
        Ok(vm.name)
    }

    pub(super) fn set_labels(&mut self, index: usize, labels: Labels) {
        self.edit_vm(index, |instance| {
            instance.vm.ray_status = labels.get(STATUS).cloned().unwrap_or_default();
            instance.labels = labels;
        });
    }

    pub(super) fn delete(&mut self, index: usize, author: Author) {
        let Instance { vm, hosts, .. } = &self.instances[index];
        let (was_preempted, hosts) = (vm.state == VmState::Preempted, hosts.clone());
        self.timers.plan_after(self.now, delays::DELETE, VmTimer::Deleted(vm.name.clone()));
        self.edit_vm(index, |instance| instance.vm.state = VmState::Deleting);
        self.count_replicas(author);
        for host in hosts {
            self.edit_pod(&host.name, |pod| pod.terminating = true);
            // A host that is down cannot tell the GCS that it is leaving.
            if !was_preempted && self.is_up(&host) {
                self.end_ray(&host.name, StopReason::Terminated);
            }
        }
    }

    /// Deletes the VMs and slices that have these hosts, as someone other than Ray would.
    pub(super) fn delete_vms_of(&mut self, hosts: &[Name]) {
        for name in hosts {
            self.edit_pod(name, |pod| pod.terminating = true);
            if let Some(index) = self.index_of_host(name) {
                self.delete(index, Author::Step);
            }
        }
    }

    /// Follows what the cloud has done to one host.
    pub(super) fn follow_node(&mut self, node: &Node) {
        let Some(index) = self.index_of_host(&node.name) else { return };
        self.edit_pod(&node.name, |pod| pod.node = Some(node.name.clone()));
        let missed = VmTimer::RayletMissed(node.name.clone());
        if node.is_in_service() {
            self.timers.cancel(&missed);
        } else {
            self.timers.plan_after(self.now, delays::RAYLET_MISSED, missed);
        }
        let Instance { vm, hosts, is_deleted_if_preempted, .. } = &self.instances[index];
        let is_preempted = node.disruptions.drain_reason == Some(DrainReason::Preemption);
        if is_preempted && vm.is_alive() {
            let is_deleted = *is_deleted_if_preempted;
            self.edit_vm(index, |instance| instance.vm.state = VmState::Preempted);
            self.count_replicas(Author::Step);
            if is_deleted {
                self.delete(index, Author::Step);
            }
        } else if vm.state == VmState::Creating && hosts.iter().rev().all(|host| self.is_up(host)) {
            self.edit_vm(index, |instance| instance.vm.state = VmState::Ready);
        }
    }

    pub(super) fn fire(&mut self, timer: VmTimer) {
        match timer {
            VmTimer::RayletMissed(host) => {
                self.end_ray(&host, StopReason::Exited);
                if self.world.pods.get(&host).is_some_and(|pod| pod.terminating) {
                    self.publish(Change::PodGone(host));
                }
            }
            VmTimer::Deleted(name) => {
                let Some(index) = self.instances.iter().position(|it| it.vm.name == name) else {
                    return;
                };
                let Instance { hosts, .. } = self.instances.remove(index);
                for host in &hosts {
                    self.publish(Change::PodGone(host.name.clone()));
                }
                self.fakes.cloud.release_vm(self.now, &self.world, &hosts[0]);
                self.fakes.nodes.queues.publish(Change::VmGone(name));
            }
        }
    }

    pub(super) fn end_ray(&mut self, host: &str, reason: StopReason) {
        if let Some(pod) = self.world.pods.get(host) {
            self.fakes.nodes.end_ray(self.now, pod, reason);
        }
    }

    pub(super) fn is_up(&self, host: &Host) -> bool {
        self.world.nodes.get(&host.name).is_some_and(|node| node.is_in_service())
    }

    pub(super) fn edit_vm(&mut self, index: usize, edit: impl FnOnce(&mut Instance)) {
        edit(&mut self.instances[index]);
        self.publish(Change::Vm(Arc::new(self.instances[index].vm.clone())));
    }

    fn count_replicas(&mut self, author: Author) {
        if let Some(cluster) = self.cluster() {
            self.set_cluster(RayCluster::clone(cluster), author);
        }
    }

    fn index_of_host(&self, name: &str) -> Option<usize> {
        self.instances.iter().position(|it| it.hosts.iter().any(|host| host.name == name))
    }
}
