//! Carries out what the operator and the scheduler decide, as the API server and admission would.

use rand::seq::IndexedRandom;

use super::{Error, Pass, Simulation};
use crate::{
    fake::Slot,
    manifest::{Group, RayCluster, Template},
    model::{
        operator::{self, Order},
        scheduler::Sweep,
    },
    observation::{Change, Phase, Pod, Role, Worker},
    units::Name,
};

/// The most pods that a cluster may ask for, so that a typo cannot exhaust memory.
const MAX_PODS: usize = 500_000;

impl Simulation {
    pub(super) fn run_controller(&mut self) -> Result<(), Error> {
        match self.passes.pop() {
            Some((_, Pass::Reconcile { cluster })) => self.reconcile(&cluster)?,
            Some((_, Pass::Schedule)) if !self.unbound.is_empty() => self.schedule(),
            _ => {}
        }
        Ok(())
    }

    fn reconcile(&mut self, name: &Name) -> Result<(), Error> {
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
                    let head = self.generate_name(&format!("{name}-head"));
                    self.create(head, Role::Head { cluster: name.clone() }, &cluster.head);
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
                // With no containers to stop, there is no grace period.
                Order::Delete(pod)
                    if self.world.pod(&pod).is_some_and(|pod| pod.occupies().is_none()) =>
                {
                    self.publish(Change::PodGone(pod))
                }
                Order::Delete(pod) => self.edit(&pod, |pod| pod.terminating = true),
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
        let slot = slot.or_else(|| {
            wants_tpus.then(|| Slot::among(self.world.pods_in(&id).map(|pod| &**pod), group.hosts))
        });
        let by_admission =
            || slot.filter(|_| group.spans_a_slice()).map(|slot| slot.tpu_name(&group.name).into());
        let worker = Worker {
            group: id,
            replica: replica.or_else(by_admission).unwrap_or_else(|| name.clone()),
            replica_index: slot.map(|slot| slot.replica),
            worker_id: slot.filter(|_| wants_tpus).map(|slot| slot.host),
        };
        self.create(name, Role::Worker(worker), &group.template);
    }

    fn create(&mut self, name: Name, role: Role, template: &Template) {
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
    }

    /// A name like the API server's, and one that no pod or Ray node has had.
    fn generate_name(&mut self, prefix: &str) -> Name {
        loop {
            let letters =
                (0..5).filter_map(|_| b"bcdfghjklmnpqrstvwxz2456789".choose(&mut self.namer));
            let name = Name::from(format!(
                "{prefix}-{}",
                letters.map(|&letter| char::from(letter)).collect::<String>()
            ));
            if self.names.insert(name.clone()) {
                return name;
            }
        }
    }

    fn schedule(&mut self) {
        let mut sweep = Sweep::new(&self.world);
        for name in std::mem::take(&mut self.unbound) {
            let Some(pod) = self.world.pod(&name) else { continue };
            match sweep.choose(&self.world, pod) {
                Some(node) => self.edit(&name, |pod| {
                    (pod.node, pod.phase) = (Some(node.name.clone()), Phase::Pending)
                }),
                None => {
                    self.edit(&name, |pod| pod.phase = Phase::Unschedulable);
                    self.unbound.push(name);
                }
            }
        }
    }
}
