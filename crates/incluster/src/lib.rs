//! This crate has what chipless runs inside a cluster, which is the device [`plugin`] and the
//! admission [`webhook`]. [`Installation`] makes the manifests that install them.
#![cfg(unix)]

pub mod api;
mod commands;
pub mod http;
mod installation;
pub mod plugin;
pub mod webhook;

pub use commands::PodCommand;
pub use installation::{ADMISSION_LABEL, Installation, system_namespaces_left_out};
