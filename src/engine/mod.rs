//! Judges all that a driver observes: while it plays a scenario's steps, or while others drive.

pub mod hints;
mod ledger;
mod play;
mod quiet;
mod scripts;
mod watch;
mod witness;

pub use play::{Play, play};
pub use watch::{Watch, present};
