//! An add-on is a controller of the table that a scenario or the command line asks for by name.

use std::{borrow::Cow, fmt, sync::LazyLock};

use clap::{ValueEnum, builder::PossibleValue};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::pinned::{ADD_ONS, PinnedController};
use crate::input::unknown_name_message;

/// An add-on is stored as its position in the table, so add-ons sort in the order in which they
/// must start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&'static str")]
pub struct AddOn(usize);

impl AddOn {
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..ADD_ONS.len()).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|add_on| add_on.name() == name)
    }

    /// Returns the add-on whose CRDs are in this API group.
    pub fn serving(api_group: &str) -> Option<Self> {
        Self::all().find(|add_on| add_on.controller().serves(api_group))
    }

    pub fn name(self) -> &'static str {
        self.controller().name
    }

    pub fn controller(self) -> &'static PinnedController {
        &ADD_ONS[self.0]
    }

    pub(super) fn requirements(self) -> impl Iterator<Item = Self> {
        self.controller().requires.iter().filter_map(|name| Self::named(name))
    }
}

impl TryFrom<String> for AddOn {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::named(&name)
            .ok_or_else(|| unknown_name_message("value", &name, Self::all().map(Self::name)))
    }
}

impl From<AddOn> for &'static str {
    fn from(add_on: AddOn) -> Self {
        add_on.name()
    }
}

impl ValueEnum for AddOn {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<AddOn>> = LazyLock::new(|| AddOn::all().collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl fmt::Display for AddOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl JsonSchema for AddOn {
    fn schema_name() -> Cow<'static, str> {
        "AddOn".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": Vec::from_iter(Self::all())})
    }
}

#[test]
fn each_add_on_comes_after_those_that_it_needs() {
    for add_on in AddOn::all() {
        for name in add_on.controller().requires {
            assert!(AddOn::named(name).is_some_and(|needed| needed < add_on), "{add_on}: {name}");
        }
    }
}
