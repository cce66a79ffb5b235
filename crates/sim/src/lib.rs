//! This crate has the in-memory backend, which needs no cluster, and the fuzzer that runs on it.
//!
//! [`model`] has the decisions of the real controllers, with their defects. [`backend`] joins those
//! to the fakes on a virtual clock. [`fuzz`] generates scenarios and shrinks the ones that fail.

pub mod backend;
pub mod fuzz;
pub mod model;
