//! Generates scenarios, plays them, groups those that fail by cause, and shrinks them.
//!
//! A [`Case`] is a fleet, a RayCluster and a list of moves. A [`Search`] plays cases, and turns the
//! failures into [`Finding`]s.

mod case;
mod cause;

mod finding;
mod fixture;
mod moves;
mod owners;
mod params;
mod runner;
mod search;
mod shrink;
mod stats;
mod steps;
#[cfg(test)]
mod tests;

pub use case::{Case, CaseGenerator, cases, cases_on};
pub use finding::Finding;
pub use fixture::Fixture;
pub use moves::CaseLength;
pub use params::{Fleet, fleets};
pub use runner::Runner;
pub use search::Search;
pub use stats::SearchStats;
