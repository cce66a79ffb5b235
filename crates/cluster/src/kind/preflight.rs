//! This module checks what can be known before a kind cluster is made. Each error gives the remedy.

use std::fs;

use chipless_core::{
    driver::Error,
    stack::{Controller, Stack},
    units::counted,
};

use super::{KindOptions, OFFLINE_NODE_IMAGE};
use crate::{
    container_engine::ContainerEngine, controllers, executable, kubernetes::crds,
    prerequisites::major_and_minor, registry::ClusterEntry,
};

/// Older releases cannot load images into nodes that run containerd 2, as the pinned ones do.
const OLDEST_KIND: (u32, u32) = (0, 27);
/// `docker save` has `--platform` since this version of Docker's API, which came with Docker 28.
const OLDEST_DOCKER_API: (u32, u32) = (1, 48);

const INOTIFY_LIMIT: &str = "/proc/sys/fs/inotify/max_user_instances";
/// A node's daemons take about this many inotify instances, and the control plane as many again.
const INOTIFY_INSTANCES_PER_NODE: usize = 16;

/// Returns the engine to use.
pub async fn check(
    name: &str,
    nodes: usize,
    stack: &Stack,
    options: &KindOptions,
) -> Result<ContainerEngine, Error> {
    for controller in controllers::beside_kuberay(stack, controllers::RunsIn::Pod)? {
        if controller.image.is_none() {
            check_packable(&controller)?;
        }
    }
    if let Some(folder) = &options.crds {
        crds::read(folder)?;
    }
    let engine = ContainerEngine::find(options.engine).await?;
    check_kind_version(engine).await?;
    check_images_can_be_saved(engine).await?;
    check_inotify_limit(engine, nodes).await?;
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

/// Checks that a controller's program would run in an image that holds nothing else.
fn check_packable(controller: &Controller) -> Result<(), Error> {
    let name = &controller.name;
    if !cfg!(target_os = "linux") {
        return Err(Error::Unsupported(format!(
            "{name} has no image, and only a program that is built on Linux can become one"
        )));
    }
    let program = controllers::program_of(controller)?;
    if !executable::is_statically_linked(&program) {
        return Err(Error::Environment(format!(
            "cannot make an image for {name}, because {} is not linked statically\n\
             Build it with CGO_ENABLED=0, or give the controller an `image`",
            program.display()
        )));
    }
    Ok(())
}

async fn check_kind_version(engine: ContainerEngine) -> Result<(), Error> {
    let version = engine.kind().arg("--version").run().await?;
    if major_and_minor(&version) >= Some(OLDEST_KIND) {
        return Ok(());
    }
    let (major, minor) = OLDEST_KIND;
    Err(Error::Environment(format!(
        "{version} is too old\nInstall kind {major}.{minor} or later, from https://kind.sigs.k8s.io"
    )))
}

async fn check_images_can_be_saved(engine: ContainerEngine) -> Result<(), Error> {
    if !engine.uses_containerd_store().await? {
        return Ok(());
    }
    // The client gives the version that it has agreed with the server.
    let api = engine.command().args(["version", "--format={{.Client.APIVersion}}"]).run().await?;
    if major_and_minor(&api) >= Some(OLDEST_DOCKER_API) {
        return Ok(());
    }
    Err(Error::Environment(
        "this Docker keeps its images in containerd, and is too old to save them for kind\n\
         Install Docker 28 or later, or turn off its containerd image store"
            .into(),
    ))
}

/// Past this limit, a kubelet dies with "too many open files", minutes after the start.
async fn check_inotify_limit(engine: ContainerEngine, nodes: usize) -> Result<(), Error> {
    let read = |file| Some(fs::read_to_string(file).ok()?.trim().to_owned());
    // An engine in a virtual machine has limits of its own, which cannot be read from here.
    if read("/proc/sys/kernel/osrelease") != Some(engine.kernel().await?) {
        return Ok(());
    }
    let needed = (nodes + 1) * INOTIFY_INSTANCES_PER_NODE;
    match read(INOTIFY_LIMIT).and_then(|limit| limit.parse::<usize>().ok()) {
        Some(limit) if limit < needed => Err(Error::Environment(format!(
            "a cluster of {} needs about {needed} inotify instances, and this machine allows \
             {limit}\nRaise the limit: sudo sysctl fs.inotify.max_user_instances=1024",
            counted(nodes, "node")
        ))),
        _ => Ok(()),
    }
}
