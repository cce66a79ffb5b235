//! Lists the fields that Ray's schema allows in a launcher file.

use crate::input::{Document, closest};

const FIELDS: [&str; 23] = [
    "auth",
    "auth_mode",
    "available_node_types",
    "cluster_name",
    "cluster_synced_files",
    "docker",
    "file_mounts",
    "file_mounts_sync_continuously",
    "head_node_type",
    "head_setup_commands",
    "head_start_ray_commands",
    "idle_timeout_minutes",
    "initialization_commands",
    "max_workers",
    "metadata",
    "no_restart",
    "provider",
    "rsync_exclude",
    "rsync_filter",
    "setup_commands",
    "upscaling_speed",
    "worker_setup_commands",
    "worker_start_ray_commands",
];
const FIELDS_OF_A_TYPE: [&str; 10] = [
    "docker",
    "idle_timeout_s",
    "initialization_commands",
    "labels",
    "max_workers",
    "min_workers",
    "node_config",
    "priority",
    "resources",
    "worker_setup_commands",
];

/// Returns each field that `ray up` would refuse, with the one that it may be a misspelling of.
pub fn unknown_fields(file: &Document) -> Vec<(&str, &Document, Option<&'static str>)> {
    let types = file.fields("available_node_types").iter();
    let types = types.map(|(_, node_type)| (node_type, &FIELDS_OF_A_TYPE[..]));
    let mut unknown = Vec::new();
    for (section, known) in [(file, &FIELDS[..])].into_iter().chain(types) {
        for (name, at) in section.entries().iter().filter(|(name, _)| !known.contains(&&**name)) {
            unknown.push((name.as_str(), at, closest(name, known.iter().copied())));
        }
    }
    unknown
}
