//! The table of the controllers that chipless pins: how each is built, configured, and given its
//! CRDs and webhooks.

use std::path::Path;

use serde_json::{Value, json};

use super::{CONTROLLER_FOLDER, Controller, Stack};

/// A controller that is built from its Go module.
pub struct PinnedController {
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
    /// The CRDs whose versions it converts.
    pub converted_crds: &'static [&'static str],
    /// The folder of its certificate, if it cannot use the default one.
    pub cert_dir: Option<&'static str>,
    /// A scenario that names a kind of this API group gets the controller.
    pub api_version: &'static str,
    /// The kinds that a step may name without an `apiVersion`. A failed run keeps their objects.
    pub kinds: &'static [&'static str],
    /// The names of the add-ons that it needs, which must come before it in `ADD_ONS`.
    pub requires: &'static [&'static str],
    /// The names by which Kueue knows its kinds.
    pub kueue_frameworks: &'static [&'static str],
    pub flags: &'static [&'static str],
    /// Turns on what works only in a real pod, and so only on kind.
    pub in_pod: Option<fn(&mut Controller)>,
    /// Makes the file for its `--config` flag, if it takes one, given its certificate's folder.
    pub config: Option<fn(&Stack, &Path) -> Value>,
}

/// A cluster runs KubeRay if its stack uses Ray.
pub const KUBERAY: PinnedController = PinnedController {
    name: "kuberay",
    title: "KubeRay",
    module: "github.com/ray-project/kuberay/ray-operator",
    version: "v1.8.0",
    package: "",
    crds: "config/crd/bases",
    webhooks: None,
    converted_crds: &[],
    cert_dir: None,
    api_version: "ray.io/v1",
    kinds: &["RayCluster", "RayJob", "RayService"],
    requires: &[],
    kueue_frameworks: &["ray.io/raycluster", "ray.io/rayjob"],
    flags: &["--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0"],
    in_pod: None,
    config: None,
};

