//! This module has the timeouts for an API server, and the ways to wait for one.

use std::time::Duration;

use chipless_core::driver::{Attempt, Error};
use kube::Client;

use crate::runtime;

/// The time allowed for one request to the API server, or for chipless's own parts to come up.
pub const API_TIMEOUT: Duration = Duration::from_mins(3);
/// The time allowed for a running cluster to answer at all, while a person waits.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `work` until Ctrl-C or [`API_TIMEOUT`]. `what` completes the sentence "could not ...".
pub fn block_on_with_timeout<T>(
    what: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    runtime::block_on(runtime::within(API_TIMEOUT, what, work))
}

pub async fn check_responds(client: &Client) -> Result<(), Error> {
    let what = "get an answer from the API server";
    let version = async { client.apiserver_version().await.map(drop).trying_to(what) };
    runtime::within(ANSWER_TIMEOUT, what, version).await
}

/// Waits until a GET of `path` succeeds.
pub async fn wait_for_path(client: &Client, path: &str) -> Result<(), Error> {
    eventually(&format!("get {path}"), async || {
        let request = hyper::Request::get(path).body(Vec::new()).trying_to("make a request")?;
        client.request_text(request).await.map(drop).trying_to("get an answer")
    })
    .await
}

/// Polls for something that cannot be watched. On a timeout, it returns the last error.
pub async fn eventually(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<(), Error>,
) -> Result<(), Error> {
    let deadline = tokio::time::Instant::now() + API_TIMEOUT;
    loop {
        match runtime::within(API_TIMEOUT, what, attempt()).await {
            Err(_) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            last => return last.trying_to(what),
        }
    }
}
