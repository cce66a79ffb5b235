//! From nothing to a kind cluster with chipless and KubeRay on it.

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

use super::{Options, image};
use crate::{
    addons, command::ExternalCommand, container_engine::ContainerEngine, kubernetes::crds,
    registry::ClusterEntry,
};

const OFFLINE_NODE_IMAGE: &str = "localhost/chipless-node:offline";
const STOCK_CONFIG: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

/// By default a kubelet takes up to 10 s to report that its devices are back.
const BRISK_KUBELETS: &str =
    "kind: KubeletConfiguration\nnodeStatusUpdateFrequency: 2s\nnodeStatusReportFrequency: 5m\n";

/// In KubeRay's `config` folder.
const KUBERAY_CRDS: [&str; 4] = [
    "crd/bases/ray.io_rayclusters.yaml",
    "crd/bases/ray.io_raycronjobs.yaml",
    "crd/bases/ray.io_rayjobs.yaml",
    "crd/bases/ray.io_rayservices.yaml",
];
const KUBERAY_ROLE: &str = "rbac/role.yaml";

pub struct Installer<'a> {
    pub entry: &'a ClusterEntry,
    pub engine: ContainerEngine,
    pub options: &'a Options,
}

/// Finds out what is missing before anything is made.
pub async fn check_tools(
    name: &str,
    stack: &Stack,
    options: &Options,
) -> Result<ContainerEngine, Error> {
    if !stack.add_ons.is_empty() && !cfg!(target_os = "linux") {
        return Err(Error::Unsupported(
            "add-ons are built for this machine, which must run Linux".into(),
        ));
    }
    stack.add_ons.iter().try_for_each(|&add_on| addons::installed(add_on).map(drop))?;
    options.crds.as_deref().map(crds::read).transpose()?;
    let engine = ContainerEngine::find(options.engine).await?;
    let clusters = engine.kind().args(["get", "clusters"]).run().await?;
    if clusters.lines().any(|cluster| cluster == name) && ClusterEntry::named(name)?.is_none() {
        return Err(Error::Refused(format!(
            "kind has a cluster `{name}` that chipless did not make: choose another --name"
        )));
    }
    if options.offline && !engine.has_image(OFFLINE_NODE_IMAGE).await {
        return Err(Error::Environment(format!(
            "there is no image {OFFLINE_NODE_IMAGE}: run kind/offline/build"
        )));
    }
    Ok(engine)
}

