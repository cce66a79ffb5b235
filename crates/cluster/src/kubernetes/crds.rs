//! This module reads CustomResourceDefinitions from files, and creates them in a cluster.

use std::path::Path;

use chipless_core::{
    driver::{Attempt, Error},
    input::{self, Document},
};
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::PostParams,
    runtime::wait::{await_condition, conditions::is_crd_established},
};

use super::writes::write_error;

/// Reads the CRDs in a file or a folder.
pub fn read(path: &Path) -> Result<Vec<CustomResourceDefinition>, Error> {
    let documents = objects_in(path, &["CustomResourceDefinition"])?;
    Ok(documents.iter().map(Document::parse).collect::<Result<_, _>>()?)
}

/// Returns the objects of these kinds in a file or a folder, which must have at least one. All else
/// is skipped, such as a kustomization.
pub fn objects_in(path: &Path, kinds: &[&str]) -> Result<Vec<Document>, Error> {
    let files = if path.is_dir() {
        input::files_in(path, &["yaml", "yml", "json"])?
    } else {
        vec![path.into()]
    };
    let mut objects = Vec::new();
    for file in files {
        objects.extend(input::read(&file)?);
    }
    objects.retain(|object| object.text("kind").is_some_and(|kind| kinds.contains(&kind)));
    if objects.is_empty() {
        let kinds = kinds.join(" or ");
        return Err(Error::Refused(format!("there is no {kinds} in {}", path.display())));
    }
    Ok(objects)
}

/// Creates the CRDs, and waits until the API server serves them.
pub async fn establish(client: &Client, crds: &[CustomResourceDefinition]) -> Result<(), Error> {
    let establish = async |crd: &CustomResourceDefinition| {
        let api = Api::all(client.clone());
        let name = crd.name_any();
        api.create(&PostParams::default(), crd).await.map_err(|error| write_error(&name, error))?;
        await_condition(api, &name, is_crd_established())
            .await
            .trying_to(format!("see {name} established"))
    };
    try_join_all(crds.iter().map(establish)).await.map(drop)
}
