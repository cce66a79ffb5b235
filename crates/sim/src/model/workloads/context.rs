//! Defines what a workload's controller may read, and what it decides.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    manifest::{Kind, PodTemplate},
    observation::{Pod, Role, World},
    ray::{DashboardCall, RayCluster},
    units::{Name, Time},
};

/// The input and the output of one run of the controllers.
pub struct ReconcileContext<'a> {
    pub now: Time,
    pub world: &'a World,
    /// Makes a name from a prefix, as the API server would.
    pub generate_name: &'a mut dyn FnMut(&str) -> Name,
    pub decisions: Decisions,
    /// The earliest time when a deadline or a back-off of the present workload runs out.
    pub requeue: Option<Time>,
}

#[derive(Default)]
pub struct Decisions {
    pub create: Vec<Pod>,
    pub delete: Vec<Name>,
    pub apply_clusters: Vec<RayCluster>,
    pub delete_clusters: Vec<Name>,
    /// Each call is to the dashboard of that RayCluster.
    pub calls: Vec<(Name, DashboardCall)>,
    /// The workloads that no longer exist.
    pub gone: Vec<(Kind, Name)>,
}

impl ReconcileContext<'_> {
    /// Creates a pod and returns its name, unless GKE's admission refuses it.
    pub(super) fn create(
        &mut self,
        prefix: &str,
        role: Role,
        template: &Arc<PodTemplate>,
    ) -> Option<Name> {
        if template.refusal.is_some() {
            return None;
        }
        let name = (self.generate_name)(prefix);
        self.decisions.create.push(Pod::new(name.clone(), role, template));
        Some(name)
    }

    /// Returns whether `limit` has passed `since` something began. If it has not yet, the workload
    /// is reconciled again when it has.
    pub(super) fn has_waited(&mut self, since: Option<Time>, limit: Duration) -> bool {
        let Some(deadline) = since.map(|since| since + limit) else { return false };
        if self.now < deadline {
            self.requeue_at(deadline);
        }
        self.now >= deadline
    }

    pub(super) fn requeue_at(&mut self, time: Time) {
        self.requeue = Some(self.requeue.map_or(time, |other| other.min(time)));
    }
}

/// The status that an object was last published with. To make an object costs far more than to
/// compare its status.
pub(super) struct Published<Status>(pub Option<Status>);

impl<Status: PartialEq> Published<Status> {
    /// Remembers a status, and returns it if it differs from the one before.
    pub fn if_changed(&mut self, status: Status) -> Option<&Status> {
        (self.0.as_ref() != Some(&status)).then(|| &*self.0.insert(status))
    }
}
