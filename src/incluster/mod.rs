//! What chipless runs inside a cluster, and the manifests that put it there.

mod http;
mod installation;
pub mod plugin;
pub mod webhook;

use anyhow::Context;
pub use installation::{
    ADMISSION_LABEL, Installation, NAMESPACE, SYSTEM_NAMESPACES, system_namespaces_left_out,
};
use kube::{Client, Config};

use crate::backend::{Attempt, Error, runtime};

/// Serves as the pod's own service account, until told to stop.
pub fn run(serve: impl AsyncFnOnce(Client) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let config =
        Config::incluster().context("this command runs in a pod: see `chipless manifests`")?;
    match runtime::interruptibly(async {
        Ok(serve(Client::try_from(config).trying_to("make a client")?).await)
    }) {
        Err(Error::Interrupted) => Ok(()),
        ended => ended?,
    }
}
