//! Small value types that all the other modules use: names, quantities, resources and times.

mod duration;
mod ordered_hash_map;
mod quantity;
mod resources;
mod small_set;
mod words;

use std::collections::BTreeMap;

pub use duration::{HumanDuration, clock};
pub use ordered_hash_map::OrderedHashMap;
pub use quantity::Quantity;
pub use resources::Resources;
pub use small_set::SmallSet;
pub use words::{counted, indented, one_line, shell_word, short_list};

/// The name of anything. It is cheap to clone, because names are copied far more often than they
/// are made.
pub type Name = smol_str::SmolStr;

/// Kubernetes labels.
pub type Labels = BTreeMap<Name, Name>;

/// A moment, as the time since the scenario began.
pub type Time = std::time::Duration;
