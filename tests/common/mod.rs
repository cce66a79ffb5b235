//! Helpers that the integration tests and the benchmarks share.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use chipless::{Policy, Scenario};
use chipless_core::{
    observation::{Author, GroupId},
    ray::WorkerGroup,
};
use chipless_engine::{
    player, scenario,
    timeline::{Event, TimelineEntry},
};
use chipless_sim::backend::Sim;
use rustix::process::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const HEADER: &str = "apiVersion: chipless.test/v1\nkind: Scenario\n";

pub const INVARIANTS: [&str; 14] = [
    "devices-exclusive",
    "one-replica-one-slice",
    "busy-nodes-kept",
    "busy-hosts-kept",
    "no-early-scale-down",
    "needed-hosts-kept",
    "no-overprovision",
    "bounded-churn",
    "pods-match-replicas",
    "whole-replicas",
    "demand-served",
    "idle-released",
    "status-matches",
    "nothing-leaked",
];

/// This is a configuration file for Ray's cluster launcher.
pub const LAUNCHER: &str = "cluster_name: tpus
provider: {type: gcp, region: us-central2, availability_zone: us-central2-b}
max_workers: 4
head_node_type: head
available_node_types:
  head: {resources: {CPU: 4}, node_config: {machineType: n2-standard-4}}
  slice:
    min_workers: 1
    max_workers: 2
    resources: {TPU: 4}
    node_config: {acceleratorType: v4-16, runtimeVersion: tpu-ubuntu2204-base}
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

/// Returns [`JOB`] with one more field in its pod's spec.
pub fn job_with(field: &str) -> String {
    edit(JOB, "      restartPolicy", &format!("      {field}\n      restartPolicy"))
}

/// Returns the RayCluster `cluster` wrapped in a RayJob or a RayService.
pub fn wrapped(cluster: &str, kind: &str) -> String {
    let field = if kind == "RayJob" { "rayClusterSpec" } else { "rayClusterConfig" };
    let spec = cluster.split_once("\nspec:\n").unwrap().1.replace("\n  ", "\n    ");
    format!(
        "apiVersion: ray.io/v1\nkind: {kind}\nmetadata: {{name: demo}}\nspec:\n  {field}:\n  {spec}"
    )
}

/// Returns one of the bundled RayClusters, as text to edit.
pub fn cluster(name: &str) -> String {
    fs::read_to_string(format!("scenarios/clusters/{name}.yaml")).unwrap()
}

/// Returns a RayCluster of up to `max_slices` slices, with Ray's launch limit out of the way.
pub fn cluster_of_slices(accelerator: &str, topology: &str, hosts: u32, max_slices: u32) -> String {
    [
        ("tpu-v6e-slice", accelerator.to_owned()),
        ("topology: 8x8", format!("topology: {topology}")),
        ("numOfHosts: 16", format!("numOfHosts: {hosts}")),
        ("maxReplicas: 1", format!("maxReplicas: {max_slices}")),
        ("value: \"16\"", "value: \"100000\"".into()),
    ]
    .iter()
    .fold(cluster("v6e-64-raised"), |text, (from, to)| edit(&text, from, to))
}

/// Replaces `from` with `to`, and fails the test if `from` is not in the text.
#[track_caller]
pub fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "`{from}` is not in\n{text}");
    text.replace(from, to)
}

/// A temporary folder for a test's files. Commands run in it, and keep their state in it.
pub struct Sandbox(TempDir);

