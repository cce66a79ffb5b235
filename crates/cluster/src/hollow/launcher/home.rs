//! Makes the home folder from which `ray up` runs. Nothing in it leads to a file of the user's.

use std::collections::BTreeMap;

use chipless_core::input::Document;
use serde_json::json;

pub const LAUNCHER_FILE: &str = "cluster.yaml";
const KEY_FILE: &str = "key.pem";

/// Returns each file's content by its name. The launcher file gets fake credentials and no mounts.
pub fn for_launcher_file(document: &Document) -> BTreeMap<String, String> {
    let mut file = document.value();
    let patch = json!({
        "provider": {"gcp_credentials": {"type": "credentials_token", "credentials": "fake"}},
        "auth": {
            "ssh_private_key": KEY_FILE,
            "ssh_public_key": null,
            "ssh_proxy_command": null,
            "ssh_proxy_use_node_id": null,
        },
        "file_mounts": null,
        "cluster_synced_files": null,
    });
    json_patch::merge(&mut file, &patch);
    // Ray uses its default only if the whole section is missing.
    if document.get("auth").is_none() {
        file["auth"]["ssh_user"] = "ubuntu".into();
    }
    [(LAUNCHER_FILE.into(), file.to_string()), (KEY_FILE.into(), "fake".into())].into()
}
