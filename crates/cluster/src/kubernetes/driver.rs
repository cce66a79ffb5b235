//! The driver for a cluster of real machines, on the real clock.

use chipless_core::{
    action::{Action, Intervention},
    driver::{Attempt, Driver, DriverInfo, Error, Evidence, WaitFor},
    fleet::{ClusterFaults, FaultKind, Node, NodeDisruptions},
    observation::{Change, Observation},
    stack::NAMESPACE,
    units::{Name, Time},
};
use chipless_fakes::{Cluster, Deletion, Effect, PodStatusUpdate};
use k8s_openapi::api::{apps::v1::Deployment, core::v1 as core};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{Containers, Mirror, block_on_with_timeout, eventually, writes};
use crate::{container_engine::ContainerEngine, runtime};

const OPERATOR: &str = "kuberay-operator";

pub struct RealDriver {
    pub info: DriverInfo,
    pub mirror: Mirror,
    /// What the nodes are containers of, if chipless made them.
    pub engine: Option<ContainerEngine>,
}

impl RealDriver {
    /// The plugin and admission read the node's annotation. The rest takes a hand.
    async fn apply_faults(&self, node: &Node, disruptions: &NodeDisruptions) -> Result<(), Error> {
        let client = &self.mirror.session.client;
        writes::set_disruptions(client, &node.name, disruptions).await?;
        let turned = |kind| {
            (node.disruptions.has(kind) != disruptions.has(kind)).then(|| disruptions.has(kind))
        };
        if let Some(is_down) = turned(FaultKind::NodeNotReady) {
            self.tell_kubelet(node, if is_down { "stop" } else { "start" }).await?;
        }
        if turned(FaultKind::KubeletRestart) == Some(true) {
            self.tell_kubelet(node, "restart").await?;
        }
        let pods = Api::<core::Pod>::namespaced(client.clone(), NAMESPACE);

        if turned(FaultKind::PluginRestart) == Some(true) {
            let plugin = named("chipless-plugin").fields(&format!("spec.nodeName={}", node.name));
            pods.delete_collection(&DeleteParams::default(), &plugin)
                .await
                .trying_to("restart a plugin")?;
        }
        Ok(())
    }

    /// The webhook reads the faults from the ConfigMap. The operator is paused by scaling it to zero.
    async fn apply_cluster_faults(&self, faults: &ClusterFaults) -> Result<(), Error> {
        let client = &self.mirror.session.client;
        writes::set_cluster_faults(client, faults).await?;
        let is_paused = faults.iter().any(|fault| fault.kind == FaultKind::OperatorPaused);
        if is_paused != self.mirror.world.has_fault(FaultKind::OperatorPaused) {
            let pods = Api::<core::Pod>::namespaced(client.clone(), NAMESPACE);
            let scale = Patch::Merge(json!({"spec": {"replicas": u8::from(!is_paused)}}));
            let operator = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
            operator
                .patch(OPERATOR, &PatchParams::default(), &scale)
                .await
                .trying_to("scale the operator")?;
            eventually("see the operator scaled", async || {
                let pods = pods.list(&named(OPERATOR)).await.trying_to("list its pods")?;
                let ready = operator
                    .get(OPERATOR)
                    .await
                    .trying_to("read it")?
                    .status
                    .and_then(|it| it.ready_replicas);
                let is_done = if is_paused { pods.items.is_empty() } else { ready == Some(1) };
                is_done
                    .then_some(())
                    .ok_or(Error::Environment("its pod is not there yet, or not gone".into()))
            })
            .await?;
        }
        Ok(())
    }

    async fn tell_kubelet(&self, node: &Node, command: &str) -> Result<(), Error> {
        let Some(engine) = self.engine else { return Ok(()) };
        engine
            .tool()
            .args(["exec", &node.name, "systemctl", command, "kubelet"])
            .run()
            .await
            .map(drop)
    }
}

fn named(name: &str) -> ListParams {
    ListParams::default().labels(&format!("app.kubernetes.io/name={name}"))
}

/// Real kubelets and real heads do most of what the fakes do on the other backends.
impl Cluster for RealDriver {
    fn next_effect(&mut self) -> Option<Effect> {
        self.mirror.fakes.next_effect(self.mirror.now())
    }

    fn publish(&mut self, change: Change) {
        self.mirror.publish(change);
    }

    /// A real node reports on itself, so only its disruptions are set.
    fn set_node(&mut self, new: Node) -> Result<(), Error> {
        let Some(old) = self.mirror.world.nodes.get(&new.name) else { return Ok(()) };
        block_on_with_timeout("change a node", self.apply_faults(old, &new.disruptions))?;
        self.mirror.wait_to_see("a node's faults", |world| {
            world.nodes.get(&new.name).is_none_or(|node| node.disruptions == new.disruptions)
        })
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        Err(Error::Unsupported(format!("the real node {name} cannot be removed")))
    }

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        block_on_with_timeout("change the cluster's faults", self.apply_cluster_faults(&faults))?;
        self.mirror.wait_to_see("the cluster's faults", |world| world.cluster_faults == faults)
    }

    fn set_pod_status(&mut self, name: &Name, _: &PodStatusUpdate) -> Result<(), Error> {
        Err(Error::Unsupported(format!("only its real kubelet reports on pod {name}")))
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.mirror.delete_pod(name, how)
    }

    fn reset_autoscaler(&mut self, _: &Name) {}
}

impl Driver for RealDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.mirror.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Ray(action) => {
                return block_on_with_timeout(
                    "carry out the step",
                    self.mirror.session.command(action),
                );
            }
            Action::Intervene(Intervention::Resize { .. }) => {
                return Err(Error::Unsupported(
                    "real nodes stay as they are: pools resize on hollow".into(),
                ));
            }
            Action::Intervene(Intervention::Break { fault, .. }) => match fault.kind {
                FaultKind::StockOut => {
                    return Err(Error::Unsupported("real nodes are never out of stock".into()));
                }
                kind @ (FaultKind::NodeNotReady
                | FaultKind::KubeletRestart
                | FaultKind::OperatorPaused)
                    if self.engine.is_none() =>
                {
                    return Err(Error::Unsupported(format!(
                        "{kind} needs a cluster that chipless made"
                    )));
                }
                _ => {}
            },
            Action::Script(..) => {
                return Err(Error::Unsupported("real containers cannot be scripted".into()));
            }
            Action::Intervene(Intervention::DeletePods { .. } | Intervention::Repair { .. })
            | Action::Apply(_)
            | Action::Patch { .. }
            | Action::Delete { .. }
            | Action::Scale(..) => {}
        }
        self.mirror.act(action)?;
        self.carry_out_effects()
    }

    fn observe(&mut self, deadline: Time, _: WaitFor) -> Result<Option<Observation>, Error> {
        while self.mirror.outbox.is_empty() {
            let due = self.mirror.fakes.next_due().filter(|&due| due <= deadline);
            if !self.mirror.receive_by(due.unwrap_or(deadline))? {
                let Some(_) = due else { break };
                self.mirror.fakes.advance(&self.mirror.world);
                self.carry_out_effects()?;
            }
        }
        Ok(self.mirror.outbox.pop_front())
    }

    fn evidence(&mut self) -> Evidence {
        self.mirror.evidence(Containers::Real)
    }
}

/// A scenario leaves no fault behind, however it ends.
impl Drop for RealDriver {
    fn drop(&mut self) {
        let Mirror { world, session, .. } = &self.mirror;
        if session.scope.single().is_none() {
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
