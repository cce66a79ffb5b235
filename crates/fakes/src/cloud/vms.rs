//! Hands out units one by one, to Ray's cluster launcher. The cloud never replaces such a unit.

use chipless_core::{
    fleet::Host,
    observation::World,
    units::{Name, Time},
};

use super::{Cloud, UnitId, Units};

impl Cloud {
    /// Orders the unit that has this number in a pool, and returns its hosts or why there are none.
    pub(crate) fn order_vm(
        &mut self,
        now: Time,
        world: &World,
        pool: &Name,
        number: u32,
    ) -> Result<Vec<Host>, Name> {
        let pool = self.pool_index(pool).ok_or("there is no such pool")?;
        let unit = UnitId { pool, number };
        let blocked = self.why_blocked(world, pool, Units::count);
        if blocked.is_none() {
            self.order(now, unit);
        }
        self.publish_pool(pool, blocked.clone());
        blocked.map_or(Ok(self.hosts_of(unit).collect()), Err)
    }

    /// Takes back the unit that `host` is part of, if it still has its machines.
    pub(crate) fn release_vm(&mut self, now: Time, world: &World, host: &Host) {
        if let Some(unit) = self.unit_of(host) {
            self.remove(now, world, unit, false);
        }
    }
}
