//! Identifies an invariant by the name that scenarios and reports use.

use std::{borrow::Cow, fmt};

use chipless_core::units::Name;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::BUILT_IN;

/// Invariants sort in the order of blame, with a scenario's own last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Name", into = "Name")]
pub enum Invariant {
    /// Holds its position in the list of built-in invariants.
    BuiltIn(usize),
    /// A scenario defines it.
    Custom(Name),
}

impl Invariant {
    pub fn built_in() -> impl Iterator<Item = Self> + Clone {
        (0..BUILT_IN.len()).map(Self::BuiltIn)
    }

    /// Returns the built-in invariant with this name, or else a scenario's own.
    pub fn named(name: &str) -> Self {
        Self::built_in()
            .find(|invariant| invariant.name() == name)
            .unwrap_or_else(|| Self::Custom(name.into()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(index) => BUILT_IN[*index].name,
            Self::Custom(name) => name,
        }
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self, Self::BuiltIn(_))
    }
}

impl From<Name> for Invariant {
    fn from(name: Name) -> Self {
        Self::named(&name)
    }
}

impl From<Invariant> for Name {
    fn from(invariant: Invariant) -> Self {
        invariant.name().into()
    }
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl JsonSchema for Invariant {
    fn schema_name() -> Cow<'static, str> {
        "Invariant".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": Vec::from_iter(Self::built_in())})
    }
}
