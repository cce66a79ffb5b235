//! A [`GcsServer`] serves the fake GCS to a real autoscaler. The cluster does not change during a
//! round, so the server needs only a snapshot of it.

mod services;
mod state;

#[allow(clippy::unwrap_used, clippy::all, reason = "generated")]
mod api {
    tonic::include_proto!("ray.rpc");

    pub mod autoscaler {
        tonic::include_proto!("ray.rpc.autoscaler");
    }
}

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use api::autoscaler::{ClusterState, NodeStatus};
use chipless_core::units::{Name, Time};
use chipless_fakes::ray::gcs::Gcs;

/// What Ray knows of a pod. Ray remembers this after the pod is gone.
pub struct PodIdentity {
    /// The pod's name, without its namespace.
    pub name: Name,
    pub group: Name,
    pub address: String,
    pub is_head: bool,
}

#[derive(Clone)]
pub struct GcsServer {
    is_v2: bool,
    snapshot: Arc<Mutex<Snapshot>>,
}

#[derive(Default)]
struct Snapshot {
    state: ClusterState,
    identities: BTreeMap<Name, PodIdentity>,
    calls: RoundCalls,
}

/// What an autoscaler asked of the GCS in one round.
#[derive(Default)]
pub struct RoundCalls {
    pub nodes_to_stop: Vec<Name>,
    /// Whether the autoscaler reported its state, which it does at the end of a successful round.
    pub has_reported: bool,
}

impl GcsServer {
    pub fn new(is_v2: bool) -> Self {
        Self { is_v2, snapshot: Arc::default() }
    }

    /// Takes the snapshot for a round. `identify` is called for each pod that is not yet known.
    pub fn begin_round(
        &self,
        now: Time,
        gcs: &Gcs,
        mut identify: impl FnMut(&Name) -> Option<PodIdentity>,
    ) {
        let Snapshot { state, identities, .. } = &mut *self.snapshot();
        for pod in gcs.nodes().map(|(pod, _)| pod).chain(gcs.stopped()) {
            if !identities.contains_key(pod)
                && let Some(identity) = identify(pod)
            {
                identities.insert(pod.clone(), identity);
            }
        }
        *state = ClusterState { version: state.version + 1, ..state::of(now, gcs, identities) };
    }

    pub fn end_round(&self) -> RoundCalls {
        std::mem::take(&mut self.snapshot().calls)
    }

    /// Stops a node if `may_stop` accepts its status, and returns whether the node is stopped.
    fn stop(&self, id: &[u8], may_stop: impl Fn(NodeStatus) -> bool) -> bool {
        let Snapshot { state, calls, identities } = &mut *self.snapshot();
        let Some(node) = state.nodes.iter().find(|node| node.id == id) else { return true };
        if !may_stop(node.status()) {
            return false;
        }
        if let Some((pod, _)) = identities.iter().find(|(_, identity)| *identity.name == node.pod) {
            calls.nodes_to_stop.push(pod.clone());
        }
        true
    }

    fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
