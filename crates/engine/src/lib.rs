//! Plays scenarios against any driver, judges what is observed, and reports on it.
//!
//! - [`scenario`] reads a scenario file into steps, some of which ask a [`query`].
//! - [`coverage`] says whether a [`backend`] can be trusted with the scenario.
//! - The [`player`] takes the steps, and passes each observation to the [`invariants`].
//! - The [`timeline`] keeps the events that matter to people, and [`report`] prints the outcome.
//!
//! A [`recording`] keeps a run's observations, so that it can be judged again without a cluster.

pub mod backend;
pub mod coverage;
pub mod invariants;
#[cfg(test)]
mod parser_tests;
pub mod player;
pub mod query;
pub mod recording;
pub mod report;
pub mod scenario;
pub mod timeline;
