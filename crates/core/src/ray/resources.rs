//! The names of Ray's standard resources.

pub const CPU: &str = "CPU";
pub const GPU: &str = "GPU";
pub const TPU: &str = "TPU";
pub const MEMORY: &str = "memory";
pub const OBJECT_STORE_MEMORY: &str = "object_store_memory";

/// Returns the standard Ray resource that KubeRay maps a name in a group's `resources` to.
pub fn standard_resource_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "cpu" => Some(CPU),
        "memory" => Some(MEMORY),
        crate::catalogue::keys::TPU => Some(TPU),
        name => name.ends_with("gpu").then_some(GPU),
    }
}
