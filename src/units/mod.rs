//! The small values that every other module speaks in.

mod duration;
mod quantity;
mod resources;
mod table;
mod words;

use std::collections::BTreeMap;

pub use duration::{Span, clock};
pub use quantity::Quantity;
pub use resources::Resources;
pub use table::Table;
pub use words::{counted, hanging, one_line, shell_word, some_of};

/// The name of anything. Names are copied far more often than they are made, and most are short.
pub type Name = smol_str::SmolStr;

/// Kubernetes labels.
pub type Labels = BTreeMap<Name, Name>;

/// A moment, as the time since the scenario began.
pub type Time = std::time::Duration;
