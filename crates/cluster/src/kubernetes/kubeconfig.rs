//! A [`KubeconfigRef`] names a cluster by a kubeconfig file, a context, or both.

use std::path::PathBuf;

use chipless_core::driver::{Attempt, Error};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

/// At least one field is set, because chipless never uses the ambient context.
pub struct KubeconfigRef {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl KubeconfigRef {
    pub(crate) async fn client(&self) -> Result<Client, Error> {
        Client::try_from(self.config().await?).trying_to("make a client")
    }

    pub(crate) async fn config(&self) -> Result<Config, Error> {
        let config =
            Config::from_custom_kubeconfig(self.read()?, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(unusable)?;
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        Ok(config)
    }

    /// Returns the text of a kubeconfig that has this context and no other.
    pub(crate) fn minified(&self) -> Result<String, Error> {
        let mut config = self.read()?;
        config.contexts.retain(|named| Some(&named.name) == config.current_context.as_ref());
        let context = config.contexts.first().and_then(|named| named.context.clone());
        let context = context.ok_or_else(|| unusable("it has no such context"))?;
        config.clusters.retain(|cluster| cluster.name == context.cluster);
        config.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
        serde_json::to_string(&config).trying_to("write a kubeconfig")
    }

    fn read(&self) -> Result<Kubeconfig, Error> {
        let config = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let config = config.map_err(unusable)?;
        Ok(Kubeconfig {
            current_context: self.context.clone().or(config.current_context.clone()),
            ..config
        })
    }
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("cannot use the kubeconfig: {why}"))
}
