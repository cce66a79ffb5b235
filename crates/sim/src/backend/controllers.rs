//! Runs each of the model's controllers, and carries out what it decides.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::FaultKind,
    observation::{Author, Change, Phase, Pod, Role, Worker},
    ray::{RayCluster, ReplicaHostIndex, WorkerGroup},
    units::Name,
};
use chipless_fakes::{Deletion, EffectTarget, ray::numbering::FreeIndices};
use rand::RngExt;

use super::{Error, MAX_PODS, SimDriver};
use crate::model::{
    autoscaler::RayAutoscaler,
    operator,
    operator::PodOperation,
    workloads::{Decisions, ReconcileContext, Workloads},
};

/// A controller that is queued to run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ControllerRun {
    Operator { cluster: Name },
    Workloads,
    Scheduler,
}

/// The indices that admission gives to the pods that one reconcile creates, for each group.
type Numbering = BTreeMap<Name, FreeIndices>;

impl SimDriver {
    pub(super) fn run_controller(&mut self) -> Result<(), Error> {
        let Some((_, run)) = self.controller_runs.pop() else { return Ok(()) };
        match run {
            ControllerRun::Operator { cluster } => {
                if !self.world.has_fault(FaultKind::OperatorPaused) {
                    self.reconcile(&cluster)?;
                }
            }
            ControllerRun::Workloads => self.run_workloads(),
            ControllerRun::Scheduler => self.schedule(),
        }
        Ok(())
    }

    fn reconcile(&mut self, name: &Name) -> Result<(), Error> {
        let Some(cluster) = self.world.ray.cluster(name).cloned() else { return Ok(()) };
        check_size(&cluster)?;
        if self.world.pods.ray_head(name).is_none() && self.workloads.forbid_a_new_head_in(name) {
            return Ok(());
        }
        #[cfg(test)]
        let cluster = self.planted_view_of_the_operator(&cluster);
        if self.unreconciled.remove(name) {
            let operations =
                operator::reconcile(&self.world, &cluster, self.multi_host_indexing, &self.defects);
            #[cfg(test)]
            let operations = self.planted_operations(operations);
            let mut numbering = Numbering::new();
            for operation in operations {
                self.carry_out(&cluster, operation, &mut numbering);
            }
        }
        self.workloads.ready_clusters.update(&self.world, &cluster);
        self.publish(Change::RayClusterStatus {
            cluster: name.clone(),
            counts: operator::status(&self.world, &cluster),
        });
        Ok(())
    }

    fn carry_out(
        &mut self,
        cluster: &RayCluster,
        operation: PodOperation<'_>,
        numbering: &mut Numbering,
    ) {
        match operation {
            PodOperation::CreateHead => {
                let name = self.names.generate(&format!("{}-head", cluster.name));
                let role = Role::Head { cluster: cluster.name.clone() };
                self.create_pod(Pod::new(name, role, &cluster.head));
            }
            PodOperation::CreateWorker(group, index) => {
                let mut host_index = index.map(|replica| ReplicaHostIndex { replica, host: 0 });
                // Admission numbers the TPU pods that the operator did not.
                if host_index.is_none() && group.template.requirements.wants_tpus() {
                    let free = numbering.entry(group.name.clone()).or_insert_with(|| {
                        let siblings = self.world.pods.in_group(&cluster.id_of(group));
                        FreeIndices::in_group(siblings.map(|pod| &**pod), group.hosts)
                    });
                    host_index = Some(free.take());
                }
                self.create_worker(cluster, group, None, host_index);
            }
            PodOperation::CreateReplica(group, replica) => {
                let name = self.names.generate(&group.name);
                for host in 0..group.hosts {
                    let host_index = ReplicaHostIndex { replica, host };
                    self.create_worker(cluster, group, Some(name.clone()), Some(host_index));
                }
            }
            PodOperation::Delete(pod) => self.begin_deletion(&pod, Deletion::Graceful),
        }
    }

