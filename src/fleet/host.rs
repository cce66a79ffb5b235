use std::sync::Arc;

use serde_json::{Value, json};

use super::{Node, Pool};
use crate::{
    catalogue::{DeviceSet, Site, keys},
    manifest::{Effect, Taint},
    units::{Labels, Name},
};

/// One machine of a fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// `POOL-N`, or `POOL-SLICE-N` in a multi-host slice.
    pub name: Name,
    pub pool: Arc<Pool>,
    /// The TPU slice that it is part of, or is all of.
    pub slice: Option<Name>,
    node_pool: Name,
    index: u32,
}

impl Host {
    pub(super) fn all_of(pool: Arc<Pool>) -> impl Iterator<Item = Self> {
        itertools::iproduct!(0..pool.count(), 0..pool.hardware.hosts_per_slice())
            .map(move |(unit, position)| Self::new(pool.clone(), unit, position))
    }

    /// The host at `position` in slice number `unit`, or else node number `unit`.
    pub(super) fn new(pool: Arc<Pool>, unit: u32, position: u32) -> Self {
        let unit_name: Name = format!("{}-{unit}", pool.spec.name).into();
        let slice = pool.hardware.shape.map(|_| unit_name.clone());
        // As on GKE, a multi-host slice is a node pool of its own.
        let (name, node_pool, index) = match pool.hardware.hosts_per_slice() {
            _ if pool.is_system() => (pool.spec.name.clone(), pool.spec.name.clone(), 0),
            1 => (unit_name, pool.spec.name.clone(), unit),
            _ => (format!("{unit_name}-{position}").into(), unit_name, position),
        };
        Self { name, pool, slice, node_pool, index }
    }

    pub fn labels(&self) -> Labels {
        let spot = self.pool.spec.spot;
        let site =
            Site { hostname: &self.name, node_pool: &self.node_pool, index: self.index, spot };
        let mut labels = self.pool.hardware.labels(&site);
        labels.extend(self.pool.spec.labels.clone());
        labels.insert(keys::HOST.into(), self.name.clone());
        labels
    }

    pub fn taints(&self) -> Vec<Taint> {
        let taint = |key: &str| Taint {
            key: key.into(),
            value: "present".into(),
            effect: Effect::NoSchedule,
        };
        let own = &self.pool.spec.taints;
        let provided = self.pool.hardware.taint().map(taint);
        let is_replaced = |taint: &Taint| {
            own.iter().any(|own| (&own.key, own.effect) == (&taint.key, taint.effect))
        };
        provided
            .into_iter()
            .filter(|taint| !is_replaced(taint))
            .chain(own.iter().cloned())
            .collect()
    }

    pub fn devices(&self) -> Vec<DeviceSet> {
        self.pool.hardware.devices(&self.name)
    }

    /// The node that it is when all is well.
    pub fn node(&self) -> Node {
        Node {
            name: self.name.clone(),
            host: self.clone(),
            labels: self.labels(),
            taints: self.taints(),
            allocatable: self.pool.hardware.machine.allocatable(),
        }
    }

    /// The same, as a Kubernetes object.
    pub fn node_object(&self) -> Value {
        let machine = self.pool.hardware.machine;
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {"taints": self.taints()},
            "status": {"capacity": machine.capacity(), "allocatable": machine.allocatable()},
        })
    }
}
