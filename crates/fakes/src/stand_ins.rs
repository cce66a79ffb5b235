//! Translates CPU and memory to and from the resources that stand in for them.
//!
//! A laptop does not have the 180 CPUs of a TPU host. So real nodes offer and their pods
//! request these stand-ins. The scheduler, quotas and limit ranges count them, and no kernel
//! enforces them.

use chipless_core::{
    catalogue::keys,
    units::{Quantity, Resources},
};

use crate::Machines;

/// A node offers this much of the stand-ins that must never keep a pod off it.
const PLENTY: Quantity = Quantity::whole(1 << 52);

/// The stand-ins for one real resource.
pub(crate) struct StandIns {
    pub real: &'static str,
    /// This extended resource holds a container's request.
    pub request: &'static str,
    /// This one holds its limit, since a quota counts only the requests of an extended resource.
    pub limit: &'static str,
    /// This holds both as they were, for a LimitRange to compare. Only under `kubernetes.io` may a
    /// request differ from its limit, and there no quota counts it.
    pub range: &'static str,
    /// An extended resource is a whole number, so it counts in steps of this size.
    step: Quantity,
}

pub(crate) const STAND_INS: [StandIns; 2] = [
    StandIns {
        real: keys::CPU,
        request: "chipless.test/millicpu",
        limit: "chipless.test/millicpu-limit",
        range: "chipless.kubernetes.io/cpu",
        step: Quantity::from_milli(1),
    },
    StandIns {
        real: keys::MEMORY,
        request: "chipless.test/memory",
        limit: "chipless.test/memory-limit",
        range: "chipless.kubernetes.io/memory",
        step: Quantity::whole(1),
    },
];

impl StandIns {
    /// Returns the amount of an extended resource that stands for a real amount.
    pub fn count(&self, real: Quantity) -> Quantity {
        let step = self.step.milli();
        Quantity::whole(real.milli().saturating_add(step - 1) / step)
    }

    /// Reverses [`Self::count`].
    pub fn real_amount(&self, count: Quantity) -> Quantity {
        Quantity::from_milli(count.whole_rounded_up().saturating_mul(self.step.milli()))
    }
}

/// Returns what a real node must offer to act as one with this `allocatable`.
pub fn offered_for(allocatable: &Resources) -> Resources {
    let amounts = STAND_INS.iter().flat_map(|names| {
        let size = names.count(allocatable.get(names.real));
        [(names.request, size), (names.limit, PLENTY), (names.range, PLENTY)]
    });
    amounts.collect()
}

/// Returns `resources` with the stand-ins turned back into CPU and memory. On real machines, the
/// real CPU and memory never count.
pub fn resolved(resources: &Resources, machines: Machines) -> Resources {
    let mut resolved = resources.clone();
    let is_shrunk =
        machines == Machines::Real || STAND_INS.iter().any(|names| resources.has(names.request));
    for names in &STAND_INS {
        if is_shrunk {
            resolved.set(names.real, names.real_amount(resources.get(names.request)));
        }
        for name in [names.request, names.limit, names.range] {
            resolved.set(name, Quantity::ZERO);
        }
    }
    resolved
}
