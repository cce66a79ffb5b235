//! What chipless runs inside a cluster, and the manifests that put it there.
#![cfg(unix)]

pub mod api;
mod http;
mod installation;
pub mod plugin;
pub mod webhook;

pub use installation::{ADMISSION_LABEL, Installation, system_namespaces_left_out};
