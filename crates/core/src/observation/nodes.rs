//! The nodes and node pools that have been observed.

use std::{collections::BTreeMap, sync::Arc};

use super::{PoolStatus, index::Index};
use crate::{
    fleet::{Fault, Node},
    units::{Name, OrderedHashMap},
};

#[derive(Debug, Default)]
pub struct Nodes {
    nodes: OrderedHashMap<Name, Arc<Node>>,
    pub(super) pools: BTreeMap<Name, PoolStatus>,
    unit_nodes: Index<Name>,
    faulty_nodes: Index<Fault>,
}

impl Nodes {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    /// Each TPU slice, by its nodes.
    pub fn slices(&self) -> impl Iterator<Item = Vec<&Arc<Node>>> {
        let units = self.unit_nodes.keys().map(|unit| self.of_unit(unit).collect::<Vec<_>>());
        units.filter(|nodes| nodes[0].host.slice().is_some())
    }

    pub fn of_unit(&self, unit: &Name) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        self.unit_nodes.get(unit).map(|name| &self.nodes[name])
    }

    /// Those whose size has changed, or has been asked to.
    pub fn pools(&self) -> impl Iterator<Item = &PoolStatus> {
        self.pools.values()
    }

    pub fn pool(&self, name: &str) -> Option<&PoolStatus> {
        self.pools.get(name)
    }

    /// Returns each fault of a node, with that node's name.
    pub fn faults(&self) -> impl Iterator<Item = (&Fault, &Name)> {
        let faults = self.faulty_nodes.keys();
        faults.flat_map(|fault| self.faulty_nodes.get(fault).map(move |node| (fault, node)))
    }

    /// Adds or updates a node, or removes it if `new` is `None`.
    pub(super) fn replace(&mut self, name: &Name, new: Option<&Arc<Node>>) {
        let old = match new {
            Some(node) => self.nodes.insert(name.clone(), node.clone()),
            None => self.nodes.remove(name),
        };
        for (node, present) in [(old.as_ref(), false), (new, true)] {
            let Some(node) = node else { continue };
            self.unit_nodes.set(&node.host.unit, name, present);
            for fault in &node.disruptions.faults {
                self.faulty_nodes.set(fault, name, present);
            }
        }
    }
}
