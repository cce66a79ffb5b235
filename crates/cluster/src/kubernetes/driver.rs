//! The [`RealDriver`] drives a cluster of real nodes, on the real clock.

use chipless_core::{
    action::{Action, Intervention},
    driver::{Attempt, Driver, DriverInfo, Error, Evidence},
    fleet::{ClusterFaults, FaultKind, Node, NodeDisruptions},
    observation::{Change, Observation},
    stack::NAMESPACE,
    units::{Name, Time},
};
use chipless_fakes::{Deletion, Effect, EffectTarget, PodStatusUpdate};
use k8s_openapi::api::{apps::v1::Deployment, core::v1 as core};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{ClusterCache, Containers, block_on_with_timeout, eventually, writes};
use crate::{container_engine::ContainerEngine, runtime};

const OPERATOR: &str = "kuberay-operator";

pub struct RealDriver {
    pub info: DriverInfo,
    pub cache: ClusterCache,
    /// The engine that runs the nodes, if chipless made them.
    pub engine: Option<ContainerEngine>,
}

impl RealDriver {
    /// Annotates the node, for the plugin and the webhook to read. Faults of the kubelet and
    /// restarts of the plugin are carried out here.
    async fn apply_faults(&self, node: &Node, disruptions: &NodeDisruptions) -> Result<(), Error> {
        let client = &self.cache.connection.client;
        writes::set_disruptions(client, &node.name, disruptions).await?;
        let starts = |kind| disruptions.has(kind) && !node.disruptions.has(kind);
        let ends = |kind| !disruptions.has(kind) && node.disruptions.has(kind);
        if starts(FaultKind::NodeNotReady) {
            self.systemctl_kubelet(node, "stop").await?;
        } else if ends(FaultKind::NodeNotReady) {
            self.systemctl_kubelet(node, "start").await?;
        }
        if starts(FaultKind::KubeletRestart) {
            self.systemctl_kubelet(node, "restart").await?;
        }
        if starts(FaultKind::PluginRestart) {
            let pods = Api::<core::Pod>::namespaced(client.clone(), NAMESPACE);
            let plugin =
                pods_of_app("chipless-plugin").fields(&format!("spec.nodeName={}", node.name));
            pods.delete_collection(&DeleteParams::default(), &plugin)
                .await
                .trying_to("restart a plugin")?;
        }
        Ok(())
    }

    /// Stores the faults for the webhook to read, and pauses the operator by scaling it to zero.
    async fn apply_cluster_faults(&self, faults: &ClusterFaults) -> Result<(), Error> {
        let client = &self.cache.connection.client;
        writes::set_cluster_faults(client, faults).await?;
        let is_paused = faults.iter().any(|fault| fault.kind == FaultKind::OperatorPaused);
        if is_paused != self.cache.world.has_fault(FaultKind::OperatorPaused) {
            let pods = Api::<core::Pod>::namespaced(client.clone(), NAMESPACE);
            let replicas = if is_paused { 0 } else { 1 };
            let scale = Patch::Merge(json!({"spec": {"replicas": replicas}}));
            let operator = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
            operator
                .patch(OPERATOR, &PatchParams::default(), &scale)
                .await
                .trying_to("scale the operator")?;
            eventually("see the operator scaled", async || {
                let pods = pods.list(&pods_of_app(OPERATOR)).await.trying_to("list its pods")?;
                let deployment = operator.get(OPERATOR).await.trying_to("read it")?;
                let ready = deployment.status.and_then(|status| status.ready_replicas);
                let is_done = if is_paused { pods.items.is_empty() } else { ready == Some(1) };
                if is_done {
                    Ok(())
                } else {
                    Err(Error::Environment("its pod is not there yet, or not gone".into()))
                }
            })
            .await?;
        }
        Ok(())
    }

    fn check_supported(&self, kind: FaultKind) -> Result<(), Error> {
        match kind {
            FaultKind::StockOut => {
                Err(Error::Unsupported("real nodes are never out of stock".into()))
            }
            FaultKind::NodeNotReady | FaultKind::KubeletRestart | FaultKind::OperatorPaused
                if self.engine.is_none() =>
            {
                Err(Error::Unsupported(format!("{kind} needs a cluster that chipless made")))
            }
            _ => Ok(()),
        }
    }

