//! One thing that a backend does not model, and a list of them.

use std::fmt;

use chipless_core::input::{Document, Place};
use itertools::Itertools;

pub struct Gap {
    what: String,
    place: Option<Place>,
    pub impact: Impact,
}

/// What a gap can change.
#[derive(Clone, Copy, PartialEq)]
pub enum Impact {
    /// Whether a pod can be placed at all.
    Fit,
    /// How many nodes the pods take.
    Room,
    /// Whether and when pods start, or how they scale.
    Behaviour,
    /// Only how they end.
    Ending,
}

const OF_FIT: [&str; 6] =
    ["nodeName", "matchFields", "podAffinity", "schedulingGates", "overhead", "resources"];
const OF_ROOM: [&str; 6] = [
    "podAntiAffinity",
    "topologySpreadConstraints",
    "hostPort",
    "resourceClaims",
    "claims",
    "dependsOn",
];
const OF_ENDING: [&str; 9] = [
    "ttlSecondsAfterFinished",
    "activeDeadlineSeconds",
    "successPolicy",
    "podFailurePolicy",
    "podReplacementPolicy",
    "backoffLimitPerIndex",
    "maxFailedIndexes",
    "restartStrategy",
    "rules",
];

#[derive(Default)]
pub struct Gaps(Vec<Gap>);

impl Gaps {
    pub fn add(&mut self, at: &Place, what: impl fmt::Display) {
        self.push(Some(at), what, Impact::Behaviour);
    }

    pub fn add_unplaced(&mut self, what: impl fmt::Display) {
        self.push(None, what, Impact::Behaviour);
    }

    pub fn push(&mut self, at: Option<&Place>, what: impl fmt::Display, impact: Impact) {
        self.0.push(Gap { what: what.to_string(), place: at.cloned(), impact });
    }

    /// The field at a dotted path, if it is set.
    pub fn field(&mut self, document: &Document, path: &str) {
        let is_set = |value: &&Document| {
            let value = value.value();
            value != false && value.as_array().is_none_or(|items| !items.is_empty())
        };
        let Some(found) = document.get(path).filter(is_set) else { return };
        let is_among = |fields: &[&str]| path.split('.').any(|part| fields.contains(&part));
        let impact = if is_among(&OF_FIT) {
            Impact::Fit
        } else if is_among(&OF_ROOM) {
            Impact::Room
        } else if is_among(&OF_ENDING) {
            Impact::Ending
        } else {
            Impact::Behaviour
        };
        self.push(Some(found.place()), format!("the field `{path}`"), impact);
    }

    /// Every field but those that are understood, which are given with spaces between them.
    pub fn fields_beyond(&mut self, understood: &str, document: Option<&Document>) {
        let Some(document) = document else { return };
        for (field, _) in document.entries() {
            if !understood.split_whitespace().contains(field.as_str()) {
                self.field(document, field);
            }
        }
    }

    pub fn into_vec(self) -> Vec<Gap> {
        self.0.into_iter().unique_by(Gap::to_string).collect()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        self.place.iter().try_for_each(|place| write!(f, " ({place})"))
    }
}
