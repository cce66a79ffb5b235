//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    collections::BTreeMap,
    future::ready,
    io,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use chipless_core::catalogue::DeviceSet;
use hyper::StatusCode;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::net::TcpListener;

use crate::{http, http::Reply};

type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;

#[derive(Default)]
pub struct Status {
    is_reconciled: AtomicBool,
    registered: Mutex<BTreeMap<&'static str, bool>>,
    devices: By<1, Gauge>,
    registrations: By<1, Counter>,
    allocations: By<2, Counter>,
    registry: Registry,
}

impl Status {
    pub fn new() -> Self {
        let mut status = Self { registry: Registry::with_prefix("chipless"), ..Self::default() };
        status.registry.register("devices", "Fake devices on this node", status.devices.clone());
        status.registry.register(
            "registrations",
            "Registrations with the kubelet",
            status.registrations.clone(),
        );
        status.registry.register("allocations", "Allocate calls", status.allocations.clone());
        status
    }

    pub fn add(&self, set: &DeviceSet) {
        self.devices.get_or_create(&[("resource", set.resource)]).set(set.devices.len() as i64);
        self.set_registered(set.resource, false);
    }

    pub fn set_reconciled(&self, is_reconciled: bool) {
        self.is_reconciled.store(is_reconciled, Ordering::Relaxed);
    }

    pub fn set_registered(&self, resource: &'static str, is_registered: bool) {
        self.registered
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(resource, is_registered);
        self.registrations.get_or_create(&[("resource", resource)]).inc_by(is_registered.into());
    }

    pub fn count_allocation(&self, resource: &'static str, is_granted: bool) {
        let result = if is_granted { "granted" } else { "refused" };
        self.allocations.get_or_create(&[("resource", resource), ("result", result)]).inc();
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        loop {
            let (connection, status) = (listener.accept().await?.0, self.clone());
            tokio::spawn(async move {
                http::converse(connection, |request| ready(status.answer(request.uri().path())))
                    .await
            });
        }
    }

    fn answer(&self, path: &str) -> Reply {
        let registered = self.registered.lock().unwrap_or_else(PoisonError::into_inner);
        let unregistered = registered.iter().find(|(_, is_registered)| !**is_registered);
        match (path, unregistered) {
            ("/readyz", Some((resource, _))) => Reply::text(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{resource} is not registered"),
            ),
            ("/readyz", _) if !self.is_reconciled.load(Ordering::Relaxed) => Reply::text(
                StatusCode::SERVICE_UNAVAILABLE,
                "the node is not opted in, or not labelled yet",
            ),
            ("/readyz" | "/healthz", _) => Reply::text(StatusCode::OK, "ok"),
            ("/metrics", _) => {
                let mut text = String::new();
                match prometheus_client::encoding::text::encode(&mut text, &self.registry) {
                    Ok(()) => Reply::ok(
                        "application/openmetrics-text; version=1.0.0; charset=utf-8",
                        text,
                    ),
                    Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error),
                }
            }
            _ => Reply::text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        }
    }
}
