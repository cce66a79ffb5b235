//! A pod's life in the simulation, from the operator's order to its removal.

use std::sync::Arc;

use rand::seq::IndexedRandom;

use super::{Error, Event, MAX_PODS, Simulation, delays};
use crate::{
    fake::{Slot, kubelet},
    manifest::{Group, RayCluster, Template},
    model::{
        operator::{self, Order},
        scheduler::Sweep,
    },
    observation::{Change, Phase, Pod, Role, Worker},
    units::Name,
};

/// What a pod is made of, beyond what can be observed.
pub struct Record {
    pub template: Arc<Template>,
    pub group: Name,
    pub slot: Slot,
    /// Its init container waits for the head.
    pub is_waiting: bool,
}

impl Simulation {
    pub(super) fn reconcile(&mut self, name: &Name) -> Result<(), Error> {
        let Some(cluster) = self.world.cluster(name).cloned() else { return Ok(()) };
        if cluster
            .groups
            .iter()
            .map(|group| cluster.desired_pods(group))
            .fold(0, usize::saturating_add)
            > MAX_PODS
        {
            return Err(Error::Refused(format!(
                "RayCluster {name} asks for more than sim's limit of {MAX_PODS} pods"
            )));
        }
        for order in operator::reconcile(&self.world, &cluster, self.indexing) {
            match order {
                Order::CreateHead => {
                    let (name, role) = (
                        self.generate_name(&format!("{name}-head")),
                        Role::Head { cluster: name.clone() },
                    );
                    self.create(name, role, &cluster.head, "headgroup".into(), Slot::default());
                }
                Order::CreateWorker(group, index) => {
                    self.create_worker(
                        &cluster,
                        group,
                        None,
                        index.map(|replica| Slot { replica, host: 0 }),
                    );
                }
                Order::CreateReplica(group, replica) => {
                    let name = self.generate_name(&group.name);
                    for host in 0..group.hosts {
                        self.create_worker(
                            &cluster,
                            group,
                            Some(name.clone()),
                            Some(Slot { replica, host }),
                        );
                    }
                }
                Order::Delete(pod) => self.delete(&pod),
            }
        }
        self.publish(Change::Status {
            cluster: name.clone(),
            counts: operator::status(&self.world, &cluster),
        });
        Ok(())
    }

    fn create_worker(
        &mut self,
        cluster: &RayCluster,
        group: &Group,
        replica: Option<Name>,
        slot: Option<Slot>,
    ) {
        let (id, wants_tpus) = (cluster.id_of(group), group.template.needs.wants_tpus());
        let name =
            self.generate_name(&format!("{}-{}-worker", cluster.name, group.name).to_lowercase());
        // Admission numbers the TPU pods that the operator did not.
        let taken = || {
            self.world.pods_in(&id).filter(|pod| pod.is_live()).map(|pod| self.pods[&pod.name].slot)
        };
        let slot = slot.or_else(|| wants_tpus.then(|| Slot::first_free(taken(), group.hosts)));
        let by_admission =
            || slot.filter(|_| group.spans_a_slice()).map(|slot| slot.tpu_name(&group.name).into());
        let worker = Worker {
            group: id.clone(),
            replica: replica.or_else(by_admission).unwrap_or_else(|| name.clone()),
            replica_index: slot.map(|slot| slot.replica),
            worker_id: slot.filter(|_| wants_tpus).map(|slot| slot.host),
        };
        self.create(
            name,
            Role::Worker(worker),
            &group.template,
            group.name.clone(),
            slot.unwrap_or_default(),
        );
    }

    fn create(
        &mut self,
        name: Name,
        role: Role,
        template: &Arc<Template>,
        group: Name,
        slot: Slot,
    ) {
        self.pods.insert(
            name.clone(),
            Record { template: template.clone(), group, slot, is_waiting: false },
        );
        self.unbound.push(name.clone());
        let needs = template.needs.clone();
        let pod = Pod {
            name,
            role,
            needs,
            node: None,
            phase: Phase::Pending,
            ready: false,
            terminating: false,
            trouble: None,
        };
        self.publish(Change::Pod(pod.into()));
        self.plan(delays::CONTROLLER, Event::Schedule);
    }

