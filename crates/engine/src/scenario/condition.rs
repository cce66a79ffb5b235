//! A condition is what an `expect` or a `hold` checks: a set of counts, or a query.

use std::fmt;

use chipless_core::{observation::World, units::Name};

use super::counts::ExpectedCounts;
use crate::query::{Answer, Query};

#[derive(Clone, Debug)]
pub enum Condition {
    Counts(ExpectedCounts),
    Objects(Box<Query>),
}

impl Condition {
    pub fn holds_in(&self, world: &World) -> bool {
        match self {
            Self::Counts(counts) => counts.hold_in(world),
            Self::Objects(query) => {
                matches!(query.ask(world), Answer::Holds | Answer::HoldsOfNothing)
            }
        }
    }

    /// Returns whether this is a query with a `that`, which has no objects to ask about yet.
    pub fn lacks_objects_in(&self, world: &World) -> bool {
        match self {
            Self::Counts(_) => false,
            Self::Objects(query) => {
                query.that.is_some() && matches!(query.ask(world), Answer::NoObjectsToTest)
            }
        }
    }

    /// Returns what was seen instead of the condition, and the names of the objects concerned.
    pub fn seen_in(&self, world: &World) -> (String, Vec<Name>) {
        match self {
            Self::Counts(counts) => (counts.describe_actual(world), counts.objects_in(world)),
            Self::Objects(query) => match query.ask(world) {
                Answer::Fails { seen, objects } => (seen, objects),
                Answer::NoObjectsToTest | Answer::Holds | Answer::HoldsOfNothing => {
                    (format!("there is no such {}", query.kind), Vec::new())
                }
            },
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counts(counts) => f.write_str(&counts.describe_expected()),
            Self::Objects(query) => query.fmt(f),
        }
    }
}
