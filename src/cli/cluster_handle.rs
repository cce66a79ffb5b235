//! A connection to a cluster that is up, through which `status`, `pool`, `fault` and `repair` work.

use std::time::Duration;

use chipless_cluster::{kept, kept::AttachedCluster, kubernetes::KubeconfigRef};
use chipless_core::{
    action::Action,
    driver::{BackendName, Error},
    fleet::Fleet,
    input::InputError,
    observation::World,
};
use chipless_engine::{
    player,
    scenario::{DeferredAction, cloud::FieldError},
    timeline::Event,
};

pub struct ClusterHandle {
    /// The state of the cluster, as of the last change that was observed.
    pub world: World,
    cluster: AttachedCluster,
}

impl ClusterHandle {
    pub fn attach(address: &KubeconfigRef) -> Result<Self, Error> {
        let follows_ray = false;
        let mut cluster = kept::attach(address, follows_ray)?;
        Ok(Self { world: player::current_world(cluster.driver.as_mut())?, cluster })
    }

    pub fn has_real_nodes(&self) -> bool {
        self.cluster.backend == BackendName::Kind
    }

    pub fn fleet(&self) -> &Fleet {
        &self.cluster.fleet
    }

    /// Runs a check of the command's flags against the fleet. What it rejects is bad input.
    pub fn validate<T>(
        &self,
        check: impl FnOnce(&Fleet) -> Result<T, FieldError>,
    ) -> Result<T, InputError> {
        check(self.fleet()).map_err(|error| InputError::new(error.message))
    }

    /// Finds the pods or hosts that the action means now, and acts on them.
    pub fn resolve_and_act(&mut self, deferred: &DeferredAction) -> anyhow::Result<()> {
        let actions = deferred.resolve(&self.world).map_err(InputError::new)?;
        if actions.is_empty() {
            tracing::info!("there is no such fault");
        }
        for action in &actions {
            self.act(action)?;
        }
        Ok(())
    }

    pub fn act(&mut self, action: &Action) -> anyhow::Result<()> {
        self.cluster.driver.act(action)?;
        while self.observe(Duration::ZERO)? {}
        Ok(())
    }

    pub fn wait_until(&mut self, is_done: impl Fn(&World) -> bool) -> anyhow::Result<()> {
        while !is_done(&self.world) {
            self.observe(Duration::from_secs(1))?;
            self.cluster.health_check.check_if_due()?;
        }
        Ok(())
    }

    /// Applies and logs the next change. Returns false if none comes within `limit`.
    fn observe(&mut self, limit: Duration) -> anyhow::Result<bool> {
        let driver = &mut self.cluster.driver;
        let Some(observation) = driver.observe(driver.now() + limit)? else {
            return Ok(false);
        };
        if self.world.is_news(&observation.change)
            && let Some(event) = Event::of(&self.world, &observation.change)
        {
            tracing::info!("{event}");
        }
        self.world.apply(&observation.change);
        Ok(true)
    }
}

/// Returns whether no node is being drained, or has a fault that ends by itself.
pub fn nodes_are_stable(world: &World) -> bool {
    world.nodes.iter().all(|node| !node.disruptions.is_transient())
}
