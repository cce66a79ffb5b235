//! What work asks of one Ray node, and what a node offers.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{LabelSelector, MEMORY};
use crate::units::{Labels, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Request {
    pub resources: Arc<Resources>,
    #[serde(default, skip_serializing_if = "LabelSelector::is_empty")]
    pub selector: LabelSelector,
}

/// The resources and the labels of a Ray node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub resources: Resources,
    #[serde(default)]
    pub labels: Arc<Labels>,
}

impl Request {
    pub fn fits(&self, offer: &Offer) -> bool {
        self.resources.fits_in(&offer.resources) && self.selector.matches(&offer.labels)
    }

    /// Returns what several bundles ask of the one node that must hold them all.
    pub fn combined(bundles: &[Self]) -> Self {
        let constraints = bundles.iter().flat_map(|bundle| bundle.selector.constraints());
        Self {
            resources: Arc::new(bundles.iter().map(|bundle| &*bundle.resources).sum()),
            selector: constraints.cloned().collect(),
        }
    }
}

impl<R: Into<Arc<Resources>>> From<R> for Request {
    fn from(resources: R) -> Self {
        Self { resources: resources.into(), selector: LabelSelector::default() }
    }
}

/// Ray writes a share as 0.6, where Kubernetes writes 600m.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = self.resources.iter().map(|(name, amount)| match &**name {
            MEMORY => format!("{name}: {amount}"),
            _ => format!("{name}: {}", amount.as_f64()),
        });
        write!(f, "{{{}}}", amounts.format(", "))?;
        if !self.selector.is_empty() {
            write!(f, " with the labels {}", self.selector)?;
        }
        Ok(())
    }
}
