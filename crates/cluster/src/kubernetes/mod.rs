//! The driver for any real API server, and the backend for a cluster that chipless is installed on.

mod agent;
pub mod crds;
mod driver;
mod evidence;
mod mirror;
mod namespace;
pub mod schema;
mod session;
mod stand_in;
mod watches;
pub mod writes;

use std::{path::PathBuf, time::Duration};

use chipless_core::{
    driver::{Attempt, BackendName, Driver, DriverInfo, Error, Parts},
    fleet::Node,
    units::{Name, short_list},
};
use chipless_engine::{
    backend::{Backend, check_playable},
    scenario::Scenario,
};
use chipless_fakes::{Fakes, Machines};
use chipless_incluster::{Installation, api::objects};
use driver::RealDriver;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, Config,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
pub use mirror::Mirror;
pub use namespace::{Namespace, wait_for_admission};
pub use session::{Session, WatchConfig};

use crate::{addons, container_engine::ContainerEngine, runtime};

/// Long enough to pull Ray's image.
const STEP_TIMEOUT: Duration = Duration::from_mins(15);
/// For one request to the API server, or for chipless's own parts to come up.
pub const API_TIMEOUT: Duration = Duration::from_mins(3);
/// For a cluster that is up to show that it answers at all, while someone waits.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// Ray is polled five times a second, but a busy machine can stall the poller.
pub const LAG: Duration = Duration::from_secs(3);

/// Whether a cluster's pods run anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Containers {
    Real,
    /// So there is no Ray to reach in a head, and nothing to wait for when a pod is deleted.
    None,
}

