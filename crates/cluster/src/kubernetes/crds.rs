//! This module reads CustomResourceDefinitions from a folder, and creates them in a cluster.

use std::{fs, path::Path};

use chipless_core::{
    driver::{Attempt, Error},
    input,
};
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::PostParams,
    runtime::wait::{await_condition, conditions::is_crd_established},
};

/// Reads the CRDs in a folder, and skips other files such as a kustomization.
pub fn read(folder: &Path) -> Result<Vec<CustomResourceDefinition>, Error> {
    let mut crds = Vec::new();
    for file in input::files_in(folder, &["yaml", "yml"])? {
        let text = fs::read_to_string(&file).trying_to(format!("read {}", file.display()))?;
        if text.lines().any(|line| line.trim_end() == "kind: CustomResourceDefinition") {
            let refuse = |error| Error::Refused(format!("{} is no CRD: {error}", file.display()));
            crds.push(serde_saphyr::from_str(&text).map_err(refuse)?);
        }
    }
    if crds.is_empty() {
        return Err(Error::Refused(format!("there is no CRD in {}", folder.display())));
    }
    Ok(crds)
}

/// Creates the CRDs, and waits until the API server serves them.
pub async fn establish(client: &Client, crds: &[CustomResourceDefinition]) -> Result<(), Error> {
    let establish = async |crd: &CustomResourceDefinition| {
        let api = Api::all(client.clone());
        let name = crd.name_any();
        api.create(&PostParams::default(), crd).await.trying_to(format!("create {name}"))?;
        await_condition(api, &name, is_crd_established())
            .await
            .trying_to(format!("see {name} established"))
    };
    try_join_all(crds.iter().map(establish)).await.map(drop)
}
