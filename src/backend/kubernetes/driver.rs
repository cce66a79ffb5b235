//! The driver for a cluster of real machines, on the real clock.

use k8s_openapi::api::{apps::v1::Deployment, core::v1 as core};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{Containers, Mirror, eventually, patiently, writes};
use crate::{
    api::NAMESPACE,
    backend::{Attempt, Driver, Error, Evidence, Traits, container_engine::Engine, runtime},
    fake::Effect,
    fleet::{FaultKind, Node, Plight},
    observation::Observation,
    scenario::{Action, Intervention},
    units::Time,
};

const OPERATOR: &str = "kuberay-operator";

pub struct Live {
    pub traits: Traits,
    pub mirror: Mirror,
    /// What the nodes are containers of, if chipless made them.
    pub engine: Option<Engine>,
}

impl Live {
    fn carry_out_effects(&mut self) -> Result<(), Error> {
        while let Some(effect) = self.mirror.next_effect()? {
            // The nodes report on themselves and their pods, so only their plight is for chipless to set.
            if let Effect::Node(new) = effect
                && let Some(old) = self.mirror.world.node(&new.name)
            {
                patiently("change a node", self.inflict(old, &new.plight))?;
                self.mirror.wait_to_see("a node's plight", |world| {
                    world.node(&new.name).is_none_or(|node| node.plight == new.plight)
                })?;
            }
        }
        Ok(())
    }

    /// The plugin and admission read the node's annotation. The rest takes a hand.
    async fn inflict(&self, node: &Node, plight: &Plight) -> Result<(), Error> {
        let client = &self.mirror.session.client;
        writes::set_plight(client, &node.name, plight).await?;
        let turned = |kind| (node.plight.has(kind) != plight.has(kind)).then(|| plight.has(kind));
        if let Some(is_down) = turned(FaultKind::NodeNotReady) {
            self.tell_kubelet(node, if is_down { "stop" } else { "start" }).await?;
        }
        if turned(FaultKind::KubeletRestart) == Some(true) {
            self.tell_kubelet(node, "restart").await?;
        }
        let pods = Api::<core::Pod>::namespaced(client.clone(), NAMESPACE);
        let named =
            |name: &str| ListParams::default().labels(&format!("app.kubernetes.io/name={name}"));
        if turned(FaultKind::PluginRestart) == Some(true) {
            let plugin = named("chipless-plugin").fields(&format!("spec.nodeName={}", node.name));
            pods.delete_collection(&DeleteParams::default(), &plugin)
                .await
                .trying_to("restart a plugin")?;
        }
        if let Some(is_paused) = turned(FaultKind::OperatorPaused) {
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

impl Driver for Live {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn now(&self) -> Time {
        self.mirror.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Ray(action) => {
                return patiently("carry out the step", self.mirror.session.command(action));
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
            _ => {}
        }
        self.mirror.act(action)?;
        self.carry_out_effects()
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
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
impl Drop for Live {
    fn drop(&mut self) {
        let (well, Mirror { world, session, .. }) = (Plight::default(), &self.mirror);
        for node in
            world.nodes().filter(|node| session.scope.single().is_some() && node.plight != well)
        {
            if let Err(error) = runtime::to_the_end(self.inflict(node, &well)) {
                tracing::warn!("{error}: `chipless repair` tries again");
            }
        }
    }
}
