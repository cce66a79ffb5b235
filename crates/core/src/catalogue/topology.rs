//! The topology of a TPU slice, such as `4x4` or `2x2x4`.

use std::{borrow::Cow, fmt, str::FromStr};

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The number of chips along each axis of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Topology {
    Flat([u32; 2]),
    Cube([u32; 3]),
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a TPU topology: write one like 4x4 or 2x2x4")]
pub struct NotATopology(String);

impl Topology {
    fn axes(&self) -> &[u32] {
        match self {
            Self::Flat(axes) => axes,
            Self::Cube(axes) => axes,
        }
    }

    /// Returns three axes. A flat slice is one chip deep.
    pub(super) fn padded(self) -> [u32; 3] {
        match self {
            Self::Flat([x, y]) => [x, y, 1],
            Self::Cube(axes) => axes,
        }
    }

    pub fn chips(self) -> u32 {
        self.axes().iter().copied().fold(1, u32::saturating_mul)
    }

    /// Returns the three options that are most like this topology.
    pub(super) fn nearest(self, options: impl Iterator<Item = Self>) -> Vec<Self> {
        let by_distance = |a: &Self, b: &Self| self.distance(*a).total_cmp(&self.distance(*b));
        options.dedup().sorted_by(by_distance).take(3).collect()
    }

    /// Measures how unlike two topologies are, by size first and then by proportions.
    fn distance(self, other: Self) -> f64 {
        let apart = |a: u32, b: u32| (f64::from(a) / f64::from(b)).ln().abs();
        let sorted = |topology: Self| topology.padded().into_iter().sorted();
        let proportions: f64 = sorted(self).zip(sorted(other)).map(|(a, b)| apart(a, b)).sum();
        2.0 * apart(self.chips(), other.chips()) + proportions
    }
}

impl FromStr for Topology {
    type Err = NotATopology;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let axes: Option<Vec<u32>> =
            text.split('x').map(|axis| axis.parse().ok().filter(|&length| length > 0)).collect();
        match axes.as_deref() {
            Some(&[x, y]) => Ok(Self::Flat([x, y])),
            Some(&[x, y, z]) => Ok(Self::Cube([x, y, z])),
            _ => Err(NotATopology(text.into())),
        }
    }
}

impl TryFrom<String> for Topology {
    type Error = NotATopology;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Topology> for String {
    fn from(topology: Topology) -> Self {
        topology.to_string()
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.axes().iter().join("x"))
    }
}

impl JsonSchema for Topology {
    fn schema_name() -> Cow<'static, str> {
        "Topology".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["2x2x2", "4x4"]})
    }
}