    async fn systemctl_kubelet(&self, node: &Node, command: &str) -> Result<(), Error> {
        let Some(engine) = self.engine else { return Ok(()) };
        engine
            .command()
            .args(["exec", &node.name, "systemctl", command, "kubelet"])
            .run()
            .await
            .map(drop)
    }
}

fn pods_of_app(name: &str) -> ListParams {
    ListParams::default().labels(&format!("app.kubernetes.io/name={name}"))
}

/// Real kubelets and real heads do most of what the fakes do on the other backends.
impl EffectTarget for RealDriver {
    fn next_effect(&mut self) -> Option<Effect> {
        self.cache.fakes.next_effect(self.cache.now())
    }

    fn publish(&mut self, change: Change) {
        self.cache.publish(change);
    }

    /// A real node reports on itself, so only its disruptions are set.
    fn set_node(&mut self, new: Node) -> Result<(), Error> {
        let Some(old) = self.cache.world.nodes.get(&new.name) else { return Ok(()) };
        block_on_with_timeout("change a node", self.apply_faults(old, &new.disruptions))?;
        self.cache.wait_to_see("a node's faults", |world| {
            world.nodes.get(&new.name).is_none_or(|node| node.disruptions == new.disruptions)
        })
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        Err(Error::Unsupported(format!("the real node {name} cannot be removed")))
    }

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        block_on_with_timeout("change the cluster's faults", self.apply_cluster_faults(&faults))?;
        self.cache.wait_to_see("the cluster's faults", |world| world.cluster_faults == faults)
    }

    fn set_pod_status(&mut self, name: &Name, _: &PodStatusUpdate) -> Result<(), Error> {
        Err(Error::Unsupported(format!("only its real kubelet reports on pod {name}")))
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.cache.delete_pod(name, how)
    }

    fn head_changed(&mut self, _: &Name, _: bool) {}
}

impl Driver for RealDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.cache.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Ray(action) => {
                return block_on_with_timeout(
                    "carry out the step",
                    self.cache.connection.command(action),
                );
            }
            Action::Intervene(Intervention::Resize { .. }) => {
                return Err(Error::Unsupported(
                    "real nodes stay as they are: pools resize on hollow".into(),
                ));
            }
            Action::Intervene(Intervention::InjectFault { fault, .. }) => {
                self.check_supported(fault.kind)?
            }
            Action::Script(..) => {
                return Err(Error::Unsupported("real containers cannot be scripted".into()));
            }
            Action::Intervene(Intervention::DeletePods { .. } | Intervention::Repair { .. })
            | Action::Apply(_)
            | Action::Patch { .. }
            | Action::Delete { .. }
            | Action::Scale(..) => {}
        }
        self.cache.act(action)?;
        self.carry_out_effects()
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.cache.pending.is_empty() {
            let due = self.cache.fakes.next_due().filter(|&due| due <= deadline);
            if !self.cache.receive_by(due.unwrap_or(deadline))? {
                if due.is_none() {
                    break;
                }
                self.cache.fakes.advance(&self.cache.world);
                self.carry_out_effects()?;
            }
        }
        Ok(self.cache.pending.pop_front())
    }

    fn evidence(&mut self) -> Evidence {
        self.cache.evidence(Containers::Real)
    }
}

/// A scenario leaves no fault behind, however it ends.
impl Drop for RealDriver {
    fn drop(&mut self) {
        let ClusterCache { world, connection, .. } = &self.cache;
        if connection.scope.single().is_none() {
            return;
        }
        let healthy = NodeDisruptions::default();
        let mut repairs = Vec::new();
        for node in world.nodes.iter().filter(|node| node.disruptions != healthy) {
            repairs.push(runtime::block_on_uninterruptibly(self.apply_faults(node, &healthy)));
        }
        if !world.cluster_faults.is_empty() {
            repairs.push(runtime::block_on_uninterruptibly(
                self.apply_cluster_faults(&ClusterFaults::new()),
            ));
        }
        for error in repairs.into_iter().filter_map(Result::err) {
            tracing::warn!("{error}: `chipless repair` tries again");
        }
    }
}
