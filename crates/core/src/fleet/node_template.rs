//! Makes the nodes of a pool from one template, so that thousands of them share their labels.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::{Host, Node, Pool};
use crate::units::{Labels, Name};

/// What the healthy nodes of one pool have in common.
pub struct NodeTemplate {
    sample: Node,
    /// This is absent if the pool has one host, or lists the labels of each.
    labels: Option<Arc<BTreeMap<Name, LabelValue>>>,
}

#[derive(Debug)]
enum LabelValue {
    Shared(Name),
    NameOfTheUnit,
    /// Each host has its own. Few scenarios read these, and some take a hash to make.
    OfTheHost,
}

/// The labels of a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Labels", into = "Labels")]
pub struct NodeLabels(Arc<LabelSource>);

#[derive(Debug)]
enum LabelSource {
    Listed(Labels),
    Template { values: Arc<BTreeMap<Name, LabelValue>>, host: Host, all: OnceLock<Labels> },
}

impl NodeTemplate {
    pub fn of(pool: &Arc<Pool>) -> Self {
        let sample = Host::new(pool.clone(), 0, 0).node();
        let labels = (!pool.is_system() && pool.spec.hosts.is_none()).then(|| {
            // This host shares no slice and no rack with the first.
            let far = Host::new(pool.clone(), u32::MAX, 0);
            let value = |((key, first), far_one): ((&Name, &Name), Name)| {
                let value = if *first == far_one {
                    LabelValue::Shared(far_one)
                } else if far_one == far.unit {
                    LabelValue::NameOfTheUnit
                } else {
                    LabelValue::OfTheHost
                };
                (key.clone(), value)
            };
            Arc::new(
                sample.labels.all().iter().zip(far.labels().into_values()).map(value).collect(),
            )
        });
        Self { sample, labels }
    }

    /// Returns the same as [`Host::node`], for a host of the template's pool.
    pub fn node(&self, host: Host) -> Node {
        let labels = match self.labels.clone() {
            _ if host.name == self.sample.name => return self.sample.clone(),
            Some(values) => {
                LabelSource::Template { values, host: host.clone(), all: OnceLock::new() }
            }
            None => LabelSource::Listed(host.labels()),
        };
        Node {
            name: host.name.clone(),
            host,
            labels: NodeLabels(labels.into()),
            ..self.sample.clone()
        }
    }
}

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        match &*self.0 {
            LabelSource::Listed(labels) => labels.get(key),
            LabelSource::Template { values, host, .. } => match values.get(key)? {
                LabelValue::Shared(value) => Some(value),
                LabelValue::NameOfTheUnit => Some(&host.unit),
                LabelValue::OfTheHost => self.all().get(key),
            },
        }
    }

    pub fn all(&self) -> &Labels {
        match &*self.0 {
            LabelSource::Listed(labels) => labels,
            LabelSource::Template { host, all, .. } => all.get_or_init(|| host.labels()),
        }
    }
}

impl PartialEq for NodeLabels {
    fn eq(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            (
                LabelSource::Template { values, host, .. },
                LabelSource::Template { values: other_values, host: other_host, .. },
            ) if Arc::ptr_eq(values, other_values) => host.name == other_host.name,
            _ => self.all() == other.all(),
        }
    }
}

impl From<Labels> for NodeLabels {
    fn from(labels: Labels) -> Self {
        Self(LabelSource::Listed(labels).into())
    }
}

impl From<NodeLabels> for Labels {
    fn from(labels: NodeLabels) -> Self {
        labels.all().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::{Hardware, Machine, Shape};

    #[test]
    fn every_label_from_a_template_is_the_one_that_the_host_has() {
        let machines = Machine::all().map(Hardware::from);
        for hardware in machines.chain(Shape::all().map(Hardware::from)) {
            let pool = Arc::new(Pool::of("p".into(), hardware, 1));
            let template = NodeTemplate::of(&pool);
            let last = pool.hardware.hosts_per_slice() - 1;
            for (number, position) in [(0, 0), (0, last), (1, 0), (40, last)] {
                let host = Host::new(pool.clone(), number, position);
                let node = template.node(host.clone());
                for (key, value) in &host.labels() {
                    assert_eq!(node.labels.get(key), Some(value), "{key} of {}", pool.hardware);
                }
                assert_eq!(node, host.node());
            }
        }
    }
}
