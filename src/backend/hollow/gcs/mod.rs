//! Serves the fake GCS to a real autoscaler. The cluster stands still during a round, so the
//! server needs only a view of it.

mod services;

#[allow(clippy::unwrap_used, clippy::all, reason = "generated")]
mod api {
    tonic::include_proto!("ray.rpc");
    tonic::include_proto!("ray.rpc.autoscaler");
}

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use api::{Bundle, ClusterState, Demand, NodeState, NodeStatus};

use crate::{
    catalogue::stable_hex,
    fake::gcs::Gcs,
    units::{Name, Resources, Time},
};

/// What Ray knows of a pod, and goes on knowing after it has gone.
pub struct Identity {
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

    pub fn begin_round(&self, now: Time, gcs: &Gcs, identities: &BTreeMap<Name, Identity>) {
        let dead = |pod: &Name| {
            let Identity { group, address, .. } = identities.get(pod)?;
            let (id, status) = (stable_hex(pod, 28).into_bytes(), NodeStatus::Dead.into());
            Some(NodeState {
                id,
                pod: pod.to_string(),
                group: group.to_string(),
                address: address.clone(),
                status,
                ..NodeState::default()
            })
        };
        let alive = gcs.nodes().filter_map(|(pod, raylet)| {
            let status = match raylet.idle_since() {
                _ if raylet.draining => NodeStatus::Draining,
                Some(_) => NodeStatus::Idle,
                None => NodeStatus::Running,
            };
            let head_mark =
                identities.get(pod)?.is_head.then(|| ("node:__internal_head__".to_owned(), 1.0));
            Some(NodeState {
                status: status.into(),
                idle_ms: raylet.idle_for(now).as_millis() as i64,
                available: amounts(&raylet.available).chain(head_mark.clone()).collect(),
                total: amounts(&raylet.total).chain(head_mark).collect(),
                ..dead(pod)?
            })
        });
        let demand = |(request, count)| Demand {
            bundle: Some(Bundle { resources: amounts(request).collect() }),
            count: count as i64,
        };
        let mut view = self.view();
        view.state = ClusterState {
            version: view.state.version + 1,
            nodes: alive.chain(gcs.stopped().filter_map(dead)).collect(),
            demands: gcs.demand().map(demand).collect(),
        };
    }

    pub fn end_round(&self) -> Asked {
        std::mem::take(&mut self.view().asked)
    }

    /// Stops a node, if `is_willing`, and returns whether it is stopped.
    fn stop(&self, id: &[u8], is_willing: impl Fn(NodeStatus) -> bool) -> bool {
        let View { state, asked } = &mut *self.view();
        let Some(node) = state.nodes.iter().find(|node| node.id == id) else { return true };
        asked.stop.extend(is_willing(node.status()).then(|| node.pod.as_str().into()));
        is_willing(node.status())
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn amounts(resources: &Resources) -> impl Iterator<Item = (String, f64)> {
    resources.iter().map(|(name, amount)| (name.to_string(), amount.as_f64()))
}
