//! This module asks an API server which fields its kinds have.

use std::collections::BTreeSet;

use chipless_core::{
    driver::{Attempt, Error},
    manifest::{Kind, Schema},
};
use chipless_engine::scenario::Scenario;
use kube::Client;
use serde_json::Value;

use super::{KubeconfigRef, block_on_with_timeout};

/// Returns the schema of `kinds`, without those that the server does not serve.
pub fn of_cluster(
    cluster: &KubeconfigRef,
    kinds: impl IntoIterator<Item = Kind>,
) -> Result<Schema, Error> {
    block_on_with_timeout("read the schema", async { of(&cluster.client().await?, kinds).await })
}

async fn of(client: &Client, kinds: impl IntoIterator<Item = Kind>) -> Result<Schema, Error> {
    let mut schema = Schema::default();
    for kind in kinds {
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let request = hyper::Request::get(format!("/openapi/v3/{root}/{}", kind.api_version));
        let Ok(request) = request.body(Vec::new()) else { continue };
        match client.request::<Value>(request).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            document => {
                schema.learn(&kind, &document.trying_to(format!("read the schema of {kind}"))?)
            }
        }
    }
    Ok(schema)
}

/// Refuses a query that reads a field which its kind does not have. Otherwise a typo inside `has`
/// would just be false for ever.
pub(crate) async fn check_queries(client: &Client, scenario: &Scenario) -> Result<(), Error> {
    let queries = || scenario.queries().filter(|query| query.expressions().next().is_some());
    let kinds: BTreeSet<_> = queries().map(|query| query.kind.clone()).collect();
    let schema = of(client, kinds).await?;
    match queries().find_map(|query| query.schema_error_under(&schema)) {
        Some(schema_error) => Err(schema_error.error.into()),
        None => Ok(()),
    }
}
