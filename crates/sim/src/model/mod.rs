//! The decisions of the real software that sim cannot run, defects included. No I/O, and no clock.

pub mod autoscaler;
mod defects;
pub mod fields;
pub mod operator;
mod pending_work;
pub mod scheduler;
pub mod workloads;

pub use defects::{Defect, Defects, Policy};
pub use pending_work::controllers_have_work;
