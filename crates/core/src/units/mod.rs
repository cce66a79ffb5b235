//! Small value types that all the other modules use: names, quantities, resources and times.

mod duration;
mod ordered_hash_map;
mod quantity;
mod resources;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use duration::{HumanDuration, clock};
pub use ordered_hash_map::OrderedHashMap;
pub use quantity::Quantity;
pub use resources::Resources;
pub use words::{counted, indented, one_line, shell_word, short_list};

/// The name of anything. It is cheap to clone, because names are copied far more often than they
/// are made.
pub type Name = smol_str::SmolStr;

/// Kubernetes labels.
pub type Labels = BTreeMap<Name, Name>;

/// A moment, as the time since the scenario began.
pub type Time = std::time::Duration;

/// Returns the lowest number that is not taken.
pub fn lowest_free(taken: impl IntoIterator<Item = u32>) -> u32 {
    let taken: BTreeSet<u32> = taken.into_iter().collect();
    let mut free = 0;
    for number in taken {
        if number != free {
            break;
        }
        free += 1;
    }
    free
}