/// The controllers that a cluster can run beside KubeRay, in the order in which they are started.
pub(super) const ADD_ONS: &[PinnedController] = &[
    PinnedController {
        name: "jobset",
        title: "JobSet",
        module: "sigs.k8s.io/jobset",
        version: "v0.11.1",
        package: "",
        crds: "config/components/crd/bases",
        webhooks: Some("config/components/webhook/manifests.yaml"),
        converted_crds: &[],
        cert_dir: None,
        api_version: "jobset.x-k8s.io/v1alpha2",
        kinds: &["JobSet"],
        requires: &[],
        kueue_frameworks: &["jobset.x-k8s.io/jobset"],
        flags: &[],
        in_pod: None,
        config: Some(|_, cert_dir| {
            configuration(json!({
                "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
                "internalCertManagement": {"enable": false},
                "webhook": {"certDir": cert_dir},
            }))
        }),
    },
    PinnedController {
        name: "trainer",
        title: "Trainer",
        module: "github.com/kubeflow/trainer/v2",
        version: "v2.2.0",
        package: "/cmd/trainer-controller-manager",
        crds: "manifests/base/crds",
        webhooks: Some("manifests/base/webhook/manifests.yaml"),
        converted_crds: &[],
        cert_dir: None,
        api_version: "trainer.kubeflow.org/v1alpha1",
        kinds: &["TrainJob"],
        requires: &["jobset"],
        kueue_frameworks: &["trainer.kubeflow.org/trainjob"],
        flags: &[],
        // The status server reads its pod's token, and looks for its certificate under /tmp.
        in_pod: Some(|trainer| {
            trainer.args.push("--feature-gates=TrainJobStatus=true".into());
            trainer.ports.push(10443);
            trainer.env.insert("TMPDIR".into(), "/tmp".into());
            trainer.cert_dir = "/tmp/k8s-webhook-server/serving-certs".into();
        }),
        config: Some(|_, _| {
            configuration(json!({
                "apiVersion": "config.trainer.kubeflow.org/v1alpha1",
                "certManagement": {
                    "enable": false,
                    "webhookServiceName": "chipless-trainer",
                    "webhookSecretName": "chipless-trainer",
                },
            }))
        }),
    },
    PinnedController {
        name: "mpi",
        title: "MPI-operator",
        module: "github.com/kubeflow/mpi-operator",
        version: "v0.8.0",
        package: "/cmd/mpi-operator",
        crds: "manifests/base",
        webhooks: None,
        converted_crds: &[],
        cert_dir: None,
        api_version: "kubeflow.org/v2beta1",
        kinds: &["MPIJob"],
        requires: &[],
        kueue_frameworks: &["kubeflow.org/mpijob"],
        flags: &["--lock-namespace=kube-system", "--kube-api-qps=100", "--kube-api-burst=200"],
        in_pod: None,
        config: None,
    },
    PinnedController {
        name: "lws",
        title: "LeaderWorkerSet",
        module: "sigs.k8s.io/lws",
        version: "v0.10.0",
        package: "/cmd",
        crds: "config/crd/bases",
        webhooks: Some("config/webhook/manifests.yaml"),
        converted_crds: &[],
        cert_dir: None,
        api_version: "leaderworkerset.x-k8s.io/v1",
        kinds: &["LeaderWorkerSet"],
        requires: &[],
        kueue_frameworks: &["leaderworkerset.x-k8s.io/leaderworkerset"],
        flags: &[],
        in_pod: None,
        config: Some(|_, cert_dir| {
            configuration(json!({
                "apiVersion": "config.lws.x-k8s.io/v1alpha1",
                "internalCertManagement": {"enable": false},
                "webhook": {"certDir": cert_dir},
            }))
        }),
    },
    PinnedController {
        name: "kueue",
        title: "Kueue",
        module: "sigs.k8s.io/kueue",
        version: "v0.17.0",
        package: "/cmd/kueue",
        crds: "config/components/crd/bases",
        webhooks: Some("config/components/webhook/manifests.yaml"),
        converted_crds: &[
            "clusterqueues.kueue.x-k8s.io",
            "localqueues.kueue.x-k8s.io",
            "workloads.kueue.x-k8s.io",
            "cohorts.kueue.x-k8s.io",
            "multikueueclusters.kueue.x-k8s.io",
        ],
        // Its metrics server reads from this folder, even when it is off.
        cert_dir: Some("/etc/kueue/metrics/certs"),
        api_version: "kueue.x-k8s.io/v1beta2",
        kinds: &["Workload", "LocalQueue", "ClusterQueue"],
        requires: &[],
        kueue_frameworks: &[],
        flags: &[],
        in_pod: None,
        config: Some(|stack, cert_dir| {
            let mut frameworks = vec!["batch/job"];
            for controller in stack.pinned_controllers() {
                frameworks.extend(controller.kueue_frameworks);
            }
            configuration(json!({
                "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                "namespace": super::NAMESPACE,
                "internalCertManagement": {"enable": false},
                "webhook": {"certDir": cert_dir},
                "integrations": {"frameworks": frameworks},
                // On kind, a LimitRange gives defaults to these stand-ins for CPU and memory.
                "resources": {"excludeResourcePrefixes": ["chipless.kubernetes.io/"]},
                // This feature would run an API server of its own.
                "featureGates": {"VisibilityOnDemand": false},
            }))
        }),
    },
];

impl PinnedController {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [&KUBERAY].into_iter().chain(ADD_ONS)
    }

    /// Returns how to run it in `stack`. The caller knows where its files are, and fills those in.
    pub fn to_controller(&self, stack: &Stack) -> Controller {
        let mut controller = Controller::named(self.title);
        controller.args = self.flags.iter().map(|&flag| flag.into()).collect();
        controller.converted_crds = self.converted_crds.iter().map(|&crd| crd.into()).collect();
        if let Some(folder) = self.cert_dir {
            controller.cert_dir = folder.into();
        }
        if let Some(config) = self.config {
            let config = config(stack, &controller.cert_dir);
            controller.args.push(format!("--config={CONTROLLER_FOLDER}/config.json"));
            controller.files.insert("config.json".into(), config.to_string());
        }
        controller
    }

    pub fn serves(&self, api_group: &str) -> bool {
        self.api_version.split('/').next() == Some(api_group)
    }
}

/// Adds a controller's own settings to those that all of them share.
fn configuration(own: Value) -> Value {
    let mut config = json!({
        "kind": "Configuration",
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": false},
    });
    json_patch::merge(&mut config, &own);
    config
}
