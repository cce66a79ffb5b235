//! A condition is what an `expect` or a `hold` checks: a set of counts, or a query.

use std::fmt;

use chipless_core::{
    observation::{Change, World},
    units::Name,
};

use super::{count_tracker::CountTracker, counts::ExpectedCounts};
use crate::query::{Answer, Query, QueryTracker};

#[derive(Clone, Debug)]
pub enum Condition {
    Counts(ExpectedCounts),
    Objects(Box<Query>),
}

/// Follows a condition from one change to the next, without looking at the whole cluster again.
pub enum ConditionTracker<'a> {
    Counts(CountTracker<'a>),
    Objects(Box<QueryTracker>),
}

impl<'a> ConditionTracker<'a> {
    pub fn new(condition: &'a Condition, world: &World) -> Self {
        match condition {
            Condition::Counts(counts) => Self::Counts(CountTracker::new(counts, world)),
            Condition::Objects(query) => Self::Objects(QueryTracker::new(query, world).into()),
        }
    }

    /// Takes note of a change, which `world` has already.
    pub fn observe(&mut self, world: &World, change: &Change) {
        match self {
            Self::Counts(counts) => counts.observe(world, change),
            Self::Objects(query) => _ = query.observe(change),
        }
    }

    pub fn holds_in(&self, world: &World) -> bool {
        match self {
            Self::Counts(counts) => counts.hold_in(world),
            Self::Objects(query) => matches!(query.answer, Answer::Holds | Answer::HoldsOfNothing),
        }
    }

    /// Returns whether this is a query with a `that`, which has no objects to ask about yet.
    pub fn lacks_objects(&self) -> bool {
        matches!(self, Self::Objects(it) if it.query.that.is_some() && it.answer == Answer::NoObjectsToTest)
    }

    /// Returns what was seen instead of the condition, and the names of the objects concerned.
    pub fn seen_in(&self, world: &World) -> (String, Vec<Name>) {
        match self {
            Self::Counts(counts) => counts.seen_in(world),
            Self::Objects(query) => query.seen(),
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
