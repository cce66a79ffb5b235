//! These tests cover all that chipless does before kind makes a cluster. They use the real docker
//! client, an engine and a registry of their own, and a `kind` that only takes notes.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

#[path = "../common/mod.rs"]
mod common;
mod registry;

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::{Child, Command, Stdio},
    time::Duration,
};

use common::{Ran, Sandbox, eventually, run};
use registry::{OTHER_ARCHITECTURE, Registry};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const KIND: &str = r#"#!/bin/sh
case $1 in
--version) echo "kind version ${KIND_VERSION:-0.31.0}" ;;
create) echo "$@" >created && cp state/chipless/clusters/*/*.tar . && exit 1 ;;
esac"#;
const FLEET: &str = "{apiVersion: chipless.test/v1, kind: Fleet,
  pools: [{name: v6e, tpu: v6e, topology: 4x8, slices: 1}]}";

/// A user's machine, on which `docker` reaches a server that the test has started.
struct Machine {
    server: Child,
    registry: Registry,
    sandbox: Sandbox,
}

impl Machine {
    fn with_podman_as_docker() -> Self {
        Self::start(|sandbox, registry| {
            let mirror = format!("location = '{registry}'\ninsecure = true\n");
            let mirrors = ["docker.io".into(), registry.to_owned()]
                .map(|name| format!("[[registry]]\nprefix = '{name}'\n{mirror}"));
            sandbox.write("registries.conf", mirrors.concat());
            "CONTAINERS_REGISTRIES_CONF=$PWD/registries.conf exec podman --storage-driver vfs \
             --root $PWD/data --runroot $PWD/run --tmpdir $PWD/run system service -t 0 $DOCKER_HOST"
                .into()
        })
    }

    fn with_dockerd() -> Self {
        Self::start(|sandbox, registry| {
            let config = json!({
                "features": {"containerd-snapshotter": true},
                "registry-mirrors": [format!("http://{registry}")],
                "data-root": sandbox.path("data"),
                "bridge": "none",
                "iptables": false,
                "ip6tables": false,
                "userland-proxy": false,
            });
            sandbox.write("daemon.json", config.to_string());
            // With a /run of its own, it cannot find the machine's containerd.
            "exec unshare --mount sh -c 'mount -t tmpfs tmpfs /run &&
                exec dockerd --config-file daemon.json -H $DOCKER_HOST'"
                .into()
        })
    }

    fn start(server: impl FnOnce(&Sandbox, &str) -> String) -> Self {
        let (sandbox, registry) = (Sandbox::empty(), Registry::start());
        sandbox.write("fleet.yaml", FLEET);
        sandbox.write("kind", KIND);
        fs::set_permissions(sandbox.path("kind"), PermissionsExt::from_mode(0o755)).unwrap();
        let script = server(&sandbox, &registry.address.to_string());
        let server = shell(&sandbox, &script).stderr(Stdio::null()).spawn().unwrap();
        let machine = Self { server, registry, sandbox };
        eventually(Duration::from_mins(1), "the engine", || machine.sh("docker info").status == 0);
        machine
    }

    /// In the script, `$UP` is a command line for `chipless up`, with KubeRay from the registry.
    fn sh(&self, script: &str) -> Ran {
        let up = format!(
            "'{}' up fleet.yaml --engine docker --operator-image {}/operator:1",
            env!("CARGO_BIN_EXE_chipless"),
            self.registry.address
        );
        run(shell(&self.sandbox, script).env("UP", format!("exec {up}")))
    }

    /// Runs `up` until it has asked kind for the cluster.
    #[track_caller]
    fn up_to_kind(&self, prefix: &str) {
        let output = self.sh(&format!("{prefix} sh -c \"$UP\"")).exits(3);
        assert!(output.contains("`kind create cluster"), "{output}");
    }

    /// Runs `up`, which must stop before kind is asked for a cluster. Returns its output.
    #[track_caller]
    fn refusal(&self, script: &str) -> String {
        let output = self.sh(script).exits(3);
        assert!(!self.sandbox.path("created").exists(), "{output}");
        output
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.server), Signal::TERM);
        _ = self.server.wait();
    }
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let folder = sandbox.path("");
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(&folder);
    shell.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap()));
    shell.env("DOCKER_HOST", format!("unix://{}", sandbox.path("socket").display()));
    shell.env("DOCKER_CONFIG", &folder).env("XDG_STATE_HOME", sandbox.path("state"));
    shell.env_remove("CARGO").env_remove("CHIPLESS_OFFLINE");
    shell
}

fn images_are_pulled_once_and_saved_for_one_platform(machine: &Machine) {
    // Docker from snap cannot see the temporary folder, so nothing may depend on one.
    machine.up_to_kind("TMPDIR=/nonexistent");
    let created = machine.sandbox.read("created");
    assert!(created.contains("--image kindest/node:v1.34.3@sha256:"), "{created}");
    let requests: Vec<_> = machine.registry.requests.try_iter().collect();
    for path in ["/v2/operator/manifests/1", "/v2/rayproject/ray/manifests/2.61.0"] {
        assert!(requests.contains(&path.to_owned()), "{requests:#?}");
    }
    let rays = machine.sh("tar -xOf image-2.tar | tr -d '\\0'").exits(0);
    assert!(rays.contains("rayproject/ray:2.61.0") && !rays.contains(OTHER_ARCHITECTURE), "{rays}");

    machine.up_to_kind("");
    assert_eq!(machine.registry.requests.try_recv().ok(), None);
}

#[test]
#[ignore = "needs the docker client, and podman"]
fn the_docker_client_prepares_the_images() {
    images_are_pulled_once_and_saved_for_one_platform(&Machine::with_podman_as_docker());
}

#[test]
#[ignore = "needs root, the docker client, and dockerd 28 or later"]
fn dockerd_with_its_containerd_store_prepares_the_images() {
    let machine = Machine::with_dockerd();
    let output = machine.refusal("DOCKER_API_VERSION=1.47 sh -c \"$UP\"");
    assert!(output.contains("Install Docker 28 or later"), "{output}");
    images_are_pulled_once_and_saved_for_one_platform(&machine);
    let plain = machine.sh("docker save rayproject/ray:2.61.0 | tar -xO | tr -d '\\0'").exits(0);
    assert!(plain.contains(OTHER_ARCHITECTURE), "this engine does not have the defect");

    let ray = "rayproject/ray:2.61.0";
    let foreign = format!("docker rmi {ray} && docker pull --platform {OTHER_ARCHITECTURE} {ray}");
    machine.sh(&foreign).exits(0);
    machine.up_to_kind("");
}

#[test]
#[ignore = "needs the docker client, and podman"]
fn what_cannot_work_is_refused_with_a_remedy_before_a_cluster_is_made() {
    let machine = Machine::with_podman_as_docker();
    let output = machine.refusal("KIND_VERSION=0.26.0 sh -c \"$UP\"");
    assert!(output.contains("Install kind 0.27 or later"), "{output}");

    let output = machine.refusal("sh -c \"$UP --plugin-image missing/plugin:1\"");
    assert!(output.contains("docker pull -- docker.io/missing/plugin:1"), "{output}");

    // Ubuntu's limit is too low for the nine nodes of this fleet.
    machine.sandbox.write("limit", "128\n");
    let lower_limit = "mount --bind limit /proc/sys/fs/inotify/max_user_instances";
    let output = machine.refusal(&format!("unshare -rm sh -c \"{lower_limit} && $UP\""));
    assert!(output.contains("sudo sysctl fs.inotify.max_user_instances="), "{output}");
}

#[test]
#[ignore = "needs the docker client, and podman"]
fn the_plugins_image_runs_whatever_the_libraries_are_called_and_is_never_in_the_engine() {
    let machine = Machine::with_podman_as_docker();
    machine.sh("tar -c fleet.yaml | docker import - localhost/chipless:0123456789abcdef").exits(0);
    // These are the names of the files on Fedora, and before glibc 2.34.
    for (name, file) in
        [("libgcc_s.so.1", "libgcc_s-14-20240801.so.1"), ("libc.so.6", "libc-2.31.so")]
    {
        machine.sh(&format!("cp $(cc -print-file-name={name}) {file}")).exits(0);
        symlink(file, machine.sandbox.path(name)).unwrap();
    }
    machine.up_to_kind("LD_LIBRARY_PATH=$PWD");

    let tags = machine.sh("docker images --format '{{.Tag}}' localhost/chipless").exits(0);
    assert_eq!(tags.trim(), "0123456789abcdef", "another run's image must stay");
    machine.sh("docker load --input image-0.tar").exits(0);
    let read = |file: &str| -> Value {
        serde_json::from_str(&machine.sh(&format!("tar -xOf image-0.tar {file}")).exits(0)).unwrap()
    };
    let manifest = &read("manifest.json")[0];
    let entrypoint = read(&manifest["Config"].to_string())["config"]["Entrypoint"].take();
    let entrypoint = entrypoint.as_array().unwrap().iter().map(|word| format!("{word} "));
    let script = format!(
        "mkdir root && tar -xOf image-0.tar {} | tar -xC root && unshare -r chroot root {} --version",
        manifest["Layers"][0],
        entrypoint.collect::<String>()
    );
    assert!(machine.sh(&script).exits(0).starts_with("chipless-plugin "));
}
