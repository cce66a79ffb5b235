//! Translates CPU and memory to and from the extended resources that stand in for them.
//!
//! A laptop does not have the 180 CPUs of a TPU host. So real nodes offer and their pods
//! request these stand-ins: the scheduler counts them, and nothing enforces them.

use chipless_core::{
    catalogue::keys,
    units::{Quantity, Resources},
};

use crate::Machines;

/// CPU is counted in thousandths, because an extended resource is a whole number.
const CPU: &str = "chipless.test/millicpu";
const MEMORY: &str = "chipless.test/memory";

/// Returns the stand-ins for the CPU and memory of `real`.
pub fn of(real: &Resources) -> Resources {
    let cpu = real.get(keys::CPU).milli();
    let memory = real.get(keys::MEMORY).whole_rounded_up();
    [(CPU, Quantity::whole(cpu)), (MEMORY, Quantity::whole(memory))].into_iter().collect()
}

/// Returns `resources` with the stand-ins turned back into CPU and memory. On real machines, the
/// real CPU and memory never count.
pub fn resolved(resources: &Resources, machines: Machines) -> Resources {
    let mut resolved = resources.clone();
    if machines == Machines::Fake && !resources.has(CPU) && !resources.has(MEMORY) {
        return resolved;
    }
    resolved.set(keys::CPU, Quantity::from_milli(resources.get(CPU).whole_rounded_up()));
    resolved.set(keys::MEMORY, resources.get(MEMORY));
    resolved.set(CPU, Quantity::ZERO);
    resolved.set(MEMORY, Quantity::ZERO);
    resolved
}
