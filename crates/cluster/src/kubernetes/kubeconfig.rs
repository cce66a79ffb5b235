//! A [`KubeconfigRef`] names a cluster by a kubeconfig file, a context, or both.

use std::path::PathBuf;

use chipless_core::driver::{Attempt, Error};
use hyper::Request;
use kube::{
    Client, Config,
    client::{Body, retry::RetryPolicy},
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::{BoxError, Layer, ServiceExt, retry::RetryLayer, service_fn, util::option_layer};

/// At least one field is set, because chipless never uses the ambient context.
pub struct KubeconfigRef {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl KubeconfigRef {
    pub(crate) async fn client(&self) -> Result<Client, Error> {
        client_of(self.config().await?).trying_to("make a client")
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

/// Makes a client that retries when the server is busy, except in an eviction. There, the same
/// status 429 is the answer of a disruption budget.
fn client_of(mut config: Config) -> kube::Result<Client> {
    let namespace = config.default_namespace.clone();
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let send_once = service_fn(move |request| {
        let client = client.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    let send = service_fn(move |request: Request<Body>| {
        let is_eviction = request.uri().path().ends_with("/eviction");
        let retry = (!is_eviction).then(|| RetryLayer::new(RetryPolicy::server_retry()));
        option_layer(retry).layer(send_once.clone()).oneshot(request)
    });
    Ok(Client::new(send, namespace))
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("cannot use the kubeconfig: {why}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::{Api, api::EvictParams};

    use super::*;
    use crate::kubernetes::mock_server::MockServer;

    /// Returns the API of a server that answers 429 at first, and 404 from then on.
    async fn pods_of_a_busy_server() -> Api<Pod> {
        let server = MockServer::start().await;
        let client = client_of(server.config()).unwrap();
        tokio::spawn(async move {
            for code in [429].into_iter().chain(std::iter::repeat(404)) {
                let reply =
                    format!("HTTP/1.1 {code} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                server.answer("/pods/worker", &reply).await;
            }
        });
        Api::default_namespaced(client)
    }

    fn status_code(error: kube::Error) -> u16 {
        let kube::Error::Api(status) = error else { panic!("{error}") };
        status.code
    }

    #[tokio::test]
    async fn a_read_is_retried_and_an_eviction_is_not() {
        let read = pods_of_a_busy_server().await.get("worker").await;
        assert_eq!(status_code(read.unwrap_err()), 404);
        let evicted = pods_of_a_busy_server().await.evict("worker", &EvictParams::default()).await;
        assert_eq!(status_code(evicted.unwrap_err()), 429);
    }
}
