//! What `pool`, `fault` and `repair` share: acting on a cluster, and seeing that through.

use std::time::Duration;

use chipless_cluster::{kept, kept::Attached};
use chipless_core::{
    action::Action, driver::WaitFor, fleet::Fleet, input::InputError, observation::World,
};
use chipless_engine::{
    player,
    scenario::{DeferredAction, cloud::Complaint},
    timeline::Event,
};

use super::flags::Target;

pub struct ClusterHandle {
    pub world: World,
    cluster: Attached,
}

impl ClusterHandle {
    pub fn on(target: &Target) -> anyhow::Result<Self> {
        let mut cluster = kept::attach(&target.address()?, false)?;
        Ok(Self { world: player::present(cluster.driver.as_mut())?, cluster })
    }

    pub fn fleet(&self) -> &Fleet {
        &self.cluster.fleet
    }

    /// Checks flags against the cluster's fleet.
    pub fn read<T>(
        &self,
        read: impl FnOnce(&Fleet) -> Result<T, Complaint>,
    ) -> Result<T, InputError> {
        read(self.fleet()).map_err(|(_, why)| InputError::new(why))
    }

    pub fn carry_out(&mut self, deferred: &DeferredAction) -> anyhow::Result<()> {
        let actions = deferred.resolve(&self.world).map_err(InputError::new)?;
        if actions.is_empty() {
            tracing::info!("there is no such fault");
        }
        actions.iter().try_for_each(|action| self.act(action))
    }

    pub fn act(&mut self, action: &Action) -> anyhow::Result<()> {
        self.cluster.driver.act(action)?;
        while self.observe(Duration::ZERO)? {}
        Ok(())
    }

    pub fn wait_until(&mut self, is_done: impl Fn(&World) -> bool) -> anyhow::Result<()> {
        while !is_done(&self.world) {
            self.observe(Duration::from_secs(1))?;
            self.cluster.health_check.check_now_and_then()?;
        }
        Ok(())
    }

    /// Takes in one change and tells of it, if there is one within `limit`.
    fn observe(&mut self, limit: Duration) -> anyhow::Result<bool> {
        let driver = &mut self.cluster.driver;
        let Some(observation) = driver.observe(driver.now() + limit, WaitFor::Time)? else {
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
