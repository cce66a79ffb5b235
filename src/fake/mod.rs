//! What stands in for the hardware and the cloud, as pure logic that every backend shares.

pub mod admission;
pub mod gcs;
pub mod kubelet;
pub mod raylet;
mod slot;
pub mod stand_ins;

pub use slot::{Slot, lowest_free};
