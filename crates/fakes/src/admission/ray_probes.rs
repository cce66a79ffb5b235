//! Gives a Ray container the probes that suit the release of Ray which it really runs.
//!
//! KubeRay chooses probes by the RayCluster's `rayVersion`, and admission may swap in an older Ray.

use chipless_core::ray::RayVersion;
use serde_json::json;

use super::IncomingPod;

/// Ray serves this path only from 2.53.
const UNIFIED_PATH: &str = "/api/healthz";
const DEFAULT_DASHBOARD_PORT: &str = "8265";

impl IncomingPod {
    /// Checks the raylet, and on a head the GCS too, as KubeRay does for such a release.
    pub(super) fn fit_probes_to(&mut self, version: &RayVersion) {
        if version.has_unified_health_check() {
            return;
        }
        let is_head = self.is_ray_head();
        let dashboard_port = self.dashboard_port();
        let container = &mut self.json["spec"]["containers"][0];
        for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
            let Some(probe) = container.get_mut(name) else { continue };
            let request = &probe["httpGet"];
            let Some(port) = request["port"].as_u64().filter(|_| request["path"] == UNIFIED_PATH)
            else {
                continue;
            };
            let mut command = check(&port.to_string(), "local_raylet_healthz");
            if is_head {
                command += &format!(" && {}", check(&dashboard_port, "gcs_healthz"));
            }
            let exec = json!({"command": ["bash", "-c", command]});
            json_patch::merge(probe, &json!({"httpGet": null, "exec": exec}));
        }
    }

    fn dashboard_port(&self) -> String {
        let start = self.spec.containers[0].env("KUBERAY_GEN_RAY_START_CMD");
        let mut words = start.iter().flat_map(|it| &it.value).flat_map(|it| it.split_whitespace());
        let port = words.find_map(|word| word.strip_prefix("--dashboard-port="));
        port.unwrap_or(DEFAULT_DASHBOARD_PORT).into()
    }
}

fn check(port: &str, path: &str) -> String {
    format!("wget --tries 1 -T 2 -q -O- http://localhost:{port}/api/{path} | grep success")
}
