//! Keeps Ray small, offline and within reach. None of this changes what it decides.

use chipless_core::ray::kuberay;
use serde_json::json;

use super::{IncomingPod, push};

const ENV: [(&str, &str); 4] = [
    // Told of 24 CPUs, Ray would start 24 Python workers ahead of any work.
    ("RAY_enable_worker_prestart", "0"),
    ("RAY_prestart_worker_first_driver", "0"),
    // Even with statistics off, a head reports that they are off.
    ("RAY_USAGE_STATS_ENABLED", "0"),
    ("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9/"),
];

/// The homes of the users that Ray's images run as.
const HOMES: [&str; 2] = ["/home/ray", "/root"];

impl IncomingPod {
    pub fn is_ray(&self) -> bool {
        self.labels.contains_key(kuberay::CLUSTER)
            && self.labels.contains_key(kuberay::NODE_TYPE)
            && !self.spec.containers.is_empty()
    }

    pub(super) fn tame_ray(&mut self) {
        self.default_env(0, ENV.map(|(name, value)| (name, value.into())));
        if &*self.labels[kuberay::NODE_TYPE] == "head" {
            // So that the autoscaler can be paused while a set of actors is made.
            self.json["spec"]["shareProcessNamespace"] = true.into();
            self.mount_bootstrap_config();
        }
    }

    /// A head asks the clouds' metadata servers where it runs, unless it finds this file.
    fn mount_bootstrap_config(&mut self) {
        const NAME: &str = "chipless-bootstrap";
        self.json["metadata"]["annotations"][NAME] = "{}".into();
        let item = json!({"path": "config", "fieldRef": {"fieldPath": format!("metadata.annotations['{NAME}']")}});
        push(
            &mut self.json["spec"]["volumes"],
            json!({"name": NAME, "downwardAPI": {"items": [item]}}),
        );
        for home in HOMES {
            let mount = json!({"name": NAME, "subPath": "config", "mountPath": format!("{home}/ray_bootstrap_config.yaml")});
            push(&mut self.json["spec"]["containers"][0]["volumeMounts"], mount);
        }
    }
}