    /// Creates a worker. `replica` and `host_index` are the labels that it is given.
    fn create_worker(
        &mut self,
        cluster: &RayCluster,
        group: &WorkerGroup,
        replica: Option<Name>,
        host_index: Option<ReplicaHostIndex>,
    ) {
        let id = cluster.id_of(group);
        let wants_tpus = group.template.requirements.wants_tpus();
        let name =
            self.names.generate(&[&cluster.name, &group.name, "worker"].join("-").to_lowercase());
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
        self.create_pod(Pod::new(name, Role::Worker(worker), &group.template));
    }

    pub(super) fn run_workloads(&mut self) {
        self.run_on_workloads(Workloads::reconcile);
    }

    /// Lets the workloads' controllers decide something, and carries that out.
    pub(super) fn run_on_workloads(
        &mut self,
        decide: impl FnOnce(&mut Workloads, &mut ReconcileContext<'_>),
    ) {
        let mut context = ReconcileContext {
            now: self.now,
            world: &self.world,
            generate_name: &mut |prefix| self.names.generate(prefix),
            decisions: Decisions::default(),
            requeue: None,
        };
        decide(&mut self.workloads, &mut context);
        let Decisions { create, delete, apply_clusters, delete_clusters, calls, gone } =
            context.decisions;
        for pod in create {
            self.create_pod(pod);
        }
        for pod in &delete {
            self.begin_deletion(pod, Deletion::Graceful);
        }
        for cluster in apply_clusters {
            self.publish(Change::RayCluster(cluster.into(), Author::Step));
        }
        for (cluster, call) in calls {
            self.publish(Change::DashboardCall { cluster, call });
        }
        for cluster in &delete_clusters {
            self.delete_cluster(cluster);
        }
        for object in self.workloads.take_objects(&self.world) {
            self.publish(Change::Object(object.into()));
        }
        for (kind, name) in gone {
            self.publish(Change::ObjectGone(kind, name));
        }
    }

    /// Runs one round of a cluster's autoscaler.
    pub(super) fn autoscale(&mut self, name: &Name) -> Result<(), Error> {
        let cluster = self.world.ray.cluster(name).filter(|cluster| cluster.autoscaling.is_some());
        let Some((cluster, gcs)) = cluster.zip(self.fakes.nodes.gcs(name)) else { return Ok(()) };
        check_size(cluster)?;
        #[cfg(test)]
        let cluster = &self.planted_view_of_the_autoscaler(cluster);
        let autoscaler = self.autoscalers.entry(name.clone());
        let autoscaler = autoscaler.or_insert_with(|| {
            RayAutoscaler::new(self.defects.clone(), self.race_rng.random(), self.pools.clone())
        });
        let round = autoscaler.round(self.now, &self.world, cluster, gcs);
        let deadline = || autoscaler.rests_until();
        self.fakes.rounds.finish(self.now, name, cluster.round_interval(), round.quiet, deadline);

        self.fakes.nodes.stop_ray(self.now, name, &round.stop);
        #[cfg(test)]
        self.fakes.nodes.stop_ray(self.now, name, &self.planted_stops(name));
        self.carry_out_effects()?;
        for (index, patched) in round.patches.into_iter().enumerate() {
            // A second patch is only made once the operator has acted on the first.
            if index > 0 {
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
        self.scheduler.begin_cycle();
        while let Some((name, node)) = self.scheduler.next_decision(&self.world) {
            self.edit_pod(&name, |pod| {
                pod.phase = if node.is_some() { Phase::Pending } else { Phase::Unschedulable };
                pod.node = node;
            });
        }
    }
}

fn check_size(cluster: &RayCluster) -> Result<(), Error> {
    let desired = cluster.groups.iter().map(|group| cluster.desired_pods(group));
    if desired.fold(0, usize::saturating_add) > MAX_PODS {
        let name = &cluster.name;
        return Err(Error::Refused(format!(
            "RayCluster {name} asks for more than sim's limit of {MAX_PODS} pods"
        )));
    }
    Ok(())
}
