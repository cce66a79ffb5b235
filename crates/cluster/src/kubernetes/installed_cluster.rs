//! An [`InstalledCluster`] is a cluster of real nodes that chipless is installed on. It plays each
//! scenario in a new namespace.

use std::time::Duration;

use chipless_core::{
    driver::{Attempt, BackendName, Driver, DriverInfo, Error, RealAndFakeParts},
    fleet::Node,
    stack::KUBERAY,
    units::{Name, short_list},
};
use chipless_engine::{
    backend::{Backend, check_playable},
    scenario::Scenario,
};
use chipless_fakes::{Fakes, Machines};
use chipless_incluster::{Installation, api::objects};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client, api::ListParams};

use super::{
    ANSWER_TIMEOUT, Clock, ClusterCache, ClusterConnection, Containers, KubeconfigRef, LAG,
    ScenarioNamespace, WatchConfig, block_on_with_timeout, driver::RealDriver, eventually,
    fleet_match, schema, wait_for_admission, writes,
};
use crate::{container_engine::ContainerEngine, controllers, runtime};

/// A step gets enough time to pull Ray's image.
const STEP_TIMEOUT: Duration = Duration::from_mins(15);

pub struct InstalledCluster {
    client: Client,
    pub(crate) installation: Installation,
    /// The engine that runs the nodes, if chipless made them.
    engine: Option<ContainerEngine>,
}

impl InstalledCluster {
    pub(crate) fn connect(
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
            let what = "read the cluster's settings";
            let data = settings.data.ok_or("the ConfigMap has no data").trying_to(what)?;
            let installation = Installation::from_config_map(&data).trying_to(what)?;
            Ok(Self { client, installation, engine })
        }))
    }

    /// Waits until every host is a node of its full size, and pods are admitted.
    pub(crate) fn wait_until_ready(&self) -> Result<(), Error> {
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

    /// Returns a driver that watches every namespace.
    pub(crate) fn attach(&self, follows_ray: bool) -> Result<RealDriver, Error> {
        let watch_config = WatchConfig {
            agent_lag: follows_ray.then_some(LAG),
            list_timeout: Some(2 * ANSWER_TIMEOUT),
            ..WatchConfig::default()
        };
        self.driver(watch_config, None)
    }

    /// Returns whether a scenario would leave objects behind when its namespace is deleted.
    pub(crate) fn writes_cluster_scoped(&self, scenario: &Scenario) -> Result<bool, Error> {
        Ok(writes::cluster_scoped_kind(&self.client, scenario)?.is_some())
    }

    /// Unlike [`Backend::start`], this lets a scenario write cluster-scoped objects.
    pub(crate) fn play(&self, scenario: &Scenario) -> Result<Box<dyn Driver>, Error> {
        let notes = self.check_compatible(scenario)?;
        block_on_with_timeout("check the queries", schema::check_queries(&self.client, scenario))?;
        let nodes = block_on_with_timeout("list the nodes", self.nodes())?;
        let missing = self.missing_hosts(&nodes).collect_vec();
        if !missing.is_empty() {
            return Err(Error::Environment(format!(
                "no ready node plays {}: see `chipless status`",
                short_list(missing)
            )));
        }
        let namespace = ScenarioNamespace::create(&self.client, &scenario.name, Containers::Real)?;
        let watch_config = WatchConfig {
            kinds: scenario.reported_kinds(),
            agent_lag: Some(LAG),
            ..WatchConfig::default()
        };
        let mut driver = self.driver(watch_config, Some(namespace))?;
        driver.info.notes = notes;
        driver.info.parts = self.parts(!scenario.stack.omits_kuberay);
        Ok(Box::new(driver))
    }

    fn driver(
        &self,
        watch_config: WatchConfig,
        namespace: Option<ScenarioNamespace>,
    ) -> Result<RealDriver, Error> {
        let fleet = &self.installation.fleet;
        let connection = ClusterConnection::start(
            &self.client,
            WatchConfig { fleet: fleet.clone(), follows_stored_faults: true, ..watch_config },
            namespace,
        )?;
        Ok(RealDriver {
            info: DriverInfo {
                default_timeout: STEP_TIMEOUT,
                lag: LAG,
                notes: Vec::new(),
                parts: self.parts(true),
            },
            cache: ClusterCache::new(connection, Fakes::new(fleet, Machines::Real, 0), Clock::Real),
            engine: self.engine,
        })
    }

    async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let nodes = Api::<core::Node>::all(self.client.clone())
            .list(&ListParams::default())
            .await
            .trying_to("list the nodes")?;
        Ok(nodes
            .iter()
            .filter_map(|node| objects::node(node, &self.installation.fleet, Machines::Real))
            .collect())
    }

    fn missing_hosts<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = Name> + 'a {
        let is_up =
            |name: &str| nodes.iter().any(|node| &*node.host.name == name && node.is_fully_up());
        self.installation.fleet.hosts().map(|host| host.name).filter(move |name| !is_up(name))
    }

    /// Checks that the scenario can be played here, and returns notes on how the cluster differs.
    fn check_compatible(&self, scenario: &Scenario) -> Result<Vec<String>, Error> {
        let Installation { fleet, stack, operator, origin, .. } = &self.installation;
        let knows_gates = operator.is_some() || scenario.stack.omits_kuberay;
        // Whatever chipless did not install is taken to be as the scenario needs it.
        let mut assumed = stack.clone();
        if operator.is_none() {
            assumed.feature_gates = scenario.stack.feature_gates.clone();
            assumed.omits_kuberay = false;
        }
        if origin.is_none() {
            assumed.add_ons = scenario.stack.add_ons.clone();
        }
        if !assumed.covers(&scenario.stack) {
            return Err(Error::Unsupported(format!(
                "it needs {}, and the cluster has {stack}",
                scenario.stack
            )));
        }
        fleet_match::check(fleet, scenario).map_err(Error::Unsupported)?;

        let mut notes = Vec::new();
        if *fleet != scenario.fleet {
            let mut pools = fleet.pools.iter().map(|pool| format!("{}: {pool}", pool.spec.name));
            notes.push(format!("played on the cluster's own fleet, {}", pools.join("; ")));
        }
        if !knows_gates {
            let gates = scenario.stack.gates_flag();
            notes.push(format!("assumed that the cluster's operator runs with {gates}"));
        }
        // On a cluster that chipless did not make, it has installed no controller.
        if origin.is_none() {
            let titles = controllers::titles(&scenario.stack);
            notes.extend(titles.map(|title| format!("assumed that the cluster runs {title}")));
        }
        notes.extend(self.image_notes(scenario));
        Ok(notes)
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

    fn parts(&self, uses_ray: bool) -> RealAndFakeParts {
        let Installation { origin, operator, stack, .. } = &self.installation;
        let kubernetes =
            origin.as_ref().map_or("Kubernetes".into(), |origin| format!("Kubernetes ({origin})"));
        let kuberay = match operator {
            Some(version) => format!("{} {version}", KUBERAY.title),
            None => format!("the cluster's own {}", KUBERAY.title),
        };
        let mut real = vec![kubernetes, "containers".into()];
        if uses_ray {
            real.extend([kuberay, "Ray".into(), "actors".into()]);
        }
        if origin.is_some() {
            real.extend(controllers::titles(stack));
        }
        RealAndFakeParts {
            real,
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
        match writes::cluster_scoped_kind(&self.client, scenario)? {
            Some(kind) => Err(Error::Unsupported(format!(
                "a {kind} is cluster-scoped, so the scenario needs a cluster to itself"
            ))),
            None => self.play(scenario),
        }
    }
}
