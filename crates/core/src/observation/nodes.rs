//! The nodes and node pools that have been observed.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    PoolStatus,
    index::{IndexUpdate, NameIndex},
};
use crate::{
    fleet::{Fault, Node},
    units::{Name, OrderedHashMap},
};

#[derive(Debug, Default)]
pub struct Nodes {
    nodes: OrderedHashMap<Name, Arc<Node>>,
    pub(super) pools: BTreeMap<Name, PoolStatus>,
    by_unit: NameIndex<Name>,
    pub(super) by_fault: NameIndex<Fault>,
}

impl Nodes {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    /// Returns the nodes of each TPU slice.
    pub fn slices(&self) -> impl Iterator<Item = Vec<&Arc<Node>>> {
        let units = self.by_unit.keys().map(|unit| self.of_unit(unit).collect::<Vec<_>>());
        units.filter(|nodes| nodes[0].host.slice().is_some())
    }

    /// Returns the nodes of one unit, which is a TPU slice or else a single host.
    pub fn of_unit(&self, unit: &Name) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        self.by_unit.get(unit).map(|name| &self.nodes[name])
    }

    /// Returns the pools whose size has changed or has been asked to change. Other pools have no
    /// status.
    pub fn pools(&self) -> impl Iterator<Item = &PoolStatus> {
        self.pools.values()
    }

    pub fn pool(&self, name: &str) -> Option<&PoolStatus> {
        self.pools.get(name)
    }

    /// Returns each fault of a node, with that node's name.
    pub fn faults(&self) -> impl Iterator<Item = (&Fault, &Name)> {
        let faults = self.by_fault.keys();
        faults.flat_map(|fault| self.by_fault.get(fault).map(move |node| (fault, node)))
    }

    /// Adds or updates a node, or removes it if `new` is `None`.
    pub(super) fn replace(&mut self, name: &Name, new: Option<&Arc<Node>>) {
        let old = match new {
            Some(node) => self.nodes.insert(name.clone(), node.clone()),
            None => self.nodes.remove(name),
        };
        for (node, update) in [(old.as_ref(), IndexUpdate::Remove), (new, IndexUpdate::Add)] {
            let Some(node) = node else { continue };
            self.by_unit.update(update, &node.host.unit, name);
            for fault in &node.disruptions.faults {
                self.by_fault.update(update, fault, name);
            }
        }
    }
}
