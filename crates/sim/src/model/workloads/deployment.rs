//! Models the Deployment controller. It keeps the number of pods right, and does no rollouts.

use chipless_core::{
    manifest::workload::Deployment,
    observation::{Object, Role, World},
    units::Name,
};
use serde_json::json;

use super::ReconcileContext;
use crate::model::fields::{condition, object, unless_zero};

pub struct DeploymentRun {
    pub spec: Deployment,
    name: Name,
    pub pods: Vec<Name>,
}

impl DeploymentRun {
    pub(super) fn new(name: Name, spec: Deployment) -> Self {
        Self { spec, name, pods: Vec::new() }
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        let world = context.world;
        let replicas = self.spec.replicas as usize;
        self.pods.retain(|pod| world.pods.get(pod).is_some_and(|pod| pod.is_live()));
        // Pods that are not ready, or have no node, sort last and so are deleted first.
        self.pods
            .sort_by_key(|pod| world.pods.get(pod).map(|pod| (!pod.ready, pod.node.is_none())));
        if self.pods.len() > replicas {
            context.decisions.delete.extend(self.pods.drain(replicas..));
        }
        for _ in self.pods.len()..replicas {
            if let Some(pod) = context.create(&self.name, Role::Other, &self.spec.template) {
                self.pods.push(pod);
            }
        }
    }

    pub(super) fn object(&self, world: &World) -> Object {
        let replicas = self.spec.replicas;
        let ready =
            self.pods.iter().filter(|pod| world.pods.get(pod).is_some_and(|pod| pod.ready)).count();
        // The default `maxUnavailable` is 25%.
        let is_available = ready >= (replicas - replicas / 4) as usize;
        let mut status = unless_zero([
            ("replicas", self.pods.len()),
            ("readyReplicas", ready),
            ("availableReplicas", ready),
        ]);
        status["conditions"] = json!([condition("Available", is_available)]);
        object("Deployment", &self.name, json!({"replicas": replicas}), status)
    }
}
