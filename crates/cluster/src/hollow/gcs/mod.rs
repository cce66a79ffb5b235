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
use chipless_core::{
    catalogue::stable_hex,
    units::{Name, Time},
};
use chipless_fakes::ray::gcs::Gcs;

/// What Ray knows of a pod. Ray remembers this after the pod is gone.
pub struct PodIdentity {
    /// Ray's ID of the node is made from this.
    pub key: Name,
    /// The name by which the autoscaler's provider knows it. The hosts of a TPU VM slice share one.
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
    /// The Ray nodes that later ones have replaced on the same VM, by their IDs.
    replaced: BTreeMap<Name, PodIdentity>,
    calls: RoundCalls,
}

/// What an autoscaler asked of the GCS in one round.
#[derive(Default)]
pub struct RoundCalls {
    pub nodes_to_stop: Vec<Name>,
    /// Whether the autoscaler reported its state, which it does at the end of a successful round.
    pub has_reported: bool,
}

impl PodIdentity {
    fn node_id(&self) -> Vec<u8> {
        stable_hex(&self.key, 28).into_bytes()
    }
}

impl GcsServer {
    pub fn new(is_v2: bool) -> Self {
        Self { is_v2, snapshot: Arc::default() }
    }

    /// Takes the snapshot for a round. `identify` returns nothing for a pod that is gone.
    pub fn begin_round(
        &self,
        now: Time,
        gcs: &Gcs,
        mut identify: impl FnMut(&Name) -> Option<PodIdentity>,
    ) {
        let Snapshot { state, identities, replaced, .. } = &mut *self.snapshot();
        for pod in gcs.nodes().map(|(pod, _)| pod).chain(gcs.stopped()) {
            // A node that has stopped keeps its identity, even if another is starting in its place.
            if (gcs.node(pod).is_some() || !identities.contains_key(pod))
                && let Some(new) = identify(pod)
                && let Some(old) = identities.insert(pod.clone(), new)
                && old.key != identities[pod].key
            {
                replaced.insert(old.key.clone(), old);
            }
        }
        *state = ClusterState { version: state.version + 1, ..state::of(now, gcs, identities) };
        state.nodes.extend(replaced.values().map(state::dead_node));
    }

    pub fn end_round(&self) -> RoundCalls {
        std::mem::take(&mut self.snapshot().calls)
    }

    /// Stops a node if `may_stop` accepts its status, and returns whether the node is stopped.
    fn stop(&self, id: &[u8], may_stop: impl Fn(NodeStatus) -> bool) -> bool {
        let Snapshot { state, calls, identities, .. } = &mut *self.snapshot();
        let Some(node) = state.nodes.iter().find(|node| node.id == id) else { return true };
        if !may_stop(node.status()) {
            return false;
        }
        if let Some((pod, _)) = identities.iter().find(|(_, identity)| identity.node_id() == id) {
            calls.nodes_to_stop.push(pod.clone());
        }
        true
    }

    fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
