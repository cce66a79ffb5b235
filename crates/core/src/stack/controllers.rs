//! The table of controllers: how each is built, configured, and given its CRDs and webhooks.

use serde_json::{Value, json};

use super::Stack;

/// The folder in which a controller finds its certificate and its `config.json`.
pub const CERTIFICATE_FOLDER: &str = "/etc/k8s-webhook-server/serving-certs";

/// A controller that is built from its Go module.
pub struct Controller {
    /// Its name in a scenario's `addOns`, and for `--add-on`.
    pub name: &'static str,
    /// Its name in reports.
    pub title: &'static str,
    pub module: &'static str,
    pub version: &'static str,
    /// The path of its `main` package, which is appended to `module`.
    pub package: &'static str,
    /// The folder in the module that holds its CRDs.
    pub crds: &'static str,
    /// The file in the module that holds its webhook configurations.
    pub webhooks: Option<&'static str>,
    /// Whether it converts between the versions of its CRDs, at `/convert`.
    pub has_conversion_webhook: bool,
    /// A scenario that names a kind of this API group gets the controller.
    pub api_version: &'static str,
    /// The kinds that a step may name without an `apiVersion`. A failed run keeps their objects.
    pub kinds: &'static [&'static str],
    /// The names of the add-ons that it needs, which must come before it in `ADD_ONS`.
    pub requires: &'static [&'static str],
    /// The names by which Kueue knows its kinds.
    pub kueue_frameworks: &'static [&'static str],
    pub flags: &'static [&'static str],
    /// Makes the file for its `--config` flag, if it takes one.
    pub config: Option<fn(&Stack) -> Value>,
}

/// Every cluster runs KubeRay.
pub const KUBERAY: Controller = Controller {
    name: "kuberay",
    title: "KubeRay",
    module: "github.com/ray-project/kuberay/ray-operator",
    version: "v1.8.0",
    package: "",
    crds: "config/crd/bases",
    webhooks: None,
    has_conversion_webhook: false,
    api_version: "ray.io/v1",
    kinds: &["RayCluster", "RayJob", "RayService"],
    requires: &[],
    kueue_frameworks: &["ray.io/raycluster", "ray.io/rayjob"],
    flags: &["--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0"],
    config: None,
};

/// The controllers that a cluster can run beside KubeRay, in the order in which they are started.
pub(super) const ADD_ONS: &[Controller] = &[
    Controller {
        name: "jobset",
        title: "JobSet",
        module: "sigs.k8s.io/jobset",
        version: "v0.11.1",
        package: "",
        crds: "config/components/crd/bases",
        webhooks: Some("config/components/webhook/manifests.yaml"),
        has_conversion_webhook: false,
        api_version: "jobset.x-k8s.io/v1alpha2",
        kinds: &["JobSet"],
        requires: &[],
        kueue_frameworks: &["jobset.x-k8s.io/jobset"],
        flags: &[],
        config: Some(|_| {
            configuration(json!({
                "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
                "internalCertManagement": {"enable": false},
                "webhook": {"certDir": CERTIFICATE_FOLDER},
            }))
        }),
    },
    Controller {
        name: "trainer",
        title: "Trainer",
        module: "github.com/kubeflow/trainer/v2",
        version: "v2.2.0",
        package: "/cmd/trainer-controller-manager",
        crds: "manifests/base/crds",
        webhooks: Some("manifests/base/webhook/manifests.yaml"),
        has_conversion_webhook: false,
        api_version: "trainer.kubeflow.org/v1alpha1",
        kinds: &["TrainJob"],
        requires: &["jobset"],
        kueue_frameworks: &["trainer.kubeflow.org/trainjob"],
        flags: &[],
        config: Some(|_| {
            configuration(json!({
                "apiVersion": "config.trainer.kubeflow.org/v1alpha1",
                "certManagement": {"enable": false},
            }))
        }),
    },
    Controller {
        name: "mpi",
        title: "MPI-operator",
        module: "github.com/kubeflow/mpi-operator",
        version: "v0.8.0",
        package: "/cmd/mpi-operator",
        crds: "manifests/base",
        webhooks: None,
        has_conversion_webhook: false,
        api_version: "kubeflow.org/v2beta1",
        kinds: &["MPIJob"],
        requires: &[],
        kueue_frameworks: &["kubeflow.org/mpijob"],
        flags: &["--lock-namespace=kube-system", "--kube-api-qps=100", "--kube-api-burst=200"],
        config: None,
    },
    Controller {
        name: "kueue",
        title: "Kueue",
        module: "sigs.k8s.io/kueue",
        version: "v0.17.0",
        package: "/cmd/kueue",
        crds: "config/components/crd/bases",
        webhooks: Some("config/components/webhook/manifests.yaml"),
        has_conversion_webhook: true,
        api_version: "kueue.x-k8s.io/v1beta2",
        kinds: &["Workload", "LocalQueue", "ClusterQueue"],
        requires: &[],
        kueue_frameworks: &[],
        flags: &[],
        config: Some(|stack| {
            let add_ons = stack.add_ons.iter().map(|add_on| add_on.controller());
            let mut frameworks = vec!["batch/job"];
            for controller in [&KUBERAY].into_iter().chain(add_ons) {
                frameworks.extend(controller.kueue_frameworks);
            }
            configuration(json!({
                "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                "namespace": super::NAMESPACE,
                "internalCertManagement": {"enable": false},
                "webhook": {"certDir": CERTIFICATE_FOLDER},
                "integrations": {"frameworks": frameworks},
                // This feature would run an API server of its own.
                "featureGates": {"VisibilityOnDemand": false},
            }))
        }),
    },
];

impl Controller {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [&KUBERAY].into_iter().chain(ADD_ONS)
    }

    pub(super) fn serves(&self, api_group: &str) -> bool {
        self.api_version.split('/').next() == Some(api_group)
    }
}

/// Adds a controller's own settings to those that all of them share.
fn configuration(own: Value) -> Value {
    let mut config = json!({
        "kind": "Configuration",
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": false},
        "webhook": {"port": 9443},
    });
    json_patch::merge(&mut config, &own);
    config
}
