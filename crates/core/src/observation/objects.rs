//! Whole Kubernetes objects, which are kept only for the kinds that something asks about.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{manifest::Kind, units::Name};

/// Any Kubernetes object, with all its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub kind: Kind,
    pub name: Name,
    pub json: Value,
}

impl Object {
    /// Returns the types of the conditions whose status is `True`.
    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        let all = self.json["status"]["conditions"].as_array().into_iter().flatten();
        let true_ones = all.filter(|condition| condition["status"] == "True");
        true_ones.filter_map(|condition| condition["type"].as_str())
    }
}

#[derive(Debug, Default)]
pub struct Objects(BTreeMap<Kind, BTreeMap<Name, Arc<Object>>>);

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub fn of_kind(&self, kind: &Kind) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.0.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Option<&Arc<Object>> {
        self.0.get(kind)?.get(name)
    }

    pub(super) fn insert(&mut self, object: &Arc<Object>) {
        self.0.entry(object.kind.clone()).or_default().insert(object.name.clone(), object.clone());
    }

    pub(super) fn remove(&mut self, kind: &Kind, name: &Name) {
        if let Some(of_kind) = self.0.get_mut(kind) {
            of_kind.remove(name);
        }
    }
}