    /// A name like the API server's, and one that no pod or Ray node has had.
    fn generate_name(&mut self, prefix: &str) -> Name {
        loop {
            let suffix: String = (0..5)
                .filter_map(|_| b"bcdfghjklmnpqrstvwxz2456789".choose(&mut self.rng))
                .map(|&c| char::from(c))
                .collect();
            let name = Name::from(format!("{prefix}-{suffix}"));
            if self.names.insert(name.clone()) {
                return name;
            }
        }
    }

    pub(super) fn schedule(&mut self) {
        if self.unbound.is_empty() {
            return;
        }
        let mut sweep = Sweep::new(&self.world);
        for name in std::mem::take(&mut self.unbound) {
            let Some(pod) = self.world.pod(&name) else { continue };
            match sweep.choose(&self.world, pod) {
                Some(node) => {
                    self.update_live(&name, |pod| {
                        (pod.node, pod.phase) = (Some(node.name.clone()), Phase::Pending)
                    });
                    self.plan(delays::CONTROLLER, Event::Admit(name));
                }
                None => {
                    self.update_live(&name, |pod| pod.phase = Phase::Unschedulable);
                    self.unbound.push(name);
                }
            }
        }
    }

    pub(super) fn admit(&mut self, name: &Name) {
        let Some(pod) = self.world.pod(name).filter(|pod| pod.is_live()) else { return };
        let Some(node) = pod.node.as_ref().and_then(|node| self.world.node(node)) else { return };
        let is_head = matches!(pod.role, Role::Head { .. });
        let holders = self
            .world
            .pods_on(&node.name)
            .take_while(|_| node.host.pool.hardware.machine.accelerator.is_some());
        let in_use: Vec<_> = holders.flat_map(|holder| self.world.devices(&holder.name)).collect();
        match kubelet::admit(&node.host, &self.pods[name].template, &in_use) {
            Ok(ids) => {
                self.publish(Change::Devices { pod: name.clone(), ids });
                self.plan(
                    if is_head { delays::HEAD_START } else { delays::WORKER_START },
                    Event::Start(name.clone()),
                );
            }
            Err(refusal) => {
                let trouble = Some(format!("UnexpectedAdmissionError: {refusal}").into());
                self.update_live(name, |pod| (pod.phase, pod.trouble) = (Phase::Ended, trouble));
                self.plan(delays::CONTROLLER, Event::Schedule);
            }
        }
    }

    pub(super) fn start(&mut self, name: &Name) {
        let Some((pod, record)) =
            self.world.pod(name).filter(|pod| pod.is_live()).zip(self.pods.get_mut(name))
        else {
            return;
        };
        record.is_waiting =
            pod.worker().is_some_and(|worker| !self.rays.contains_key(&worker.group.cluster));
        if !record.is_waiting {
            self.update_live(name, |pod| pod.phase = Phase::Running);
            self.plan(delays::RAY_START, Event::Join(name.clone()));
        }
    }

    fn delete(&mut self, name: &Name) {
        let Some(pod) = self.world.pod(name).cloned() else { return };
        // With no containers to stop, there is no grace period.
        if pod.occupies().is_none() {
            return self.remove(name);
        }
        self.update_live(name, |pod| pod.terminating = true);
        self.plan(delays::CONTROLLER, Event::Terminate(name.clone()));
    }

    pub(super) fn remove(&mut self, name: &Name) {
        self.pods.remove(name);
        self.publish(Change::PodGone(name.clone()));
        self.plan(delays::CONTROLLER, Event::Schedule);
    }

    /// Events that were planned for a pod come to nothing once it is on its way out.
    pub(super) fn update_live(&mut self, name: &Name, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.world.pod(name).filter(|pod| pod.is_live()).cloned() {
            edit(Arc::make_mut(&mut pod));
            self.publish(Change::Pod(pod));
        }
    }
}
