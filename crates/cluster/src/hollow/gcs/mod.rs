//! Serves the fake GCS to a real autoscaler. The cluster stands still during a round, so the
//! server needs only a view of it.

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
use chipless_fakes::gcs::Gcs;

/// What Ray knows of a pod, and goes on knowing after it has gone.
pub struct Identity {
    /// Without its namespace.
    pub name: Name,
    pub group: Name,
    pub address: String,
    pub is_head: bool,
}

#[derive(Clone)]
pub struct Server {
    is_v2: bool,
    view: Arc<Mutex<View>>,
}

#[derive(Default)]
struct View {
    state: ClusterState,
    identities: BTreeMap<Name, Identity>,
    asked: Asked,
}

/// What an autoscaler did to the GCS in one round.
#[derive(Default)]
pub struct Asked {
    pub stop: Vec<Name>,
    /// It got to the end of the round with no exception.
    pub reported: bool,
}

impl Server {
    pub fn new(is_v2: bool) -> Self {
        Self { is_v2, view: Arc::default() }
    }

    /// `identify` is asked once about each pod.
    pub fn begin_round(
        &self,
        now: Time,
        gcs: &Gcs,
        mut identify: impl FnMut(&Name) -> Option<Identity>,
    ) {
        let View { state, identities, .. } = &mut *self.view();
        for pod in gcs.nodes().map(|(pod, _)| pod).chain(gcs.stopped()) {
            if !identities.contains_key(pod) {
                identities.extend(identify(pod).map(|identity| (pod.clone(), identity)));
            }
        }
        *state = ClusterState { version: state.version + 1, ..state::of(now, gcs, identities) };
    }

    pub fn end_round(&self) -> Asked {
        std::mem::take(&mut self.view().asked)
    }

    /// Stops a node, if `is_willing`, and returns whether it is stopped.
    fn stop(&self, id: &[u8], is_willing: impl Fn(NodeStatus) -> bool) -> bool {
        let View { state, asked, identities } = &mut *self.view();
        let Some(node) = state.nodes.iter().find(|node| node.id == id) else { return true };
        let pod = identities.iter().find(|(_, identity)| *identity.name == node.pod);
        asked.stop.extend(pod.filter(|_| is_willing(node.status())).map(|(pod, _)| pod.clone()));
        is_willing(node.status())
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
