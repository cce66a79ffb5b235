//! A laptop has no 180 CPUs to give. So on a real cluster, nodes offer and pods request extended
//! resources in place of CPU and memory: the scheduler counts them, and nothing enforces them.

use chipless_core::{
    catalogue::keys,
    units::{Quantity, Resources},
};

/// In thousandths of a CPU, because an extended resource is a whole number.
const CPU: &str = "chipless.test/millicpu";
const MEMORY: &str = "chipless.test/memory";

/// The stand-ins for the CPU and memory of `real`.
pub fn of(real: &Resources) -> Resources {
    let (cpu, memory) = (real.get(keys::CPU).milli(), real.get(keys::MEMORY).units());
    [(CPU, Quantity::whole(cpu)), (MEMORY, Quantity::whole(memory))].into_iter().collect()
}

/// `resources` with the stand-ins turned back, in place of any true CPU and memory.
pub fn resolved(resources: &Resources) -> Resources {
    let mut resolved = resources.clone();
    resolved.set(keys::CPU, Quantity::from_milli(resources.get(CPU).units()));
    resolved.set(keys::MEMORY, resources.get(MEMORY));
    [CPU, MEMORY].into_iter().for_each(|name| resolved.set(name, Quantity::ZERO));
    resolved
}
