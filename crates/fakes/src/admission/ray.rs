//! Configures a Ray pod to stay small, offline and controllable. None of this changes what Ray
//! decides.

use chipless_core::ray::kuberay;
use serde_json::json;

use super::{IncomingPod, push};

const ENV: [(&str, &str); 4] = [
    // With 24 CPUs, Ray would start 24 Python workers before it has any work.
    ("RAY_enable_worker_prestart", "0"),
    ("RAY_prestart_worker_first_driver", "0"),
    // Even with statistics off, a head reports that they are off.
    ("RAY_USAGE_STATS_ENABLED", "0"),
    ("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9/"),
];

/// KubeRay gives this name to the autoscaler's container in a head pod.
pub(super) const AUTOSCALER: &str = "autoscaler";

/// The homes of the users that Ray's images run as.
const HOMES: [&str; 2] = ["/home/ray", "/root"];

impl IncomingPod {
    pub fn is_ray(&self) -> bool {
        self.labels.contains_key(kuberay::CLUSTER)
            && self.labels.contains_key(kuberay::NODE_TYPE)
            && !self.spec.containers.is_empty()
    }

    pub(super) fn is_ray_head(&self) -> bool {
        self.labels.get(kuberay::NODE_TYPE).is_some_and(|node_type| node_type == "head")
    }

    pub(super) fn configure_ray(&mut self) {
        self.add_missing_env(0, ENV.map(|(name, value)| (name, value.into())));
        // A node that has TPUs and lacks GKE's variables asks this host for them.
        let alias = json!({"ip": "127.0.0.1", "hostnames": ["metadata.google.internal"]});
        push(&mut self.json["spec"]["hostAliases"], alias);
        if self.is_ray_head() {
            self.let_head_signal_autoscaler();
            self.mount_bootstrap_config();
        }
    }

    /// chipless pauses the autoscaler from the head's container, while it creates a set of actors.
    /// For that, the two must see each other's processes, and run as one user.
    fn let_head_signal_autoscaler(&mut self) {
        self.json["spec"]["shareProcessNamespace"] = true.into();
        let Some(autoscaler) = self.spec.containers.iter().position(|it| it.name == AUTOSCALER)
        else {
            return;
        };
        let containers = &mut self.json["spec"]["containers"];
        let [of_head, of_autoscaler] = [0, autoscaler].map(|it| &containers[it]["securityContext"]);
        if of_head["runAsUser"] != of_autoscaler["runAsUser"] {
            let user =
                json!({"runAsUser": of_head["runAsUser"], "runAsNonRoot": of_head["runAsNonRoot"]});
            json_patch::merge(&mut containers[autoscaler], &json!({"securityContext": user}));
        }
    }

    /// Mounts an empty bootstrap config. Without that file, a head asks the clouds' metadata
    /// servers where it runs.
    fn mount_bootstrap_config(&mut self) {
        const NAME: &str = "chipless-bootstrap";
        self.json["metadata"]["annotations"][NAME] = "{}".into();
        let field = format!("metadata.annotations['{NAME}']");
        let item = json!({"path": "config", "fieldRef": {"fieldPath": field}});
        push(
            &mut self.json["spec"]["volumes"],
            json!({"name": NAME, "downwardAPI": {"items": [item]}}),
        );
        for home in HOMES {
            let path = format!("{home}/ray_bootstrap_config.yaml");
            let mount = json!({"name": NAME, "subPath": "config", "mountPath": path});
            push(&mut self.json["spec"]["containers"][0]["volumeMounts"], mount);
        }
    }
}
