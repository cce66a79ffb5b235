//! This module makes the clients of a control plane.

use chipless_core::driver::{Attempt, Error};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, ServiceBuilder};

pub fn pooled(config: &Config) -> Result<Client, Error> {
    with_idle_connections(config, usize::MAX)
}

pub fn unpooled(config: &Config) -> Result<Client, Error> {
    with_idle_connections(config, 0)
}

/// This client only asks whether a webhook answers. The API server checks its identity.
pub fn of_webhook(port: u16) -> Result<Client, Error> {
    let url = format!("https://127.0.0.1:{port}").parse().trying_to("make a URL")?;
    let mut config = Config::new(url);
    config.accept_invalid_certs = true;
    unpooled(&config)
}

fn with_idle_connections(config: &Config, most: usize) -> Result<Client, Error> {
    let what = "make a client";
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Otherwise the kernel may hold a request back for 40 ms, during which all would seem idle.
    tcp.set_nodelay(true);
    let tls = config.rustls_https_connector_with_connector(tcp).trying_to(what)?;
    let http =
        legacy::Client::builder(TokioExecutor::new()).pool_max_idle_per_host(most).build(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().trying_to(what)?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
