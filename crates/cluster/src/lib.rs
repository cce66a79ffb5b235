//! This crate has the backends that play scenarios on a real Kubernetes API server.
//!
//! [`kubernetes`] has what they share: watches, writes, and the driver for real nodes. [`hollow`]
//! runs a control plane over fake nodes, and [`kind`] makes clusters whose nodes are containers.
#![cfg(unix)]

mod command;
pub mod container_engine;
mod controllers;
mod executable;
pub mod health_check;
pub mod hollow;
pub mod kept;
pub mod kind;
pub mod kubernetes;
mod prerequisites;
pub mod registry;
pub mod runtime;
pub mod toolchain;

use std::{env, path::PathBuf};

use chipless_core::driver::{Attempt, Error};

/// Returns chipless's folder inside one of the user's XDG base folders.
fn xdg_folder(variable: &str, default_in_home: &str) -> Result<PathBuf, Error> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(default_in_home)));
    Ok(base.ok_or(format!("set HOME or {variable}")).trying_to("find a folder")?.join("chipless"))
}