/// Names a cluster. At least one part is given, since the ambient context is never used.
pub struct KubeconfigRef {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl KubeconfigRef {
    pub async fn client(&self) -> Result<Client, Error> {
        let config =
            Config::from_custom_kubeconfig(self.read()?, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(unusable)?;
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        Client::try_from(config).trying_to("make a client")
    }

    /// The text of a kubeconfig that has this context, and no other.
    pub fn kubeconfig_of_its_own(&self) -> Result<String, Error> {
        let mut config = self.read()?;
        config.contexts.retain(|it| Some(&it.name) == config.current_context.as_ref());
        let context = config.contexts.first().and_then(|it| it.context.clone());
        let context = context.ok_or_else(|| unusable("it has no such context"))?;
        config.clusters.retain(|it| it.name == context.cluster);
        config.auth_infos.retain(|it| Some(&it.name) == context.user.as_ref());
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

pub struct InstalledCluster {
    pub client: Client,
    pub installation: Installation,
    /// What its nodes are containers of, if chipless made them.
    engine: Option<ContainerEngine>,
}

impl InstalledCluster {
    pub fn connect(
        address: &KubeconfigRef,
        engine: Option<ContainerEngine>,
    ) -> Result<Self, Error> {
        runtime::block_on(runtime::within(ANSWER_TIMEOUT, "reach the cluster", async {
            let client = address.client().await?;
            let settings = objects::settings(&client).get_opt(Installation::CONFIG_MAP).await;
            let Some(settings) = settings.trying_to("reach the cluster")? else {
                return Err(Error::Environment(
                    "chipless is not installed on this cluster: see `chipless manifests --help`"
                        .into(),
                ));
            };
            let installation = Installation::from_config_map(&settings.data.unwrap_or_default())
                .trying_to("read the cluster's settings")?;
            Ok(Self { client, installation, engine })
        }))
    }

    /// Waits until every host is a node of its full size, and pods are admitted.
    pub fn wait_until_ready(&self) -> Result<(), Error> {
        runtime::block_on(async {
            eventually("see every host come up", async || {
                let nodes = self.nodes().await?;
                let missing = self.missing_hosts(&nodes).collect_vec();
                if missing.is_empty() {
                    Ok(())
                } else {
                    Err(Error::Environment(format!("not ready: {}", short_list(missing))))
                }
            })
            .await?;
            wait_for_admission(&self.client, "default").await
        })
    }

    /// A driver for every namespace.
    pub fn attach(&self, follows_ray: bool) -> Result<RealDriver, Error> {
        self.driver(
            WatchConfig {
                agents: follows_ray.then_some(LAG),
                list_timeout: Some(2 * ANSWER_TIMEOUT),
                ..WatchConfig::default()
            },
            None,
            Vec::new(),
        )
    }

    /// Whether a scenario would leave something that its namespace does not take with it.
    pub fn is_spoilt_by(&self, scenario: &Scenario) -> Result<bool, Error> {
        Ok(block_on_with_timeout("look up kinds", writes::cluster_scoped(&self.client, scenario))?
            .is_some())
    }

    /// Unlike [`Backend::start`], this lets a scenario write cluster-scoped objects.
    pub fn play(&self, scenario: &Scenario) -> Result<Box<dyn Driver>, Error> {
        let notes = self.fit(scenario)?;
        block_on_with_timeout("check the queries", schema::check_queries(&self.client, scenario))?;
        let nodes = block_on_with_timeout("list the nodes", self.nodes())?;
        let missing = self.missing_hosts(&nodes).collect_vec();
        if !missing.is_empty() {
            return Err(Error::Environment(format!(
                "no ready node plays {}: see `chipless status`",
                short_list(missing)
            )));
        }
        let namespace = Namespace::create(&self.client, &scenario.name, Containers::Real)?;
        let watch_config = WatchConfig {
            kinds: scenario.queried_kinds(),
            agents: Some(LAG),
            ..WatchConfig::default()
        };
        Ok(Box::new(self.driver(watch_config, Some(namespace), notes)?))
    }

    fn driver(
        &self,
        watch_config: WatchConfig,
        namespace: Option<Namespace>,
        notes: Vec<String>,
    ) -> Result<RealDriver, Error> {
        let fleet = &self.installation.fleet;
        let session = Session::start(
            &self.client,
            WatchConfig { fleet: fleet.clone(), follows_stored_faults: true, ..watch_config },
            namespace,
        )?;
        Ok(RealDriver {
            info: DriverInfo {
                default_timeout: STEP_TIMEOUT,
                lag: LAG,
                notes,
                parts: self.parts(),
            },
            mirror: Mirror::new(session, Fakes::new(fleet, Machines::Real, 0), None),
            engine: self.engine,
        })
    }

    async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let nodes = Api::<core::Node>::all(self.client.clone())
            .list(&ListParams::default())
            .await
            .trying_to("list the nodes")?;
        Ok(nodes.iter().filter_map(|node| objects::node(node, &self.installation.fleet)).collect())
    }

    fn missing_hosts<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = Name> + 'a {
        let is_up =
            |name: &str| nodes.iter().any(|node| &*node.host.name == name && node.is_fully_up());
        self.installation.fleet.hosts().map(|host| host.name).filter(move |name| !is_up(name))
    }

    /// Whether the scenario can be played here, with notes on how the cluster differs from it.
    fn fit(&self, scenario: &Scenario) -> Result<Vec<String>, Error> {
        let Installation { fleet, stack, operator, .. } = &self.installation;
        let knows_gates = operator.is_some();
        if stack.ray != scenario.stack.ray || (knows_gates && !stack.covers(&scenario.stack)) {
            return Err(Error::Unsupported(format!(
                "it needs {}, and the cluster has {stack}",
                scenario.stack
            )));
        }
        stand_in::check(fleet, scenario).map_err(Error::Unsupported)?;
        let pools = fleet.pools.iter().map(|pool| format!("{}: {pool}", pool.spec.name)).join("; ");
        let other_fleet = (*fleet != scenario.fleet)
            .then(|| format!("played on the cluster's own fleet, {pools}"));
        let unchecked = (!knows_gates).then(|| {
            format!("assumed that the cluster's operator runs with {}", scenario.stack.gates_flag())
        });
        Ok(other_fleet.into_iter().chain(unchecked).chain(self.image_notes(scenario)).collect())
    }

    fn image_notes(&self, scenario: &Scenario) -> Vec<String> {
        let images = &self.installation.images;
        let written = scenario
            .ray_clusters()
            .flat_map(|cluster| cluster.templates())
            .map(|template| &template.image)
            .unique();
        let swapped = written
            .map(|image| (image, images.swap_for(image).unwrap_or(&images.ray)))
            .filter(|(from, to)| from != to);
        swapped.map(|(from, to)| format!("the image {to} runs in place of {from}")).collect()
    }

    fn parts(&self) -> Parts {
        let Installation { origin, operator, stack, .. } = &self.installation;
        let kubernetes =
            origin.as_ref().map_or("Kubernetes".into(), |origin| format!("Kubernetes ({origin})"));
        let kuberay = operator
            .as_ref()
            .map_or("the cluster's own KubeRay".into(), |it| format!("KubeRay {it}"));
        let real = [kubernetes, "containers".into(), kuberay, "Ray".into(), "actors".into()];
        Parts {
            real: real.into_iter().chain(addons::titles(stack)).collect(),
            fake: ["accelerators", "CPU and memory sizes", "GKE's admission"]
                .map(String::from)
                .into(),
        }
    }
}

impl Backend for InstalledCluster {
    fn name(&self) -> &'static str {
        "kind"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Kind, scenario)?;
        match block_on_with_timeout(
            "look up kinds",
            writes::cluster_scoped(&self.client, scenario),
        )? {
            Some(kind) => Err(Error::Unsupported(format!(
                "a {kind} is cluster-scoped, so the scenario needs a cluster to itself"
            ))),
            None => self.play(scenario),
        }
    }
}

/// Does work against the API server, until Ctrl-C or its deadline. `what` completes "could not ...".
pub fn block_on_with_timeout<T>(
    what: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    runtime::block_on(runtime::within(API_TIMEOUT, what, work))
}

pub async fn check_it_answers(client: &Client) -> Result<(), Error> {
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

/// Polls for something that cannot be watched, and gives the last error if it never comes.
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