/// The result of a command that has ended.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// Writes `cluster.yaml`, and `scenario.yaml` with its header.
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
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Plays `scenario.yaml` on sim, and returns the outcome as the JSON report has it.
    pub fn simulate(&self, seed: u64) -> Value {
        let scenario =
            Scenario::load(self.path("scenario.yaml")).unwrap_or_else(|error| panic!("{error}"));
        json!(chipless::simulate(&scenario, seed))
    }

    /// Plays `scenario.yaml` on sim, and returns its events.
    pub fn timeline(&self, seed: u64) -> Vec<TimelineEntry> {
        let scenario = load_scenario(&self.path("scenario.yaml"));
        player::play(&scenario, &mut Sim::new(Policy::Ray), seed).timeline
    }

    /// Plays scenarios on one hollow cluster. Each is given without its header.
    pub fn play_on_hollow<const N: usize>(&self, scenarios: [&str; N]) -> [Value; N] {
        let names: [_; N] = std::array::from_fn(|index| format!("case-{index}"));
        for (name, scenario) in names.iter().zip(scenarios) {
            self.write(&format!("{name}.yaml"), format!("{HEADER}{scenario}"));
        }
        let files = names.iter().map(|name| format!("{name}.yaml"));
        run(self.command("run --backend hollow --json report.json").args(files));
        let outcomes = self.outcomes("report.json");
        names.map(|name| outcomes.iter().find(|outcome| outcome["name"] == name).unwrap().clone())
    }

    /// Returns the outcomes in a JSON report that a command has written.
    pub fn outcomes(&self, report: &str) -> Vec<Value> {
        let mut report: Value = serde_json::from_str(&self.read(report)).unwrap();
        serde_json::from_value(report["scenarios"].take()).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        // A benchmark can be pointed at another build, to compare the two.
        let other = std::env::var_os("CHIPLESS_TEST_PROGRAM");
        let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_chipless").into()));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.path("state"));
        command.env_remove("CHIPLESS_LOG").env_remove("CARGO");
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

/// Checks that `chipless run` fails at the step with this number, and not for an invariant.
#[track_caller]
pub fn assert_step_fails(manifest: &str, scenario: &str, number: usize) {
    let sandbox = Sandbox::new(manifest, scenario);
    sandbox.chipless("run scenario.yaml --json report.json").exits(1);
    let failure = &sandbox.outcomes("report.json")[0]["failure"];
    assert!(failure["invariant"].is_null() && failure["step"]["number"] == number, "{failure:#}");
}

/// Loads a scenario as the engine's own type, whose fields a test can read.
pub fn load_scenario(file: &Path) -> scenario::Scenario {
    scenario::Scenario::load(file).unwrap_or_else(|error| panic!("{error}"))
}

/// One change that the autoscaler made to a worker group.
pub struct GroupEdit<'a> {
    pub id: GroupId,
    pub old: &'a WorkerGroup,
    pub new: &'a WorkerGroup,
}

/// Returns the worker groups that an event changes, if the event is an edit by the autoscaler.
pub fn autoscaler_edits(event: &Event) -> Vec<GroupEdit<'_>> {
    let Event::RayClusterEdited { old, new, author: Author::Autoscaler } = event else {
        return Vec::new();
    };
    let mut edits = Vec::new();
    for group in &new.groups {
        if let Some(old_group) = old.group(&group.name)
            && old_group != group
        {
            edits.push(GroupEdit { id: new.id_of(group), old: old_group, new: group });
        }
    }
    edits
}

/// Reads a list such as `steps: apply 3, wait 5` from the output of `chipless fuzz`.
pub fn fuzz_counts(output: &str, label: &str) -> BTreeMap<String, u32> {
    let list = output.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(": "));
    let mut counts = BTreeMap::new();
    for item in list.unwrap().split(", ").filter(|item| *item != "none") {
        let (name, count) = item.rsplit_once(' ').unwrap();
        counts.insert(name.to_owned(), count.parse().unwrap());
    }
    counts
}

#[track_caller]
pub fn assert_passed(outcome: &Value) {
    assert_eq!(outcome["verdict"], "passed", "{outcome:#}");
}

/// Checks that a scenario failed, and that its failure has these words.
#[track_caller]
pub fn assert_failed_saying(outcome: &Value, words: &str) {
    assert!(outcome["failure"].to_string().contains(words), "{outcome:#}");
}

pub fn broken_invariants(outcome: &Value) -> Vec<&'static str> {
    INVARIANTS.into_iter().filter(|name| outcome["invariants"][name] == "broken").collect()
}

