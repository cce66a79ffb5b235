//! The decisions of the real software that sim cannot run, defects included. No I/O, and no clock.

pub mod autoscaler;
mod defects;
pub mod fields;
pub mod operator;
pub mod scheduler;
pub mod workloads;

pub use defects::{Defect, Defects, Policy};
