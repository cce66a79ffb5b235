//! The fields of one type in a schema.

use std::{collections::BTreeMap, ops::Deref, sync::OnceLock};

use crate::units::Name;

/// Maps the name of each field to the name of its type.
///
/// The JSON is parsed at its first use, because a manifest has few of the hundreds of types.
#[derive(Debug)]
pub struct Fields {
    json: &'static str,
    parsed: OnceLock<BTreeMap<Name, Name>>,
}

impl Fields {
    pub fn from_json(json: &'static str) -> Self {
        Self { json, parsed: OnceLock::new() }
    }
}

impl Deref for Fields {
    type Target = BTreeMap<Name, Name>;

    fn deref(&self) -> &Self::Target {
        self.parsed
            .get_or_init(|| serde_json::from_str(self.json).expect("the bundled schema is valid"))
    }
}

impl FromIterator<(Name, Name)> for Fields {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(fields: I) -> Self {
        Self { json: "", parsed: BTreeMap::from_iter(fields).into() }
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}
