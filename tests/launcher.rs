//! Ray's cluster launcher runs on hollow. `docs/development/testing.md` says how to run these tests.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use common::{Sandbox, assert_failed_saying, assert_passed, cluster, edit, run};
use rustix::{fs::inotify, io::Errno};
use serde_json::{Value, json};

const UP: &str = "steps:
  - apply: cluster.yaml
  - createActors: {name: trainer, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, aliveActors: 1}
";
const SECRETS: [&str; 4] = ["key.pem", "credentials.json", ".ssh/config", "mount/data"];

fn v3_8() -> String {
    cluster("launcher-v3-8")
}

#[test]
fn sim_and_kind_skip_a_launcher_file() {
    for backend in ["sim", "kind"] {
        let ran = Sandbox::new(&v3_8(), UP).chipless(&format!("run scenario.yaml -b {backend}"));
        assert!(ran.stdout.starts_with("SKIP") && ran.stdout.contains("cluster launcher"));
    }
}

#[test]
fn what_hollow_cannot_follow_is_skipped() {
    let workers = |command: &str| format!("{}worker_start_ray_commands: [{command}]", v3_8());
    let stopped = edit(&v3_8(), "type: gcp", "type: gcp, cache_stopped_nodes: true");
    for (file, step, words) in [
        (workers("./start.sh"), "wait: 1s", "exactly one `ray start`"),
        (workers("ray start --num-cpus=$(nproc)"), "wait: 1s", "not written out"),
        (workers("ray start --num-tpus=4"), "wait: 1s", "`ray start --num-tpus`"),
        (workers("ray start --address=$RAY_HEAD_IP:6380"), "wait: 1s", "another port"),
        (stopped, "wait: 1s", "cache_stopped_nodes"),
        (v3_8(), "expect: {kind: Pod, count: 1}", "without Kubernetes"),
        (v3_8(), "fault: {kind: operator-paused}", "without Kubernetes"),
    ] {
        let ran =
            Sandbox::new(&file, &format!("{UP}  - {step}")).chipless("run scenario.yaml -b hollow");
        assert!(
            ran.stdout.starts_with("SKIP") && ran.stdout.contains(words),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn vms_idle_away_and_a_preempted_slice_leaks() {
    let files = ["tpu-vms/v2-8-up-and-down", "defects/preempted-slice-is-leaked"];
    let files = files.map(|name| fs::canonicalize(format!("scenarios/{name}.yaml")).unwrap());
    common::play_all(&files, "--no-skip -b hollow");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn each_bundled_scenario_gives_its_verdict() {
    let mut files = common::bundled();
    files.retain(|file| common::load_scenario(file).uses_the_launcher());
    assert!(!common::play_all(&files, "--no-skip -b hollow").is_empty());
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_cluster_can_be_changed_deleted_and_brought_up_again() {
    let sandbox = Sandbox::new(&v3_8(), "");
    let steps = "steps:
  - apply: cluster.yaml
  - scale: {group: tpu, minReplicas: 1}
  - expect: {group: tpu, readyPods: 1}
  - delete: {kind: RayCluster, name: demo}
  - apply: cluster.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {replicas: 2, aliveActors: 2}";
    let slow =
        "fleet: {pools: [{name: tpu, tpu: v3, topology: 2x2, slices: 0, provisioningDelay: 12m}]}
stack: {autoscaler: v1}";
    let [again, given_up] =
        sandbox.play_on_hollow([steps, &format!("{slow}\n{}", edit(UP, "1}", "1, within: 1h}"))]);
    assert_passed(&again);
    assert_failed_saying(&given_up, "bounded-churn");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_run_repeats_and_replays_and_speaks_of_vms() {
    let sandbox = Sandbox::new(&v3_8(), UP);
    let [first, second] = ["first", "second"].map(|folder| {
        sandbox.chipless(&format!("run scenario.yaml -b hollow -v --record {folder}")).exits(0)
    });
    assert_eq!(first, second);
    assert!(first.contains("Ray creates VM tpu-0") && !first.contains(" pod "), "{first}");
    let replayed = sandbox.chipless("run scenario.yaml -v --replay first").exits(0);
    assert!(replayed.contains("actor trainer-0 runs on VM tpu-0"), "{replayed}");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn each_failure_that_fuzzing_finds_is_a_finding() {
    let sandbox = Sandbox::new(&cluster("launcher-v6e-16"), "");
    assert!(sandbox.chipless("fuzz cluster.yaml").exits(2).contains("--backend hollow"));
    let output = sandbox.chipless("fuzz cluster.yaml --backend hollow --cases 3 --seed 1").exits(1);
    assert!(output.contains("FAIL"), "{output}");
}

/// Returns a sandbox whose launcher file and environment point to secrets in the folder `canary`.
fn with_secrets() -> Sandbox {
    let sandbox = Sandbox::new("", UP);
    let home = sandbox.path("canary");
    for secret in SECRETS {
        fs::create_dir_all(home.join(secret).parent().unwrap()).unwrap();
        fs::write(home.join(secret), "canary").unwrap();
    }
    let [key, credentials, _, data] = SECRETS.map(|secret| home.join(secret));
    let touch = format!("touch {}", sandbox.path("canary-ran").display());
    let start = |flags| json!([touch, format!("{touch}; ray start {flags}")]);
    let mut file = chipless_core::input::parse("test".as_ref(), v3_8()).unwrap()[0].value();
    file["provider"]["gcp_credentials"] =
        json!({"type": "service_account", "credentials": credentials});
    file["auth"] =
        json!({"ssh_user": "ubuntu", "ssh_private_key": key, "ssh_proxy_command": touch});
    file["file_mounts"] = json!({"/data": home.join("mount"), "/one": data});
    file["cluster_synced_files"] = json!([data]);
    for field in ["initialization", "setup", "head_setup", "worker_setup"] {
        file[format!("{field}_commands")] = json!([touch]);
    }
    file["head_start_ray_commands"] =
        start("--head --autoscaling-config=~/ray_bootstrap_config.yaml");
    file["worker_start_ray_commands"] = start("--address=$RAY_HEAD_IP:6379");
    sandbox.write("cluster.yaml", file.to_string());
    sandbox
}

/// Makes a Python with the installed Ray, which runs `code` with the probe whenever it starts.
fn probed_python(sandbox: &Sandbox, code: &str) -> PathBuf {
    let installed = common::installed_tools().join("ray-2.61.0/bin/python");
    let flags = ["-m", "venv", "--clear", "--without-pip", "--system-site-packages"];
    run(Command::new(installed).args(flags).arg(sandbox.path("python"))).exits(0);
    let python = sandbox.path("python/bin/python");
    let ask = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
    let packages = PathBuf::from(run(Command::new(&python).args(ask)).exits(0));
    fs::copy("fixtures/sandbox_probe.py", packages.join("probe.py")).unwrap();
    fs::write(packages.join("probe.pth"), format!("import probe, sys; {code}")).unwrap();
    python
}

fn run_as_the_user(sandbox: &Sandbox, command: &mut Command) -> common::Ran {
    let credentials = sandbox.path("canary/credentials.json");
    run(command
        .env("HOME", sandbox.path("canary"))
        .env("GOOGLE_APPLICATION_CREDENTIALS", credentials))
}

#[test]
#[ignore = "needs `chipless setup`"]
fn no_command_is_executed_and_no_secret_or_mount_is_opened() {
    let sandbox = with_secrets();
    let python = probed_python(&sandbox, "sys.addaudithook(probe.forbid_canaries)");
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    for folder in ["canary", "canary/.ssh", "canary/mount"] {
        inotify::add_watch(&watcher, sandbox.path(folder), inotify::WatchFlags::OPEN).unwrap();
    }
    let was_opened = || rustix::io::read(&watcher, &mut [0; 1024]) != Err(Errno::AGAIN);

    let mut play = sandbox.command("run scenario.yaml -b hollow --python");
    run_as_the_user(&sandbox, play.arg(&python)).exits(0);
    assert!(!was_opened() && !sandbox.path("canary-ran").exists());

    // Both detectors go off when there is something to detect.
    sandbox.read("canary/mount/data");
    assert!(was_opened());
    let echo = run(Command::new(python).args(["-c", "import os; os.system('echo canary')"]));
    assert!(echo.exits(1).contains("os.system"));
}

#[test]
#[ignore = "needs `chipless setup`"]
fn ray_has_no_route_out_and_sees_neither_the_users_home_nor_their_environment() {
    let sandbox = with_secrets();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (secret, port) = (sandbox.path("canary/key.pem"), server.local_addr().unwrap().port());
    let findings_in = |output: String| -> Value {
        let start = output.find("{\"home\"").unwrap_or_else(|| panic!("{output}"));
        serde_json::from_str(output[start..].lines().next().unwrap()).unwrap()
    };
    for program in ["command", "autoscaler"] {
        let survey = format!("'{program}' in sys.orig_argv and probe.survey({secret:?}, {port})");
        let python = probed_python(&sandbox, &survey);
        let mut play = sandbox.command("run scenario.yaml -b hollow --python");
        let inside = findings_in(run_as_the_user(&sandbox, play.arg(&python)).exits(3));
        let nothing =
            json!({"home": false, "environment": false, "server": false, "interfaces": []});
        assert_eq!(inside, nothing, "{program}");

        let outside = run_as_the_user(&sandbox, Command::new(python).args(["-c", "", program]));
        let outside = findings_in(outside.exits(1));
        assert!(["home", "environment", "server"].iter().all(|key| outside[key] == true));
    }
}
