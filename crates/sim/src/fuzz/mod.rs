//! Scenarios that nobody wrote: generated, grouped by cause, and shrunk.

mod case;
mod cause;
mod draft;
mod finding;
mod fixture;
mod moves;
mod params;

mod search;
mod shrink;
mod tally;
#[cfg(test)]
mod tests;

pub use case::{Case, Source, cases, cases_on};
pub use cause::Runner;
pub use finding::Finding;
pub use fixture::Fixture;
pub use moves::Timers;
pub use params::{Fleet, fleets};
pub use search::Search;
pub use tally::Tally;
