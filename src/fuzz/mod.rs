//! Scenarios that nobody wrote: generated, grouped by cause, and shrunk.

mod case;
mod cause;
mod draft;
mod finding;
mod moves;
#[cfg(test)]
mod parsers;
mod rig;
mod search;
mod shrink;
mod stage;
mod tally;
#[cfg(test)]
mod tests;

pub use case::{Case, Source, cases, cases_on};
pub use cause::Arena;
pub use finding::Finding;
pub use moves::Timers;
pub use rig::{Fleet, fleets};
pub use search::Search;
pub use stage::Stage;
pub use tally::Tally;
