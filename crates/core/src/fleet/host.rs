use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::format_smolstr;

use super::{Node, NodeDisruptions, Pool};
use crate::{
    catalogue::{DeviceSet, MachineLocation, keys},
    input,
    input::InputError,
    manifest::{Taint, TaintEffect},
    units::{Labels, Name},
};

/// One machine of a fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Host {
    /// `POOL-N`, or `POOL-SLICE-N` in a multi-host slice.
    pub name: Name,
    pub pool: Arc<Pool>,
    /// `POOL-N`: the slice that it is part of, or else itself. A unit comes and goes whole.
    pub unit: Name,
    /// That of its unit.
    pub number: u32,
    position: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    pool: Value,
    number: u32,
    position: u32,
}

impl From<Host> for Stored {
    fn from(Host { pool, number, position, .. }: Host) -> Self {
        Self { pool: json!(pool.spec), number, position }
    }
}

impl TryFrom<Stored> for Host {
    type Error = InputError;

    fn try_from(Stored { pool, number, position }: Stored) -> Result<Self, InputError> {
        let pool = match pool["name"] == keys::SYSTEM {
            true => Pool::system(),
            false => Pool::read(&input::from_value("a host's pool", &pool)?)?,
        };
        Ok(Self::new(pool.into(), number, position))
    }
}

impl Host {
    /// The hosts of one slice, or one node.
    pub fn of_unit(pool: Arc<Pool>, number: u32) -> impl Iterator<Item = Self> {
        (0..pool.hardware.hosts_per_slice())
            .map(move |position| Self::new(pool.clone(), number, position))
    }

    pub(super) fn new(pool: Arc<Pool>, number: u32, position: u32) -> Self {
        let unit = format_smolstr!("{}-{number}", pool.spec.name);
        let name = match pool.hardware.hosts_per_slice() {
            _ if pool.is_system() => pool.spec.name.clone(),
            1 => unit.clone(),
            _ => format_smolstr!("{unit}-{position}"),
        };
        Self { name, pool, unit, number, position }
    }

    /// The host of this name, at whatever size `pool` would have it.
    pub(super) fn named(pool: Arc<Pool>, name: &str) -> Option<Self> {
        let numbers = name.strip_prefix(&*pool.spec.name)?.split('-').skip(1);
        let mut numbers = numbers.map(|number| number.parse().ok());
        let (number, position) =
            (numbers.next().unwrap_or(Some(0))?, numbers.next().unwrap_or(Some(0))?);
        let is_in_slice = position < pool.hardware.hosts_per_slice();
        Some(Self::new(pool, number, position)).filter(|host| is_in_slice && &*host.name == name)
    }

    /// The TPU slice that it is part of, or is all of.
    pub fn slice(&self) -> Option<&Name> {
        self.pool.hardware.shape.map(|_| &self.unit)
    }

    pub fn has_siblings(&self) -> bool {
        self.pool.hardware.hosts_per_slice() > 1
    }

    pub fn labels(&self) -> Labels {
        // As on GKE, a multi-host slice is a node pool of its own.
        let (node_pool, index) = match self.has_siblings() {
            true => (&self.unit, self.position),
            false => (&self.pool.spec.name, self.number),
        };
        let location =
            MachineLocation { hostname: &self.name, node_pool, index, spot: self.pool.spec.spot };
        let mut labels = self.pool.hardware.labels(&location);
        labels.extend(self.pool.spec.labels.clone());
        labels.insert(keys::HOST.into(), self.name.clone());
        labels
    }

    pub fn taints(&self) -> Vec<Taint> {
        let taint = |key: &str| Taint {
            key: key.into(),
            value: "present".into(),
            effect: TaintEffect::NoSchedule,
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
            ready: true,
            disruptions: NodeDisruptions::default(),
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
