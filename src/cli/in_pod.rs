//! What the verbs that run inside a cluster share.

use anyhow::Context;
use chipless_cluster::runtime;
use chipless_core::driver::{Attempt, Error};
use kube::{Client, Config};

/// Serves as the pod's own service account, until told to stop.
pub fn run(serve: impl AsyncFnOnce(Client) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let config =
        Config::incluster().context("this command runs in a pod: see `chipless manifests`")?;
    match runtime::block_on(async {
        Ok(serve(Client::try_from(config).trying_to("make a client")?).await)
    }) {
        Err(Error::Interrupted) => Ok(()),
        ended => ended?,
    }
}
