//! What stands in for the hardware and the cloud, as pure logic that every backend shares.

pub mod admission;
mod agenda;
pub mod delays;
pub mod gcs;
mod kubelet;
pub mod nodes;
pub mod raylet;
mod rounds;
mod slot;
pub mod stand_ins;

pub use agenda::Agenda;
pub use rounds::Rounds;
pub use slot::{Slot, lowest_free};
