//! These tests break chipless itself, with signals, full disks and child processes that die.
//! It must give the right verdict or none, and leave nothing behind.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use common::{Sandbox, cluster, eventually, process_count, run};
use rustix::process::{Pid, Signal, kill_process};

const UP: &str = "steps:
  - apply: cluster.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {replicas: 1, aliveActors: 2}
";
/// This ending breaks `busy-hosts-kept` after some seconds.
const FAILING: &str = "  - wait: 2h\n  - killActors: trainer-1\n  - wait: 2m\n";

fn sandbox(ending: &str) -> Sandbox {
    let sandbox = Sandbox::new(&cluster("v4-16"), &format!("{UP}{ending}"));
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox
}

/// This scenario would pass, but only after hours.
fn endless() -> Sandbox {
    sandbox(&"  - hold: {replicas: 1, for: 1h}\n".repeat(2000))
}

/// Returns a command that runs `script` under `wrapper`. In the script, `$0` is chipless.
fn shell(sandbox: &Sandbox, wrapper: &[&str], script: &str) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).args(["sh", "-c", script, env!("CARGO_BIN_EXE_chipless")]);
    command.current_dir(sandbox.path("")).env("TMPDIR", sandbox.path("tmp"));
    command
}

fn on_hollow(sandbox: &Sandbox) -> Command {
    shell(sandbox, &[], r#"exec "$0" run scenario.yaml -b hollow -v"#)
}

/// Starts the command, and returns once its log shows that the step after `UP` has begun.
fn start(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().contains("step 4")));
    thread::spawn(|| progress.count());
    child
}

fn finish(child: Child) -> (Option<i32>, String) {
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

/// Returns a process and its descendants, with parents before their children.
fn family(id: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
    let descendants = children.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    [id].into_iter().chain(descendants).collect()
}

/// Plays an endless scenario, and sends a signal to one of its programs. There must be no verdict.
#[track_caller]
fn assert_no_verdict_after(sandbox: &Sandbox, signal: Signal, program: &str, message: &str) {
    let chipless = start(on_hollow(sandbox));
    let runs_program = |id: &u32| {
        let command = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
        command.split('\0').next().unwrap().ends_with(program)
    };
    let id = family(chipless.id()).into_iter().find(runs_program).unwrap();
    kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();
    let (status, output) = finish(chipless);
    assert!(status == Some(3) && output.contains(message), "{output}");
    assert_nothing_is_left(sandbox);
}

#[track_caller]
fn assert_defect_was_found(sandbox: &Sandbox, status: Option<i32>, output: &str) {
    assert_eq!(status, Some(1), "{output}");
    let failure = &sandbox.outcomes("report.json")[0]["failure"];
    assert_eq!(failure["invariant"], "busy-hosts-kept", "{output}");
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    eventually(Duration::from_secs(30), "the children to end", || process_count(sandbox) == 0);
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_report_that_does_not_fit_on_the_disk_is_not_written_in_part() {
    let sandbox = sandbox("");
    for (flag, file) in [
        ("--json tmp/old", "tmp/old"),
        ("--html tmp/old", "tmp/old"),
        ("--junit tmp/old", "tmp/old"),
        ("--record tmp", "tmp/scenario.jsonl"),
    ] {
        sandbox.chipless(&format!("run scenario.yaml --seed 1 {flag}")).exits(0);
        let before = sandbox.read(file);
        let script = format!(r#"trap '' XFSZ; ulimit -f 0; exec "$0" run scenario.yaml {flag}"#);
        assert!(run(&mut shell(&sandbox, &[], &script)).exits(3).contains(file));
        assert_eq!(sandbox.read(file), before);
        fs::remove_file(sandbox.path(file)).unwrap();
        assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_verdict_that_cannot_be_printed_is_no_pass() {
    let sandbox = sandbox("");
    run(sandbox.command("run scenario.yaml").stdout(File::create("/dev/full").unwrap())).exits(3);
}

#[test]
#[ignore = "needs `chipless setup`"]
fn two_runs_do_not_collide_and_down_clears_only_what_sigkill_left() {
    let sandbox = endless();
    let [mut killed, interrupted] = [(); 2].map(|()| start(on_hollow(&sandbox)));
    let both = process_count(&sandbox);
    assert!(both >= 12);

    killed.kill().unwrap();
    killed.wait().unwrap();
    eventually(Duration::from_secs(30), "its children to end", || {
        process_count(&sandbox) == both / 2
    });
    run(sandbox.command("down").env("TMPDIR", sandbox.path("tmp"))).exits(0);
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 1);

    kill_process(Pid::from_child(&interrupted), Signal::INT).unwrap();
    assert_eq!(finish(interrupted).0, Some(130));
    assert_nothing_is_left(&sandbox);
}

/// This sends SIGTERM, which chipless treats like Ctrl-C. A background job may ignore SIGINT.
#[test]
#[ignore = "needs `chipless setup`"]
fn a_signal_at_any_point_leaves_nothing() {
    let sandbox = endless();
    // The first files are made within a few milliseconds of each other.
    for milliseconds in (0..100).step_by(2).chain([300, 1500, 4000, 7000, 11_000]) {
        let mut chipless =
            on_hollow(&sandbox).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_millis(milliseconds));
        kill_process(Pid::from_child(&chipless), Signal::TERM).unwrap();
        let status = chipless.wait().unwrap();
        assert!(status.code() == Some(130) || status.signal() == Some(15), "{status}");
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_controller_manager_that_is_stopped_ends_the_run_with_no_verdict() {
    let name = "kube-controller-manager";
    assert_no_verdict_after(&endless(), Signal::STOP, name, &format!("{name} is stopped"));
}

#[test]
#[ignore = "needs `chipless setup --add-on jobset`, and go"]
fn each_process_that_is_stopped_or_killed_ends_the_run_with_no_verdict() {
    let sandbox = endless();
    common::build_go(&sandbox, "fixtures", "crasher.go", "own");
    let stack = "stack: {addOns: [jobset], controllers: [{name: own, program: ./own}]}\n";
    sandbox.write("scenario.yaml", sandbox.read("scenario.yaml") + stack);
    for (program, name) in [
        ("/etcd", "etcd"),
        ("kube-apiserver", "kube-apiserver"),
        ("kube-scheduler", "kube-scheduler"),
        ("kube-controller-manager", "kube-controller-manager"),
        ("kuberay-v1.8.0-go/controller", "the operator"),
        ("jobset-v0.11.1-go/controller", "the controller JobSet"),
        ("/own", "the controller own"),
        ("bin/python", "the autoscaler of demo"),
    ] {
        assert_no_verdict_after(&sandbox, Signal::STOP, program, &format!("{name} is stopped"));
        assert_no_verdict_after(&sandbox, Signal::KILL, program, &format!("{name} has exited"));
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_disk_that_fills_up_under_a_run_gives_the_right_verdict_or_none() {
    let sandbox = sandbox(FAILING);
    let script = r#"mount -t tmpfs -o size=200m tmp tmp || exit
        "$0" run scenario.yaml -b hollow -v --json report.json &
        read -r _; cat /dev/zero >tmp/filler; wait $!"#;
    // The script goes on once its input is closed.
    let wrapper = ["unshare", "--map-root-user", "--mount"];
    let (status, output) = finish(start(shell(&sandbox, &wrapper, script)));
    if status != Some(3) {
        assert_defect_was_found(&sandbox, status, &output);
    }
}
