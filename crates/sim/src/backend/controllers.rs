//! Gives each of the model's controllers its turn, and carries out what it decides.

use chipless_core::{
    fleet::FaultKind,
    observation::{Author, Change, Phase, Pod, Role, Worker},
    ray::{RayCluster, ReplicaHostIndex, WorkerGroup},
    units::Name,
};
use chipless_fakes::{Cluster, Deletion, numbering};
use rand::{RngExt, seq::SliceRandom};

use super::{Error, Pass, Simulation};
use crate::model::{
    autoscaler::Autoscaler, operator, operator::Order, scheduler::SchedulingCycle, workloads,
    workloads::Orders,
};

/// The most pods that a cluster may ask for, so that a typo cannot exhaust memory.
pub const MAX_PODS: usize = 500_000;

impl Simulation {
    pub(super) fn run_controller(&mut self) -> Result<(), Error> {
        match self.passes.pop() {
            Some((_, Pass::Reconcile { cluster }))
                if !self.world.has_fault(FaultKind::OperatorPaused) =>
            {
                self.reconcile(&cluster)?
            }
            Some((_, Pass::Workloads)) => self.run_workloads(),
            Some((_, Pass::Schedule)) if !self.unbound.is_empty() => self.schedule(),
            _ => {}
        }
        Ok(())
    }

    fn reconcile(&mut self, name: &Name) -> Result<(), Error> {
        let Some(cluster) = self.world.ray.cluster(name).cloned() else { return Ok(()) };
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
        #[cfg(test)]
        let cluster = self.planted_view_of_the_operator(&cluster);
        let orders = operator::reconcile(&self.world, &cluster, self.indexing, self.sim.defects);
        #[cfg(test)]
        let orders = self.planted_orders(orders);
        for order in orders {
            match order {
                Order::CreateHead => {
                    let head = self.namer.generate(&format!("{name}-head"));
                    self.create(Pod::new(
                        head,
                        Role::Head { cluster: name.clone() },
                        &cluster.head,
                    ));
                }
                Order::CreateWorker(group, index) => {
                    self.create_worker(
                        &cluster,
                        group,
                        None,
                        index.map(|replica| ReplicaHostIndex { replica, host: 0 }),
                    );
                }
                Order::CreateReplica(group, replica) => {
                    let name = self.namer.generate(&group.name);
                    for host in 0..group.hosts {
                        self.create_worker(
                            &cluster,
                            group,
                            Some(name.clone()),
                            Some(ReplicaHostIndex { replica, host }),
                        );
                    }
                }
                Order::Delete(pod) => self.begin_deletion(&pod, Deletion::Graceful),
            }
        }
        self.publish(Change::RayClusterStatus {
            cluster: name.clone(),
            counts: operator::status(&self.world, &cluster),
        });
        Ok(())
    }

    fn create_worker(
        &mut self,
        cluster: &RayCluster,
        group: &WorkerGroup,
        replica: Option<Name>,
        host_index: Option<ReplicaHostIndex>,
    ) {
        let (id, wants_tpus) = (cluster.id_of(group), group.template.requirements.wants_tpus());
        let name =
            self.namer.generate(&format!("{}-{}-worker", cluster.name, group.name).to_lowercase());
        // Admission numbers the TPU pods that the operator did not.
        let host_index = host_index.or_else(|| {
            wants_tpus.then(|| {
                numbering::next_index(self.world.pods.in_group(&id).map(|pod| &**pod), group.hosts)
            })
        });
        let by_admission = || {
            host_index
                .filter(|_| group.spans_a_slice())
                .map(|host_index| host_index.tpu_name(&group.name).into())
        };
        let worker = Worker {
            group: id,
            replica: replica.or_else(by_admission).unwrap_or_else(|| name.clone()),
            replica_index: host_index.map(|host_index| host_index.replica),
            worker_id: host_index.filter(|_| wants_tpus).map(|host_index| host_index.host),
        };
        self.create(Pod::new(name, Role::Worker(worker), &group.template));
    }

    pub(super) fn run_workloads(&mut self) {
        let mut namer = |prefix: &str| self.namer.generate(prefix);
        let mut pass = workloads::Pass {
            now: self.now,
            world: &self.world,
            namer: &mut namer,
            orders: Orders::default(),
        };
        self.workloads.reconcile(&mut pass);
        let Orders { create, delete, wake } = pass.orders;
        create.into_iter().for_each(|pod| self.create(pod));
        delete.iter().for_each(|pod| self.begin_deletion(pod, Deletion::Graceful));
        self.alarm = wake;
        self.show_workloads();
    }

    pub(super) fn autoscale(&mut self, name: &Name) -> Result<(), Error> {
        let cluster = self.world.ray.cluster(name).filter(|cluster| cluster.autoscaling.is_some());
        let Some((cluster, gcs)) = cluster.zip(self.fakes.nodes.gcs(name)) else { return Ok(()) };
        #[cfg(test)]
        let cluster = &self.planted_view_of_the_autoscaler(cluster);
        let autoscaler = self.autoscalers.entry(name.clone());
        let autoscaler =
            autoscaler.or_insert_with(|| Autoscaler::new(self.sim.defects, self.luck.random()));
        let round = autoscaler.round(self.now, &self.world, cluster, gcs);
        let deadline = || autoscaler.next_deadline(self.now, cluster, gcs);
        self.fakes.rounds.finish(self.now, name, cluster.round_interval(), round.quiet, deadline);

        self.fakes.nodes.stop_ray(self.now, name, &round.stop);
        self.carry_out_effects()?;
        for (earlier, patched) in round.patches.into_iter().enumerate() {
            // A second patch is only made once the operator has acted on the first.
            if earlier > 0 {
                self.reconcile(name)?;
            }
            self.publish(Change::RayCluster(patched.into(), Author::Autoscaler));
        }
        if !round.failed {
            self.publish(Change::AutoscalerRound(name.clone()));
        }
        Ok(())
    }

    fn schedule(&mut self) {
        let mut cycle = SchedulingCycle::new(&self.world);
        let has_failed = |name: &Name| {
            self.world.pods.get(name).is_none_or(|pod| pod.phase == Phase::Unschedulable)
        };
        // The real one queues them by their last attempt, which soon has little to do with their age.
        let failed = self.unbound.iter().take_while(|name| has_failed(name)).count();
        if self.luck.random() {
            self.unbound[..failed].shuffle(&mut self.luck);
        }
        for name in std::mem::take(&mut self.unbound) {
            let Some(pod) = self.world.pods.get(&name) else { continue };
            match cycle.choose(&self.world, pod) {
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
