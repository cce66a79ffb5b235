//! The [`Installer`] creates a kind cluster, and installs chipless and the controllers on it.

use std::{env, fs};

use chipless_core::{
    catalogue::keys,
    driver::{Attempt, Error},
    fleet::Fleet,
    stack::{KUBERAY, NAMESPACE, Stack},
    units::counted,
};
use chipless_incluster::{Installation, system_namespaces_left_out};
use serde_json::json;

use super::{KindOptions, NODE_IMAGE, OFFLINE_NODE_IMAGE, archives::ImageArchives};
use crate::{
    command::ExternalCommand, container_engine::ContainerEngine, controllers, controllers::RunsIn,
    kubernetes::crds, registry::ClusterEntry,
};

const OFFLINE_CONFIG: &str = include_str!("../../manifests/offline-cluster.yaml");
const STOCK_CONFIG: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

/// By default a kubelet takes up to 10 s to report that its devices are back.
const FAST_NODE_STATUS: &str =
    "kind: KubeletConfiguration\nnodeStatusUpdateFrequency: 2s\nnodeStatusReportFrequency: 5m\n";

/// The files in KubeRay's CRD folder. They are named here because kubectl cannot list a URL.
const KUBERAY_CRD_FILES: [&str; 4] = [
    "ray.io_rayclusters.yaml",
    "ray.io_raycronjobs.yaml",
    "ray.io_rayjobs.yaml",
    "ray.io_rayservices.yaml",
];
const KUBERAY_ROLE: &str = "config/rbac/role.yaml";

pub struct Installer<'a> {
    pub entry: &'a ClusterEntry,
    pub engine: ContainerEngine,
    pub options: &'a KindOptions,
}