impl Installer<'_> {
    pub async fn install(&self, installation: &Installation) -> Result<(), Error> {
        let Installation { fleet, stack, images, .. } = installation;
        let plugin_image = match &self.options.plugin_image {
            Some(image) => image.clone(),
            None => image::build(self.engine).await?,
        };
        tracing::info!(
            "creating the cluster {}, with {}",
            self.entry.name,
            counted(fleet.size(), "host")
        );
        self.create(fleet).await?;

        tracing::info!("installing the device plugin, admission and the controllers");
        let own = [&plugin_image, &images.ray].into_iter().chain(&self.options.operator_image);
        for image in own.chain(images.swaps.values()) {
            self.load_if_local(image).await?;
        }
        self.apply(installation.manifests(&plugin_image)).await?;
        self.admit_everywhere().await?;
        let client = self.entry.address().client().await?;
        if let Some(folder) = &self.options.crds {
            crds::establish(&client, &crds::read(folder)?).await?;
        }
        if !self.options.no_operator {
            self.install_kuberay(stack).await?;
        }
        for &add_on in &stack.add_ons {
            self.add(&client, add_on, stack).await?;
        }
        self.wait_for(NAMESPACE, "daemonset/chipless-plugin").await?;
        self.wait_for(NAMESPACE, "deployment/chipless-webhook").await?;
        self.wait_for("kube-system", "deployment/coredns").await
    }

    pub(super) async fn apply(&self, manifests: String) -> Result<(), Error> {
        self.kubectl()
            .args(["apply", "--server-side", "--filename=-"])
            .input(manifests)
            .run()
            .await
            .map(drop)
    }

    pub(super) async fn wait_for(&self, namespace: &str, workload: &str) -> Result<(), Error> {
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

    /// An image that the engine lacks is left for the nodes to pull.
    pub(super) async fn load_if_local(&self, image: &str) -> Result<(), Error> {
        if self.engine.has_image(image).await {
            let archive = self.entry.folder.join("image.tar");
            self.engine
                .tool()
                .args(["save", "--output"])
                .arg(&archive)
                .args(["--", image])
                .run()
                .await?;
            let load = self.engine.kind().with_long_timeout().args([
                "load",
                "image-archive",
                "--name",
                &self.entry.name,
            ]);
            load.arg(&archive).run().await?;
            fs::remove_file(archive).trying_to("remove an image archive")?;
        }
        Ok(())
    }

    async fn install_kuberay(&self, stack: &Stack) -> Result<(), Error> {
        let Options { offline, crds, operator_image, .. } = self.options;
        let config = match offline {
            true => "/kind/kuberay".into(),
            false => format!(
                "https://raw.githubusercontent.com/ray-project/kuberay/{}/ray-operator/config",
                KUBERAY.version
            ),
        };
        let files = KUBERAY_CRDS.into_iter().filter(|_| crds.is_none()).chain([KUBERAY_ROLE]);
        let files = files.map(|file| format!("--filename={config}/{file}"));
        self.kubectl().args(["apply", "--server-side"]).args(files).run().await?;

        let pinned = format!("quay.io/kuberay/operator:{}", KUBERAY.version);
        // The pinned role may lack what another build needs.
        let role = if operator_image.is_some() { "cluster-admin" } else { "kuberay-operator" };
        let operator = include_str!("../../manifests/kuberay.yaml")
            .replace(
                "FEATURE_GATES",
                &json!(format!("--feature-gates={}", stack.gates_flag())).to_string(),
            )
            .replace("OPERATOR_ROLE", role)
            .replace(
                "OPERATOR_IMAGE",
                &json!(operator_image.as_ref().unwrap_or(&pinned)).to_string(),
            );
        self.apply(operator).await?;
        self.wait_for(NAMESPACE, "deployment/kuberay-operator").await
    }

    async fn create(&self, fleet: &Fleet) -> Result<(), Error> {
        let (entry, offline) = (self.entry, self.options.offline);
        let mut create = self.engine.kind().with_long_timeout().args([
            "create",
            "cluster",
            "--config=-",
            "--name",
            &entry.name,
        ]);
        create = create.arg("--kubeconfig").arg(entry.kubeconfig());
        if offline {
            create = create.args(["--image", OFFLINE_NODE_IMAGE]);
        }
        // Under podman's default limit on threads, a Ray head aborts as it starts.
        if self.engine == ContainerEngine::Podman
            && env::var_os("CONTAINERS_CONF_OVERRIDE").is_none()
        {
            let file = entry.folder.join("containers.conf");
            fs::write(&file, "[containers]\npids_limit = 0\n").trying_to("configure podman")?;
            create = create.env("CONTAINERS_CONF_OVERRIDE", file);
        }
        create.input(config(fleet, offline)).run().await?;
        // The control plane doubles as the system host.
        let untaint = [
            "patch",
            "node",
            &self.control_plane(),
            "--type=merge",
            r#"--patch={"spec":{"taints":null}}"#,
        ];
        self.kubectl().args(untaint).run().await.map(drop)
    }

    /// On a cluster of chipless's own, a namespace needs no label to opt in.
    async fn admit_everywhere(&self) -> Result<(), Error> {
        let patch = json!([{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": system_namespaces_left_out()}]);
        let command = [
            "patch",
            "mutatingwebhookconfiguration/chipless",
            "--type=json",
            &format!("--patch={patch}"),
        ];
        self.kubectl().args(command).run().await.map(drop)
    }

    /// The node's own kubectl, so that the user needs none.
    fn kubectl(&self) -> ExternalCommand {
        let exec = self.engine.tool().args(["exec", "--interactive", &self.control_plane()]);
        exec.args(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"])
    }

    fn control_plane(&self) -> String {
        format!("{}-control-plane", self.entry.name)
    }
}

fn config(fleet: &Fleet, offline: bool) -> String {
    let base =
        if offline { include_str!("../../manifests/offline-cluster.yaml") } else { STOCK_CONFIG };
    let nodes = fleet.hosts().map(|host| match json!({keys::HOST: host.name}) {
        labels if host.pool.is_system() => json!({"role": "control-plane", "labels": labels, "kubeadmConfigPatches": [BRISK_KUBELETS]}),
        labels => json!({"role": "worker", "labels": labels}),
    });
    format!("{base}nodes: {}\n", json!(nodes.collect::<Vec<_>>()))
}
