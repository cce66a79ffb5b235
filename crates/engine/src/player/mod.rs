//! The player judges everything that a driver observes.
//!
//! A [`Play`] takes the steps of a scenario. A [`Watch`] takes none, because something else drives
//! the cluster. Both leave the observations to a `Monitor`.

pub mod hints;
mod known_failures;
mod monitor;
mod play;
mod ray_steps;
mod scripts;
mod settle_tracker;
mod steps;
mod watch;

pub use monitor::Detail;
pub use play::{Play, play, play_in_detail};
pub use watch::{Watch, current_world};