impl Installer<'_> {
    pub async fn install(&self, installation: &Installation) -> Result<(), Error> {
        let Installation { fleet, stack, .. } = installation;
        let mut archives = ImageArchives::new(self.engine, self.entry, self.options.offline);
        let plugin_image = match &self.options.plugin_image {
            Some(image) => archives.add(image).await.map(|()| image.clone())?,
            None => archives.add_plugin().await?,
        };
        let mut others = Vec::new();
        for controller in controllers::beside_kuberay(stack, RunsIn::Pod)? {
            let image = Self::add_image_of(&controller, &mut archives).await?;
            others.push((controller, image));
        }
        self.add_ray_images(installation, &mut archives).await?;

        tracing::info!(
            "creating the cluster {}, with {}",
            self.entry.name,
            counted(fleet.initial_host_count(), "host")
        );
        self.create(fleet).await?;
        tracing::info!("installing the device plugin, admission and the controllers");
        archives.load_into_nodes().await?;
        self.apply(installation.manifests(&plugin_image)).await?;
        self.admit_everywhere().await?;
        let client = self.entry.kubeconfig_ref().client().await?;
        if let Some(folder) = &self.options.crds {
            crds::establish(&client, &crds::read(folder)?).await?;
        }
        if !stack.omits_kuberay {
            self.install_kuberay(stack).await?;
        }
        // A controller may look up a name as it starts.
        self.wait_for_rollout("kube-system", "deployment/coredns").await?;
        for (controller, image) in &others {
            self.install_controller(&client, controller, image).await?;
        }
        self.wait_for_rollout(NAMESPACE, "daemonset/chipless-plugin").await?;
        self.wait_for_rollout(NAMESPACE, "deployment/chipless-webhook").await
    }

    /// Adds KubeRay's image, Ray's, and those that the user swaps in.
    async fn add_ray_images(
        &self,
        Installation { stack, images, .. }: &Installation,
        archives: &mut ImageArchives<'_>,
    ) -> Result<(), Error> {
        let mut doubtful: Vec<_> = images.swaps.values().collect();
        if stack.omits_kuberay {
            archives.add_if_present(&images.ray).await?;
        } else {
            archives.add(&self.operator_image()).await?;
            if images.swaps.is_empty() {
                archives.add(&images.ray).await?;
            } else {
                doubtful.push(&images.ray);
            }
        }
        // No pod may need these, or a pod may bring its own credentials for the registry.
        for image in doubtful {
            if let Err(error) = archives.add(image).await {
                tracing::warn!("the nodes will have to pull {image}, since {error}");
            }
        }
        Ok(())
    }

    fn operator_image(&self) -> String {
        let pinned = || format!("quay.io/kuberay/operator:{}", KUBERAY.version);
        self.options.operator_image.clone().unwrap_or_else(pinned)
    }

    pub(super) async fn apply(&self, manifests: String) -> Result<(), Error> {
        self.kubectl()
            .args(["apply", "--server-side", "--filename=-"])
            .input(manifests)
            .run()
            .await
            .map(drop)
    }

    pub(super) async fn wait_for_rollout(
        &self,
        namespace: &str,
        workload: &str,
    ) -> Result<(), Error> {
        let kubectl = || self.kubectl().args(["--namespace", namespace]);
        let Err(error) =
            kubectl().args(["rollout", "status", "--timeout=5m", workload]).run().await
        else {
            return Ok(());
        };
        let pods = kubectl().args(["get", "pods"]).run().await.unwrap_or_default();
        let logs = kubectl().args(["logs", "--tail=10", workload]).run().await.unwrap_or_default();
        Err(Error::Environment(format!("{error}\n{pods}\n{logs}")))
    }

    async fn install_kuberay(&self, stack: &Stack) -> Result<(), Error> {
        let KindOptions { offline, crds, operator_image, .. } = self.options;
        let mut paths = Vec::new();
        if crds.is_none() {
            paths.extend(KUBERAY_CRD_FILES.map(|file| format!("{}/{file}", KUBERAY.crds)));
        }
        paths.push(KUBERAY_ROLE.into());
        let locate = if *offline { kuberay_file_on_node } else { kuberay_file_on_github };
        let files = paths.iter().map(|path| format!("--filename={}", locate(path)));
        self.kubectl().args(["apply", "--server-side"]).args(files).run().await?;

        // The pinned role may lack what another build needs.
        let role = if operator_image.is_some() { "cluster-admin" } else { "kuberay-operator" };
        let gates = format!("--feature-gates={}", stack.gates_flag());
        let operator = include_str!("../../manifests/kuberay.yaml")
            .replace("FEATURE_GATES", &json!(gates).to_string())
            .replace("OPERATOR_ROLE", role)
            .replace("OPERATOR_IMAGE", &json!(self.operator_image()).to_string());
        self.apply(operator).await?;
        self.wait_for_rollout(NAMESPACE, "deployment/kuberay-operator").await
    }

    async fn create(&self, fleet: &Fleet) -> Result<(), Error> {
        let entry = self.entry;
        let mut create = self.engine.kind().with_long_timeout().args([
            "create",
            "cluster",
            "--config=-",
            "--name",
            &entry.name,
        ]);
        create = create.arg("--kubeconfig").arg(entry.kubeconfig());
        let default_image = if self.options.offline { OFFLINE_NODE_IMAGE } else { NODE_IMAGE };
        create =
            create.arg("--image").arg(self.options.node_image.as_deref().unwrap_or(default_image));
        // Under podman's default limit on threads, a Ray head aborts as it starts.
        if self.engine == ContainerEngine::Podman
            && env::var_os("CONTAINERS_CONF_OVERRIDE").is_none()
        {
            let file = entry.folder.join("containers.conf");
            fs::write(&file, "[containers]\npids_limit = 0\n").trying_to("configure podman")?;
            create = create.env("CONTAINERS_CONF_OVERRIDE", file);
        }
        create.input(self.kind_config(fleet)).run().await?;
        // The control plane is also the system host, so pods must be able to run on it.
        let untaint = [
            "patch",
            "node",
            &self.control_plane(),
            "--type=merge",
            r#"--patch={"spec":{"taints":null}}"#,
        ];
        self.kubectl().args(untaint).run().await.map(drop)
    }

    /// Turns admission on for all namespaces. Only other clusters need a label to opt in.
    async fn admit_everywhere(&self) -> Result<(), Error> {
        let patch = json!([{
            "op": "replace",
            "path": "/webhooks/0/namespaceSelector",
            "value": system_namespaces_left_out(),
        }]);
        let command = [
            "patch",
            "mutatingwebhookconfiguration/chipless",
            "--type=json",
            &format!("--patch={patch}"),
        ];
        self.kubectl().args(command).run().await.map(drop)
    }

    /// Runs kubectl inside the control plane's node, so that the user does not need one.
    fn kubectl(&self) -> ExternalCommand {
        let exec = self.engine.command().args(["exec", "--interactive", &self.control_plane()]);
        exec.args(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"])
    }

    fn control_plane(&self) -> String {
        format!("{}-control-plane", self.entry.name)
    }

    fn kind_config(&self, fleet: &Fleet) -> String {
        let base = if self.options.offline { OFFLINE_CONFIG } else { STOCK_CONFIG };
        let nodes = fleet.hosts().map(|host| {
            let labels = json!({keys::HOST: host.name});
            if host.pool.is_system() {
                let patches = [FAST_NODE_STATUS];
                json!({"role": "control-plane", "labels": labels, "kubeadmConfigPatches": patches})
            } else {
                json!({"role": "worker", "labels": labels})
            }
        });
        format!("{base}nodes: {}\n", json!(nodes.collect::<Vec<_>>()))
    }
}

/// Returns where the offline node image has its copy of a file in KubeRay's `config` folder.
fn kuberay_file_on_node(path: &str) -> String {
    format!("/kind/kuberay/{}", path.trim_start_matches("config/"))
}

/// Returns the URL of a file in KubeRay's Go module, which is `github.com/OWNER/REPO/FOLDER`.
fn kuberay_file_on_github(path: &str) -> String {
    let mut parts: Vec<_> = KUBERAY.module.split('/').skip(1).collect();
    parts.insert(2, KUBERAY.version);
    format!("https://raw.githubusercontent.com/{}/{path}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kuberay_crds_are_found_online_and_offline() {
        let repository = "https://raw.githubusercontent.com/ray-project/kuberay";
        let online = format!("{repository}/{}/ray-operator/config/crd/bases", KUBERAY.version);
        assert_eq!(kuberay_file_on_github(KUBERAY.crds), online);
        assert_eq!(kuberay_file_on_node(KUBERAY.crds), "/kind/kuberay/crd/bases");
    }
}
