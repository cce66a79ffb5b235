//! What the integration tests share.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::{
    fs,
    path::PathBuf,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use chipless::Scenario;
use rustix::process::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const HEADER: &str = "apiVersion: chipless.test/v1\nkind: Scenario\n";

pub const INVARIANTS: [&str; 12] = [
    "devices-exclusive",
    "one-replica-one-slice",
    "busy-nodes-kept",
    "busy-hosts-kept",
    "no-early-scale-down",
    "no-overprovision",
    "bounded-churn",
    "pods-match-replicas",
    "whole-replicas",
    "demand-served",
    "idle-released",
    "status-matches",
];

/// A file of Ray's cluster launcher.
pub const LAUNCHER: &str = "cluster_name: tpus
provider: {type: gcp, region: us-central2}
max_workers: 4
head_node_type: head
available_node_types:
  head: {node_config: {machineType: n2-standard-4}}
  slice: {min_workers: 1, max_workers: 2, node_config: {acceleratorType: v4-16}}
";

pub const JOB: &str = "apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
";

/// [`JOB`], with one more field in its pod's spec.
pub fn job_with(field: &str) -> String {
    edit(JOB, "      restartPolicy", &format!("      {field}\n      restartPolicy"))
}

/// The same cluster, inside a RayJob or a RayService.
pub fn wrapped(cluster: &str, kind: &str) -> String {
    let field = if kind == "RayJob" { "rayClusterSpec" } else { "rayClusterConfig" };
    let spec = cluster.split_once("\nspec:\n").unwrap().1.replace("\n  ", "\n    ");
    format!(
        "apiVersion: ray.io/v1\nkind: {kind}\nmetadata: {{name: demo}}\nspec:\n  {field}:\n  {spec}"
    )
}

/// One of the bundled RayClusters, as text to edit.
pub fn cluster(name: &str) -> String {
    fs::read_to_string(format!("scenarios/clusters/{name}.yaml")).unwrap()
}

/// A cluster of up to so many slices of any size, with Ray's launch limit out of the way.
pub fn slices(accelerator: &str, topology: &str, hosts: u32, most: u32) -> String {
    [
        ("tpu-v6e-slice", accelerator.to_owned()),
        ("topology: 8x8", format!("topology: {topology}")),
        ("numOfHosts: 16", format!("numOfHosts: {hosts}")),
        ("maxReplicas: 1", format!("maxReplicas: {most}")),
        ("value: \"16\"", "value: \"100000\"".into()),
    ]
    .iter()
    .fold(cluster("v6e-64-raised"), |text, (from, to)| edit(&text, from, to))
}

/// Like `str::replace`, but an edit that does nothing is a mistake.
#[track_caller]
pub fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "`{from}` is not in\n{text}");
    text.replace(from, to)
}

/// A folder with `cluster.yaml` and `scenario.yaml`, which is also the home of the commands run in it.
pub struct Sandbox(TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new(cluster: &str, scenario: &str) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write("cluster.yaml", cluster);
        sandbox.write("scenario.yaml", format!("{HEADER}{scenario}"));
        sandbox
    }

    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The outcome on sim, as in the JSON report.
    pub fn simulate(&self, seed: u64) -> Value {
        let scenario =
            Scenario::load(self.path("scenario.yaml")).unwrap_or_else(|error| panic!("{error}"));
        json!(chipless::simulate(&scenario, seed))
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chipless"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.path("state"));
        command.env_remove("CHIPLESS_LOG");
        command
    }

    pub fn chipless(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments))
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Ran {
    /// Checks the exit status, and returns all that was printed.
    #[track_caller]
    pub fn exits(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

/// The invariants that an outcome has as broken.
pub fn broken(outcome: &Value) -> Vec<&'static str> {
    INVARIANTS.into_iter().filter(|name| outcome["invariants"][name] == "broken").collect()
}

/// The bundled scenarios, as absolute paths, in order.
pub fn bundled() -> Vec<PathBuf> {
    let folders = fs::read_dir("scenarios").unwrap().map(|folder| folder.unwrap().path());
    let files =
        folders.filter(|it| !it.ends_with("clusters")).flat_map(|it| fs::read_dir(it).unwrap());
    let mut files: Vec<_> =
        files.map(|file| fs::canonicalize(file.unwrap().path()).unwrap()).collect();
    files.sort();
    files
}

/// The outcomes of a run that must exit with status 0.
#[track_caller]
pub fn play_all(files: &[PathBuf], flags: &str) -> Vec<Value> {
    let sandbox = Sandbox::empty();
    run(sandbox.command(&format!("run --json report.json {flags}")).args(files)).exits(0);
    let mut report: Value = serde_json::from_str(&sandbox.read("report.json")).unwrap();
    serde_json::from_value(report["scenarios"].take()).unwrap()
}

/// What two runs that agree have in common.
pub fn gist(outcome: &Value) -> Value {
    json!([outcome["name"], outcome["verdict"], outcome["groups"], broken(outcome)])
}

/// These all pass on `backend`, and agree with sim wherever sim can play them. With
/// `CHIPLESS_TEST_RECORD` set, the runs replace the recordings in `fixtures`.
pub fn assert_agree_with_sim(backend: &str, files: &[PathBuf]) {
    let record = match std::env::var_os("CHIPLESS_TEST_RECORD") {
        Some(_) => format!("--record '{}/fixtures/{backend}'", env!("CARGO_MANIFEST_DIR")),
        None => String::new(),
    };
    let (real, modelled) =
        (play_all(files, &format!("--no-skip -b {backend} {record}")), play_all(files, ""));
    assert_eq!(real.len(), files.len());
    for (real, modelled) in real.iter().zip(&modelled).filter(|(_, it)| it["verdict"] != "skipped")
    {
        assert_eq!(gist(real), gist(modelled), "{real:#}");
    }
}

#[track_caller]
pub fn eventually(limit: Duration, what: &str, is_true: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_true() {
        assert!(began.elapsed() < limit, "waited {limit:?} for {what}");
        sleep(Duration::from_millis(250));
    }
}

/// Every process that hollow starts works in its temporary folder, here under `tmp`.
pub fn processes(sandbox: &Sandbox) -> Vec<Pid> {
    let ours = |entry: fs::DirEntry| {
        let folder = fs::read_link(entry.path().join("cwd")).ok()?;
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        folder.starts_with(sandbox.path("tmp")).then_some(id)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(ours).collect()
}

pub fn processes_in(sandbox: &Sandbox) -> usize {
    processes(sandbox).len()
}
