//! Judges all that a driver observes: while it plays a scenario's steps, or while others drive.

pub mod hints;
mod known_failures;
mod monitor;
mod play;
mod scripts;
mod settle_tracker;
mod watch;

pub use play::{Play, play};
pub use watch::{Watch, present};
