//! From nothing to a kind cluster with chipless and KubeRay on it.

use std::{env, fs};

use serde_json::json;

use super::{Engine, Options, Record, image};
use crate::{
    backend::{Attempt, Error, tool::Tool},
    catalogue::keys,
    fleet::Fleet,
    incluster::{Installation, NAMESPACE},
    scenario::Stack,
    units::counted,
};

const OFFLINE_NODE_IMAGE: &str = "localhost/chipless-node:offline";
const STOCK_CONFIG: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

/// By default a kubelet takes up to 10 s to report that its devices are back.
const BRISK_KUBELETS: &str =
    "kind: KubeletConfiguration\nnodeStatusUpdateFrequency: 2s\nnodeStatusReportFrequency: 5m\n";

/// The part of KubeRay's `config` folder that is applied as it stands.
const KUBERAY_FILES: [&str; 5] = [
    "crd/bases/ray.io_rayclusters.yaml",
    "crd/bases/ray.io_raycronjobs.yaml",
    "crd/bases/ray.io_rayjobs.yaml",
    "crd/bases/ray.io_rayservices.yaml",
    "rbac/role.yaml",
];

/// Finds out what is missing before anything is made.
pub async fn check_tools(name: &str, options: &Options) -> Result<Engine, Error> {
    let engine = Engine::find(options.engine).await?;
    let clusters = engine.kind().args(["get", "clusters"]).run().await?;
    if clusters.lines().any(|cluster| cluster == name) && Record::named(name)?.is_none() {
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

pub async fn install(
    record: &Record,
    installation: &Installation,
    options: &Options,
) -> Result<(), Error> {
    let plugin_image = match &options.plugin_image {
        Some(image) => image.clone(),
        None => image::build(record.engine).await?,
    };
    tracing::info!(
        "creating the cluster {}, with {}",
        record.name,
        counted(installation.fleet.size(), "host")
    );
    create(record, &installation.fleet, options.offline).await?;

    tracing::info!("installing the device plugin, admission and KubeRay {}", Stack::KUBERAY);
    let images = &installation.images;
    for image in [&plugin_image, &images.ray].into_iter().chain(images.swaps.values()) {
        load_if_local(record, image).await?;
    }
    let kuberay = match options.offline {
        true => "/kind/kuberay".into(),
        false => format!(
            "https://raw.githubusercontent.com/ray-project/kuberay/{}/ray-operator/config",
            Stack::KUBERAY
        ),
    };
    let apply = || kubectl(record).args(["apply", "--server-side"]);
    apply().args(KUBERAY_FILES.map(|file| format!("--filename={kuberay}/{file}"))).run().await?;
    let operator = include_str!("../../../kind/kuberay.yaml")
        .replace("FEATURE_GATES", &installation.stack.gates_flag());
    apply()
        .arg("--filename=-")
        .input(format!("{}---\n{operator}", installation.manifests(&plugin_image)))
        .run()
        .await?;
    admit_everywhere(record).await?;

    let ours =
        ["daemonset/chipless-plugin", "deployment/chipless-webhook", "deployment/kuberay-operator"];
    for (namespace, workload) in ours
        .map(|workload| (NAMESPACE, workload))
        .into_iter()
        .chain([("kube-system", "deployment/coredns")])
    {
        let in_namespace = || kubectl(record).args(["--namespace", namespace]);
        if let Err(error) =
            in_namespace().args(["rollout", "status", "--timeout=5m", workload]).run().await
        {
            let pods = in_namespace().args(["get", "pods"]).run().await.unwrap_or_default();
            let logs = in_namespace()
                .args(["logs", "--tail=10", workload])
                .run()
                .await
                .unwrap_or_default();
            return Err(Error::Environment(format!("{error}\n{pods}\n{logs}")));
        }
    }
    Ok(())
}

async fn create(record: &Record, fleet: &Fleet, offline: bool) -> Result<(), Error> {
    let mut create = record.engine.kind().patiently().args([
        "create",
        "cluster",
        "--config=-",
        "--name",
        &record.name,
    ]);
    create = create.arg("--kubeconfig").arg(record.kubeconfig());
    if offline {
        create = create.args(["--image", OFFLINE_NODE_IMAGE]);
    }
    // Under podman's default limit on threads, a Ray head aborts as it starts.
    if record.engine == Engine::Podman && env::var_os("CONTAINERS_CONF_OVERRIDE").is_none() {
        let file = record.folder.join("containers.conf");
        fs::write(&file, "[containers]\npids_limit = 0\n").trying_to("configure podman")?;
        create = create.env("CONTAINERS_CONF_OVERRIDE", file);
    }
    create.input(config(fleet, offline)).run().await?;
    // The control plane doubles as the system host.
    let untaint = [
        "patch",
        "node",
        &control_plane(record),
        "--type=merge",
        r#"--patch={"spec":{"taints":null}}"#,
    ];
    kubectl(record).args(untaint).run().await.map(drop)
}

fn config(fleet: &Fleet, offline: bool) -> String {
    let base =
        if offline { include_str!("../../../kind/offline/cluster.yaml") } else { STOCK_CONFIG };
    let nodes = fleet.hosts().map(|host| match json!({keys::HOST: host.name}) {
        labels if host.pool.is_system() => json!({"role": "control-plane", "labels": labels, "kubeadmConfigPatches": [BRISK_KUBELETS]}),
        labels => json!({"role": "worker", "labels": labels}),
    });
    format!("{base}nodes: {}\n", json!(nodes.collect::<Vec<_>>()))
}

/// An image that the engine lacks is left for the nodes to pull.
async fn load_if_local(record: &Record, image: &str) -> Result<(), Error> {
    if record.engine.has_image(image).await {
        let archive = record.folder.join("image.tar");
        record
            .engine
            .tool()
            .args(["save", "--output"])
            .arg(&archive)
            .args(["--", image])
            .run()
            .await?;
        record
            .engine
            .kind()
            .patiently()
            .args(["load", "image-archive", "--name", &record.name])
            .arg(&archive)
            .run()
            .await?;
        fs::remove_file(archive).trying_to("remove an image archive")?;
    }
    Ok(())
}

/// On a cluster of chipless's own, a namespace needs no label to opt in.
async fn admit_everywhere(record: &Record) -> Result<(), Error> {
    let system = [NAMESPACE, "kube-system", "local-path-storage"];
    let selector = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": system}]});
    let patch =
        json!([{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": selector}]);
    let command = [
        "patch",
        "mutatingwebhookconfiguration/chipless",
        "--type=json",
        &format!("--patch={patch}"),
    ];
    kubectl(record).args(command).run().await.map(drop)
}

/// The node's own kubectl, so that the user needs none.
fn kubectl(record: &Record) -> Tool {
    let exec = record.engine.tool().args(["exec", "--interactive", &control_plane(record)]);
    exec.args(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"])
}

fn control_plane(record: &Record) -> String {
    format!("{}-control-plane", record.name)
}