/// Returns the absolute paths of the bundled scenarios, in order.
pub fn bundled() -> Vec<PathBuf> {
    let folders = fs::read_dir("scenarios").unwrap().map(|folder| folder.unwrap().path());
    let files = folders
        .filter(|folder| !folder.ends_with("clusters"))
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut files: Vec<_> =
        files.map(|file| fs::canonicalize(file.unwrap().path()).unwrap()).collect();
    files.sort();
    files
}

/// Plays the files in one run, which must exit with status 0, and returns their outcomes.
#[track_caller]
pub fn play_all(files: &[PathBuf], flags: &str) -> Vec<Value> {
    let sandbox = Sandbox::empty();
    run(sandbox.command(&format!("run --json report.json {flags}")).args(files)).exits(0);
    sandbox.outcomes("report.json")
}

/// Returns the parts of an outcome that must be the same on every backend.
pub fn end_state(outcome: &Value) -> Value {
    json!([outcome["name"], outcome["verdict"], outcome["groups"], broken_invariants(outcome)])
}

/// Checks that the scenarios pass on `backend`, and agree with sim wherever sim can play them.
/// With `CHIPLESS_TEST_RECORD` set, the runs replace the recordings in `fixtures`.
pub fn assert_agree_with_sim(backend: &str, files: &[PathBuf]) {
    let record = match std::env::var_os("CHIPLESS_TEST_RECORD") {
        Some(_) => format!("--record '{}/fixtures/{backend}'", env!("CARGO_MANIFEST_DIR")),
        None => String::new(),
    };
    let real = play_all(files, &format!("--no-skip -b {backend} {record}"));
    let modelled = play_all(files, "");
    assert_eq!(real.len(), files.len());
    for (real, mut modelled) in real.iter().zip(modelled) {
        if modelled["verdict"] != "skipped" {
            assert_eq!(end_state(real), end_state(&modelled), "{real:#}");
            // sim only counts claims, so only the real scheduler's choice of devices can be judged.
            if load_scenario(Path::new(real["file"].as_str().unwrap())).fleet.uses_dra() {
                modelled["invariants"]["devices-exclusive"] = "held".into();
            }
            if backend == "hollow" {
                assert_eq!(real["invariants"], modelled["invariants"], "{real:#}");
            }
        }
    }
}

/// Builds a Go program of this repository into the sandbox, with the flags that `setup` uses.
pub fn build_go(sandbox: &Sandbox, folder: &str, package: &str, name: &str) {
    let mut go = Command::new("go");
    go.args(["-C", folder, "build", "-trimpath", "-buildvcs=false", "-o"]).arg(sandbox.path(name));
    run(go.arg(package).env("CGO_ENABLED", "0")).exits(0);
}

/// Returns a sandbox with the files of `examples/reaper`, and its program.
pub fn reaper() -> Sandbox {
    let sandbox = Sandbox::empty();
    for file in ["crd.yaml", "webhook.yaml", "notebook.yaml", "time-out.yaml"] {
        fs::copy(format!("examples/reaper/{file}"), sandbox.path(file)).unwrap();
    }
    build_go(&sandbox, "examples/reaper", ".", "reaper");
    sandbox
}

/// Returns the folder into which `chipless setup` installs.
pub fn installed_tools() -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("chipless/hollow")
}

#[track_caller]
pub fn eventually(limit: Duration, what: &str, is_true: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_true() {
        assert!(began.elapsed() < limit, "waited {limit:?} for {what}");
        sleep(Duration::from_millis(250));
    }
}

/// Returns the processes that hollow started, which all work under the sandbox's `tmp` folder.
pub fn processes(sandbox: &Sandbox) -> Vec<Pid> {
    let ours = |entry: fs::DirEntry| {
        let folder = fs::read_link(entry.path().join("cwd")).ok()?;
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        folder.starts_with(sandbox.path("tmp")).then_some(id)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(ours).collect()
}

pub fn process_count(sandbox: &Sandbox) -> usize {
    processes(sandbox).len()
}
