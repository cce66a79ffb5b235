//! Models the decisions of the real software that sim cannot run, including its known defects.
//!
//! The model does no I/O and has no clock of its own.

pub(crate) mod autoscaler;
mod defects;
pub(crate) mod evictions;
pub(crate) mod fields;
pub(crate) mod operator;
pub(crate) mod scheduler;
pub(crate) mod workloads;

pub use defects::Policy;
pub(crate) use defects::{ActiveDefects, Defect, Defects};
