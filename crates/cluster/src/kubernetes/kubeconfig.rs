//! A [`KubeconfigRef`] names a cluster by a kubeconfig file, a context, or both.

use std::path::PathBuf;

use chipless_core::driver::{Attempt, Error};
use hyper::Request;
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};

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
    let retrying = Client::try_from(config.clone())?;
    config.default_retry = false;
    let evicting = Client::try_from(config)?;
    let send = move |request: Request<Body>| {
        let is_eviction = request.uri().path().ends_with("/eviction");
        let client = if is_eviction { evicting.clone() } else { retrying.clone() };
        async move { client.send(request).await }
    };
    Ok(Client::new(tower::service_fn(send), namespace))
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("cannot use the kubeconfig: {why}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::{Api, api::EvictParams};
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    /// Returns the API of a server that answers 429 at first, and 404 from then on.
    async fn pods_of_a_busy_server() -> Api<Pod> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for code in [429].into_iter().chain(std::iter::repeat(404)) {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
                let reply =
                    format!("HTTP/1.1 {code} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
                // Closing before the request's body is read would reset the connection.
                while let Ok(Some(_)) = lines.next_line().await {}
            }
        });
        Api::default_namespaced(client_of(Config::new(url.parse().unwrap())).unwrap())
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
