//! The small values that every other module speaks in.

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

/// The name of anything. Names are copied far more often than they are made, and most are short.
pub type Name = smol_str::SmolStr;

/// Kubernetes labels.
pub type Labels = BTreeMap<Name, Name>;

/// A moment, as the time since the scenario began.
pub type Time = std::time::Duration;

/// Returns the lowest number that is not taken.
pub fn lowest_free(taken: impl IntoIterator<Item = u32>) -> u32 {
    let taken: BTreeSet<u32> = taken.into_iter().collect();
    (0..).zip(&taken).find(|(n, taken)| n != *taken).map_or(taken.len() as u32, |(n, _)| n)
}
