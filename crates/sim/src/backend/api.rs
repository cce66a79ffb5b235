//! Stands in for the API server. It takes writes, and publishes the objects that a scenario
//! queries.

use std::sync::Arc;

use chipless_core::{
    manifest::{Kind, Manifest},
    observation::{Author, Change, GroupId, Pod},
    ray::Scale,
    units::Name,
};
use chipless_fakes::{Deletion, EffectTarget};
use itertools::Itertools;
use serde_json::Value;

use super::{Error, SimDriver, controllers::ControllerRun};
use crate::model::{fields, workloads};

impl SimDriver {
    pub(super) fn apply(&mut self, manifest: &Manifest) -> Result<(), Error> {
        self.applied.insert((manifest.kind.clone(), manifest.name.clone()));
        if let Some(cluster) = manifest.ray_cluster.as_ref().filter(|_| !manifest.wraps_a_cluster())
        {
            let live = self.world.ray.cluster(&cluster.name);
            let updated =
                live.map_or_else(|| cluster.clone(), |live| cluster.applied_over(live).into());
            self.publish(Change::RayCluster(updated, Author::Step));
        }
        if let Some(pod) = self.workloads.apply(manifest)?
            && self.world.pods.get(&pod.name).is_none()
        {
            self.create_pod(pod);
        }
        if workloads::KINDS.iter().any(|kind| manifest.kind.is(kind)) {
            self.controller_runs.plan(self.now, ControllerRun::Workloads);
        }
        Ok(())
    }

    /// Patches an object. `patched_manifest` is the patched manifest, which lacks any scaling that
    /// others have done since it was applied.
    pub(super) fn patch(
        &mut self,
        patched_manifest: &Manifest,
        patch: &Value,
    ) -> Result<(), Error> {
        if !self.exists(&patched_manifest.kind, &patched_manifest.name) {
            return Err(Error::Refused(format!(
                "there is no {} {} to patch",
                patched_manifest.kind, patched_manifest.name
            )));
        }
        let Some((cluster, live)) = patched_manifest
            .ray_cluster
            .as_ref()
            .zip(self.world.ray.cluster(&patched_manifest.name))
        else {
            return self.apply(patched_manifest);
        };
        self.publish(Change::RayCluster(cluster.patched_over(live, patch).into(), Author::Step));
        Ok(())
    }

    pub(super) fn scale(&mut self, id: &GroupId, scale: Scale) -> Result<(), Error> {
        let missing = || Error::Refused(format!("there is no RayCluster {} to scale", id.cluster));
        let scaled =
            self.world.ray.cluster(&id.cluster).ok_or_else(missing)?.scaled(&id.group, scale);
        self.publish(Change::RayCluster(scaled.into(), Author::Step));
        Ok(())
    }

    /// Deletes an object and, as the garbage collector does, the pods that it owns.
    pub(super) fn delete(&mut self, kind: &Kind, name: &Name) -> Result<(), Error> {
        if !self.exists(kind, name) {
            return Err(Error::Refused(format!("there is no {kind} {name} to delete")));
        }
        self.applied.remove(&(kind.clone(), name.clone()));
        match &*kind.name {
            "Pod" => self.begin_deletion(name, Deletion::Graceful),
            "RayCluster" => self.delete_cluster(name),
            _ => self.run_on_workloads(|workloads, context| workloads.delete(context, kind, name)),
        }
        Ok(())
    }

    /// A Pod can go without a `delete` step, as when it is evicted.
    fn exists(&self, kind: &Kind, name: &Name) -> bool {
        self.applied.contains(&(kind.clone(), name.clone()))
            && (!kind.is("Pod") || self.world.pods.get(name).is_some())
    }

    pub(super) fn delete_cluster(&mut self, name: &Name) {
        self.publish(Change::RayClusterGone(name.clone()));
        for pod in self.world.pods.in_cluster(name).map(|pod| pod.name.clone()).collect_vec() {
            self.begin_deletion(&pod, Deletion::Graceful);
        }
    }

    pub(super) fn create_pod(&mut self, pod: Pod) {
        self.scheduler.add(pod.name.clone());
        self.publish(Change::Pod(pod.into()));
    }

    pub(super) fn edit_pod(&mut self, name: &Name, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.world.pods.get(name).cloned() {
            edit(Arc::make_mut(&mut pod));
            self.publish(Change::Pod(pod));
        }
    }

    pub(super) fn begin_deletion(&mut self, name: &Name, how: Deletion) {
        // With no containers to stop, there is no grace period.
        let has_no_containers =
            self.world.pods.get(name).is_some_and(|pod| pod.occupied_node().is_none());
        if how == Deletion::Immediate || has_no_containers {
            self.publish(Change::PodGone(name.clone()));
        } else {
            self.edit_pod(name, |pod| pod.terminating = true);
        }
    }

    /// Returns a change as a change to a Kubernetes object, if the scenario queries that kind.
    pub(super) fn as_object(&self, change: &Change) -> Option<Change> {
        if self.queried.is_empty() {
            return None;
        }
        let cluster = |name: &Name| {
            // A new RayCluster has an empty status until the operator writes one.
            Some(fields::of_cluster(
                self.world.ray.cluster(name)?,
                self.world.ray.status(name).unwrap_or_default(),
            ))
        };
        let gone = |kind, name: &Name| Some(Change::ObjectGone(Kind::named(kind), name.clone()));
        let object = match change {
            Change::Pod(pod) => fields::of_pod(pod),
            Change::Node(node) => fields::of_node(node),
            Change::RayCluster(spec, _) => cluster(&spec.name)?,
            Change::RayClusterStatus { cluster: name, .. } => cluster(name)?,
            Change::PodGone(name) => return gone("Pod", name),
            Change::NodeGone(name) => return gone("Node", name),
            Change::RayClusterGone(name) => return gone("RayCluster", name),
            _ => return None,
        };
        self.queried.contains(&object.kind).then(|| Change::Object(object.into()))
    }
}
