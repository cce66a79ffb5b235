//! The types that every part of chipless shares.
//!
//! The modules are listed here in the order in which data flows through them:
//!
//! - [`input`] reads YAML files, and [`manifest`] reads Kubernetes objects from them.
//! - [`catalogue`] describes real machines, and [`fleet`] arranges them in pools of nodes.
//! - A [`driver`] carries out each [`action`] on a cluster, and reports each [`observation`].
//!
//! [`stack`] names the software under test. Ray's own types are in [`ray`].
//! [`units`] has small values such as quantities, and [`output`] writes files safely.

pub mod action;
pub mod catalogue;
pub mod driver;
pub mod fleet;
pub mod input;
pub mod manifest;
pub mod observation;
pub mod output;
pub mod ray;
pub mod stack;
pub mod units;
