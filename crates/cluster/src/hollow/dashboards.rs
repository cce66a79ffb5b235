//! [`Dashboards`] answers KubeRay in the place of each fake head's dashboard and Serve proxy.
//!
//! The operator is given this server as its HTTP proxy, so it needs no DNS and no route to a pod.
//! A call that changes something becomes an observation, on which the fakes then act.

use std::{
    collections::{BTreeMap, HashMap},
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use chipless_core::{
    observation::Change,
    ray,
    ray::{Dashboard, DashboardCall, DashboardChange, JobInfo, JobSubmission, ServeConfig},
    units::{Name, Quantity, Resources},
};
use chipless_incluster::http::{self, HttpReply};
use hyper::{Request, StatusCode, body::Incoming};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UnixListener;

use crate::kubernetes::{Message, MessageSender};

#[derive(Clone, Default)]
pub struct Dashboards(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The cluster of each head that is up, by the names and addresses that lead to it.
    hosts: HashMap<String, Name>,
    dashboards: HashMap<Name, Dashboard>,
    /// When the scenario began, as the time since 1970.
    epoch: Duration,
    /// Between two scenarios there is none.
    outbox: Option<MessageSender>,
}

/// The body of `POST /api/jobs/`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JobRequest {
    submission_id: Name,
    entrypoint: Name,
    entrypoint_num_cpus: Quantity,
    entrypoint_num_gpus: Quantity,
    entrypoint_resources: Resources,
}

impl Dashboards {
    /// Forgets all heads, and sends later calls to `outbox`.
    pub fn reset(&self, epoch: Duration, outbox: Option<MessageSender>) {
        *self.state() = State { epoch, outbox, ..State::default() };
    }

    pub fn head_up(&self, cluster: &Name, (namespace, name): (&str, &str), address: Ipv4Addr) {
        let hosts = [format!("{name}-head-svc.{namespace}.svc.cluster.local"), address.to_string()];
        self.state().hosts.extend(hosts.map(|host| (host, cluster.clone())));
    }

    pub fn head_down(&self, cluster: &Name) {
        self.state().hosts.retain(|_, own| own != cluster);
    }

    pub fn apply(&self, cluster: &Name, change: &DashboardChange) {
        self.state().dashboards.entry(cluster.clone()).or_default().apply(change);
    }

    pub async fn serve(self, listener: UnixListener) {
        while let Ok((connection, _)) = listener.accept().await {
            let server = self.clone();
            tokio::spawn(async move {
                http::serve_connection(connection, |it| server.answer(it)).await
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> HttpReply {
        let (head, body) = request.into_parts();
        let body = http::read_body(body).await;
        let state = self.state();
        let Some(cluster) = head.uri.host().and_then(|host| state.hosts.get(host)) else {
            return HttpReply::text(StatusCode::BAD_GATEWAY, "no Ray head is up there");
        };
        let path: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        body.and_then(|body| state.route(cluster, head.method.as_str(), &path, &body))
            .unwrap_or_else(|error| HttpReply::text(StatusCode::BAD_REQUEST, error))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn route(
        &self,
        cluster: &Name,
        method: &str,
        path: &[&str],
        body: &[u8],
    ) -> anyhow::Result<HttpReply> {
        let empty = Dashboard::default();
        let dashboard = self.dashboards.get(cluster).unwrap_or(&empty);
        let reply = |value: Value| HttpReply::ok("application/json", value.to_string());
        let call = |call| {
            if let Some(outbox) = &self.outbox {
                outbox.send(Message::Change(Change::DashboardCall {
                    cluster: cluster.clone(),
                    call,
                }));
            }
        };
        Ok(match (method, path) {
            ("GET", ["api", "jobs", id]) if dashboard.jobs.contains_key(*id) => {
                reply(self.describe_job(&dashboard.jobs[*id]))
            }
            ("POST", ["api", "jobs", id, "stop"]) if dashboard.jobs.contains_key(*id) => {
                call(DashboardCall::Stop((*id).into()));
                reply(json!({"stopped": !dashboard.jobs[*id].status.has_ended()}))
            }
            ("POST", ["api", "jobs"]) => {
                let job = JobSubmission::from(serde_json::from_slice::<JobRequest>(body)?);
                if dashboard.jobs.contains_key(&job.id) {
                    let why = "That job exists. Please use a different submission_id";
                    return Ok(HttpReply::text(StatusCode::INTERNAL_SERVER_ERROR, why));
                }
                call(DashboardCall::Submit(job.clone()));
                reply(json!({"job_id": job.id, "submission_id": job.id}))
            }
            ("GET", ["api", "serve", "applications"]) => reply(describe_applications(dashboard)),
            ("PUT", ["api", "serve", "applications"]) => {
                let config = ServeConfig::from_value(&serde_json::from_slice(body)?)?;
                call(DashboardCall::Deploy(config.into()));
                reply(json!({}))
            }
            ("GET", ["-", "healthz"]) if dashboard.has_a_healthy_proxy() => {
                HttpReply::text(StatusCode::OK, "success")
            }
            _ => HttpReply::text(StatusCode::NOT_FOUND, "not found"),
        })
    }

    fn describe_job(&self, job: &JobInfo) -> Value {
        let millis = |time: Duration| (self.epoch + time).as_millis() as u64;
        json!({
            "submission_id": job.id,
            "entrypoint": job.entrypoint,
            "status": job.status,
            "message": format!("The job is {}, on a fake head.", job.status),
            "start_time": millis(job.submitted),
            "end_time": job.ended.map(millis),
        })
    }
}

fn describe_applications(dashboard: &Dashboard) -> Value {
    let mut applications = BTreeMap::new();
    for (name, application) in &dashboard.applications {
        let status = application.status.of_deployments();
        let deployments = application
            .deployments
            .iter()
            .map(|name| (name, json!({"name": name, "status": status})));
        let deployments: BTreeMap<_, _> = deployments.collect();
        applications.insert(
            name,
            json!({"name": name, "status": application.status, "deployments": deployments}),
        );
    }
    json!({"applications": applications})
}

impl From<JobRequest> for JobSubmission {
    fn from(job: JobRequest) -> Self {
        let mut resources = job.entrypoint_resources;
        resources.set(ray::CPU, job.entrypoint_num_cpus);
        resources.set(ray::GPU, job.entrypoint_num_gpus);
        Self {
            id: job.submission_id,
            entrypoint: job.entrypoint.trim().into(),
            request: resources.into(),
        }
    }
}
