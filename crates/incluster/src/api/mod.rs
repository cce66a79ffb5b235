//! This module reads the API server's objects in chipless's terms. The backends, the plugin and the
//! webhook share it.

mod leader_worker_set;
pub mod objects;
mod scope;

pub(crate) use scope::SYSTEM_NAMESPACES;
pub use scope::Scope;
