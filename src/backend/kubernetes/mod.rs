//! The driver for any real API server, and the backend for a cluster that chipless is installed on.

mod agent;
mod namespace;
pub mod objects;
mod session;
mod watches;
mod writes;

use std::{path::PathBuf, sync::Arc, time::Duration};

use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, Config,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
pub use session::Session;

use super::{Attempt, Backend, Driver, Error, Parts, Traits, runtime};
use crate::{
    fleet::{Node, Pool},
    incluster::{Installation, NAMESPACE},
    observation::{Change, World},
    scenario::{Scenario, Stack},
    units::{Name, some_of},
};

/// Long enough to pull Ray's image.
const PATIENCE: Duration = Duration::from_mins(15);
/// For one request to the API server, or for chipless's own parts to come up.
pub const API_PATIENCE: Duration = Duration::from_mins(3);
/// Ray is polled five times a second, but a busy machine can stall the poller.
const LAG: Duration = Duration::from_secs(3);

/// Whether a cluster's pods run anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Containers {
    Real,
    /// So there is no Ray to reach in a head, and nothing to wait for when a pod is deleted.
    None,
}

/// Names a cluster. At least one part is given, since the ambient context is never used.
pub struct Address {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Address {
    pub async fn client(&self) -> Result<Client, Error> {
        let kubeconfig =
            self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let bad_input = |error| Error::Refused(format!("cannot use the kubeconfig: {error}"));
        let mut config = Config::from_custom_kubeconfig(kubeconfig.map_err(bad_input)?, &options)
            .await
            .map_err(bad_input)?;
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        Client::try_from(config).trying_to("make a client")
    }
}

pub struct Cluster {
    client: Client,
    pub installation: Installation,
}

impl Cluster {
    pub fn connect(address: &Address) -> Result<Self, Error> {
        runtime::interruptibly(runtime::within(
            Duration::from_secs(30),
            "reach the cluster",
            async {
                let client = address.client().await?;
                let settings = Api::<core::ConfigMap>::namespaced(client.clone(), NAMESPACE)
                    .get_opt(Installation::CONFIG_MAP)
                    .await;
                let Some(settings) = settings.trying_to("reach the cluster")? else {
                    return Err(Error::Environment("chipless is not installed on this cluster: see `chipless manifests --help`".into()));
                };
                let installation =
                    Installation::from_config_map(&settings.data.unwrap_or_default())
                        .trying_to("read the cluster's settings")?;
                Ok(Self { client, installation })
            },
        ))
    }

    /// Waits until every host is a node of its full size, and pods are admitted.
    pub fn wait_until_ready(&self) -> Result<(), Error> {
        runtime::interruptibly(async {
            eventually("see every host come up", async || {
                let nodes = self.nodes().await?;
                let missing = self.missing_hosts(&nodes).collect_vec();
                if missing.is_empty() {
                    Ok(())
                } else {
                    Err(Error::Environment(format!("not ready: {}", some_of(missing))))
                }
            })
            .await?;
            namespace::wait_for_admission(&self.client, "default").await
        })
    }

    /// The fleet's nodes and the pods on them, as they are now.
    pub fn snapshot(&self) -> Result<World, Error> {
        patiently("read the cluster", async {
            let pods = objects::pods(&self.client, None)
                .list(&ListParams::default())
                .await
                .trying_to("list the pods")?;
            let pods = pods
                .iter()
                .filter_map(|pod| objects::pod(pod, ""))
                .map(|pod| Change::Pod(pod.into()));
            let mut world = World::default();
            self.nodes()
                .await?
                .into_iter()
                .map(|node| Change::Node(node.into()))
                .chain(pods)
                .for_each(|change| world.apply(&change));
            Ok(world)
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
            |name: &str| nodes.iter().any(|node| &*node.host.name == name && node.is_whole());
        self.installation.fleet.hosts().map(|host| host.name).filter(move |name| !is_up(name))
    }

    /// Whether the scenario can be played here, with notes on how the cluster differs from it.
    fn fit(&self, scenario: &Scenario) -> Result<Vec<String>, Error> {
        let Installation { fleet, stack, origin, .. } = &self.installation;
        let knows_gates = origin.is_some();
        if stack.ray != scenario.stack.ray || (knows_gates && *stack != scenario.stack) {
            return Err(Error::Unsupported(format!(
                "it needs {}, and the cluster has {stack}",
                scenario.stack
            )));
        }
        let mut spare = fleet.pools.iter().collect_vec();
        for wanted in &scenario.fleet.pools {
            // A derived pool's size is only a guess at what would be enough.
            let will_do = |pool: &&Arc<Pool>| {
                pool.is_like(wanted)
                    && (scenario.has_derived_fleet() || pool.count() >= wanted.count())
            };
            match spare.iter().position(will_do) {
                Some(index) => _ = spare.remove(index),
                None => {
                    return Err(Error::Unsupported(format!(
                        "it needs {wanted}, which the cluster lacks"
                    )));
                }
            }
        }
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
        let clusters = scenario.manifests().filter_map(|manifest| manifest.ray_cluster.as_ref());
        let written = clusters
            .flat_map(|cluster| cluster.templates())
            .map(|template| &template.image)
            .unique();
        let swapped = written
            .map(|image| (image, images.swap_for(image).unwrap_or(&images.ray)))
            .filter(|(from, to)| from != to);
        swapped.map(|(from, to)| format!("the image {to} runs in place of {from}")).collect()
    }

    fn parts(&self) -> Parts {
        let (kubernetes, kuberay) = match &self.installation.origin {
            Some(origin) => {
                (format!("Kubernetes ({origin})"), format!("KubeRay {}", Stack::KUBERAY))
            }
            None => ("Kubernetes".into(), "the cluster's own KubeRay".into()),
        };
        Parts {
            real: vec![kubernetes, "containers".into(), kuberay, "Ray".into(), "actors".into()],
            fake: ["accelerators", "CPU and memory sizes", "GKE's admission"]
                .map(String::from)
                .into(),
        }
    }
}

impl Backend for Cluster {
    fn name(&self) -> &'static str {
        "kind"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let traits = Traits {
            patience: PATIENCE,
            lag: LAG,
            notes: self.fit(scenario)?,
            parts: self.parts(),
        };
        let nodes = patiently("list the nodes", self.nodes())?;
        let missing = self.missing_hosts(&nodes).collect_vec();
        if !missing.is_empty() {
            return Err(Error::Environment(format!(
                "no ready node plays {}: see `chipless status`",
                some_of(missing)
            )));
        }
        Ok(Box::new(Session::start(
            &self.client,
            &self.installation.fleet,
            &scenario.name,
            traits,
            Containers::Real,
        )?))
    }
}

/// Does work against the API server, until Ctrl-C or its deadline. `what` completes "could not ...".
pub fn patiently<T>(what: &str, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    runtime::interruptibly(runtime::within(API_PATIENCE, what, work))
}

/// Polls for something that cannot be watched, and gives the last error if it never comes.
pub async fn eventually(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<(), Error>,
) -> Result<(), Error> {
    let deadline = tokio::time::Instant::now() + API_PATIENCE;
    loop {
        match runtime::within(API_PATIENCE, what, attempt()).await {
            Err(_) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            last => return last.trying_to(what),
        }
    }
}
