//! Runs a server inside a pod, for the `plugin` and `webhook` commands.

use anyhow::Context;
use chipless_cluster::runtime;
use chipless_core::driver::{Attempt, Error};
use kube::{Client, Config};

/// Calls `serve` with a client for the pod's service account. A signal ends it without an error.
pub fn run(serve: impl AsyncFnOnce(Client) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let config =
        Config::incluster().context("this command runs in a pod: see `chipless manifests`")?;
    let result = runtime::block_on(async {
        let client = Client::try_from(config).trying_to("make a client")?;
        Ok(serve(client).await)
    });
    match result {
        Err(Error::Interrupted) => Ok(()),
        result => result?,
    }
}
