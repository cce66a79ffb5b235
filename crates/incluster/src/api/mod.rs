//! What an API server holds, in chipless's terms: for the backends, and for what runs in a cluster.

pub mod objects;
mod scope;

pub use scope::{SYSTEM_NAMESPACES, Scope};
