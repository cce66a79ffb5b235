//! On hollow, the real controllers and the user's own follow the scenario's clock.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{fs, ops::Range, os::unix::fs::symlink, process::Command};

use common::{
    HEADER, JOB, Sandbox, assert_failed_saying, assert_passed, cluster, edit, installed_tools,
    reaper, run,
};
use serde_json::Value;

const POD: &str =
    "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}";

#[track_caller]
fn assert_failed_between(outcome: &Value, seconds: Range<f64>) {
    let at = outcome["failure"]["at"].as_f64();
    assert!(at.is_some_and(|at| seconds.contains(&at)), "{outcome:#}");
}

fn with_controller(entry: &str, steps: &str) -> String {
    format!("stack: {{controllers: [{entry}]}}\nsteps: [{steps}]")
}

#[test]
#[ignore = "needs `chipless setup`"]
fn the_timers_of_kubernetes_fire_as_late_as_the_docs_say_at_most() {
    let sandbox = Sandbox::empty();
    let timed = "activeDeadlineSeconds: 600\n  ttlSecondsAfterFinished: 1200";
    sandbox.write("job.yaml", edit(JOB, "backoffLimit: 0", timed));
    sandbox.write(
        "cron.yaml",
        "apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 30 0 * * *
  startingDeadlineSeconds: 10
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}",
    );
    let [deadline, time_to_live, cron] = sandbox.play_on_hollow([
        "steps: [apply: job.yaml, hold: {kind: Job, each: '!has(self.status.conditions)', for: 2h}]",
        "steps: [apply: job.yaml, expect: {kind: Job, condition: Failed, within: 1h}, hold: {kind: Job, count: 1, for: 2h}]",
        "steps: [apply: cron.yaml, hold: {kind: Job, count: 0, for: 2h}]",
    ]);
    assert_failed_between(&deadline, 599.0..631.0);
    assert_failed_between(&time_to_live, 1799.0..1895.0);
    assert_failed_between(&cron, 1799.0..1801.0);
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_timeout_of_the_autoscaler_fires_before_a_step_that_ends_just_after_it() {
    // Ray gives a pod an hour to start.
    let [before, after] = ["59m50s", "60m20s"].map(|duration| {
        format!(
            "steps:
  - apply: cluster.yaml
  - settle: {{}}
  - fault: {{kind: slow-start, by: 61m}}
  - createActors: {{name: server, resources: {{CPU: 1}}}}
  - expect: {{pods: 1}}
  - hold: {{replicas: 1, for: {duration}}}
  - delete: {{kind: RayCluster, name: demo}}"
        )
    });
    let [before, after] = Sandbox::new(&cluster("cpu"), "").play_on_hollow([&before, &after]);
    assert_passed(&before);
    assert_failed_saying(&after, "replicas: 0");
}

#[test]
#[ignore = "needs `chipless setup`, and go"]
fn the_example_operator_is_tested_and_a_hold_catches_its_deletion_every_time() {
    let sandbox = reaper();
    let example = sandbox.read("time-out.yaml").replace(HEADER, "");
    let page = fs::read_to_string("docs/reference/controllers.md").unwrap();
    assert!(page.contains(&example));

    let longer = edit(&example, "for: 9m55s", "for: 20m");
    let too_long = "{apiVersion: example.com/v1, kind: Reservation, metadata: {name: a}, spec: {pod: a, minutes: 9000}}";
    let refused = edit(&example, "notebook.yaml", too_long);
    let [example, refused, holds @ ..] =
        sandbox.play_on_hollow([&example, &refused, &longer, &longer, &longer]);
    assert_passed(&example);
    assert!(refused["reason"].to_string().contains("for a day at most"), "{refused:#}");
    for hold in &holds {
        assert_failed_between(hold, 599.0..633.0);
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_controller_finds_its_certificate_in_any_folder_and_none_is_written_on_the_machine() {
    let sandbox = Sandbox::empty();
    sandbox.write("controller.sh", r#"test -s "$1/tls.key" && exec sleep 1d"#);
    let folders = ["/chipless-certs".into(), sandbox.path("").with_extension("certs")];
    let [at_the_top, beside_the_scenario] = folders.each_ref().map(|folder| {
        let entry = format!(
            "{{name: own, program: sh, args: [controller.sh, {folder:?}], certDir: {folder:?}}}"
        );
        with_controller(&entry, "hold: {nodes: 0, for: 1s}")
    });
    sandbox.play_on_hollow([&at_the_top, &beside_the_scenario]).iter().for_each(assert_passed);
    assert!(!folders.iter().any(|folder| folder.exists()));
}

#[test]
#[ignore = "needs `chipless setup`, and go"]
fn a_controller_that_crashes_fails_the_scenario_and_one_that_cannot_start_gives_no_verdict() {
    let sandbox = Sandbox::empty();
    common::build_go(&sandbox, "fixtures", "crasher.go", "crasher");
    let poison = "apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: poison}}, hold: {nodes: 0, for: 1m}";
    let [crashed, missing, broken] = sandbox.play_on_hollow([
        &with_controller("{name: crasher, program: ./crasher}", poison),
        &with_controller("{name: unbuilt, program: ./unbuilt}", poison),
        &with_controller(
            "{name: broken, program: sh, args: [-c, 'echo no such flag; exit 2']}",
            poison,
        ),
    ]);
    assert_failed_saying(&crashed, "panic: cannot digest the poison");
    assert_failed_saying(&crashed, "main.main()");
    for (outcome, words) in [(missing, "build it first"), (broken, "no such flag")] {
        assert_eq!(outcome["verdict"], "error", "{outcome:#}");
        assert!(outcome["reason"].to_string().contains(words), "{outcome:#}");
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn an_autoscaler_that_raises_on_a_valid_cluster_fails_the_scenario_with_its_traceback() {
    let without_cpu = edit(&cluster("cpu"), r#"cpu: "1", memory: 2Gi"#, "memory: 2Gi");
    let sandbox = Sandbox::new(&without_cpu, "steps: [apply: cluster.yaml, wait: 2m]");
    for how in ["--backend hollow --record", "--replay"] {
        let output = sandbox.chipless(&format!("run scenario.yaml {how} recordings")).exits(1);
        assert!(output.contains("Traceback (most recent call last)"), "{output}");
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_controller_that_cannot_follow_the_clock_puts_everything_on_real_time() {
    let sandbox = Sandbox::empty();
    sandbox.write("job.yaml", edit(JOB, "backoffLimit: 0", "activeDeadlineSeconds: 5"));
    let steps = "apply: job.yaml, hold: {kind: Job, each: '!has(self.status.conditions)', for: 1m}";
    let [outcome] = sandbox
        .play_on_hollow([&with_controller("{name: idler, program: sleep, args: [1d]}", steps)]);
    assert!(outcome["notes"].to_string().contains("sleep is not a Go program"), "{outcome:#}");
    assert!(outcome["real"].to_string().contains("the clock"), "{outcome:#}");
    assert_failed_between(&outcome, 4.0..60.0);
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_scenario_without_ray_needs_neither_kuberay_nor_python() {
    let sandbox =
        Sandbox::new(POD, "steps: [apply: cluster.yaml, expect: {kind: Pod, condition: Ready}]");
    fs::create_dir_all(sandbox.path("cache/chipless/hollow")).unwrap();
    for tool in fs::read_dir(installed_tools()).unwrap().map(|tool| tool.unwrap()) {
        let name = tool.file_name().into_string().unwrap();
        if name.starts_with("kubernetes") || name.starts_with("etcd") {
            symlink(tool.path(), sandbox.path(&format!("cache/chipless/hollow/{name}"))).unwrap();
        }
    }
    for command in ["setup --no-ray", "run scenario.yaml -b hollow"] {
        let output =
            run(sandbox.command(command).env("XDG_CACHE_HOME", sandbox.path("cache"))).exits(0);
        assert!(!output.contains("installing") && !output.contains("Ray"), "{output}");
    }
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_machine_without_user_namespaces_is_told_the_remedy_first() {
    let sandbox = Sandbox::new(&cluster("cpu"), "steps: [apply: cluster.yaml]");
    for command in ["setup", "run scenario.yaml -b hollow"] {
        // The limit is that of the new namespace, and not of the machine.
        let script =
            format!(r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" {command}"#);
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--user",
            "--map-root-user",
            "sh",
            "-c",
            &script,
            env!("CARGO_BIN_EXE_chipless"),
        ]);
        let output = run(unshare.current_dir(sandbox.path(""))).exits(3);
        assert!(
            output.contains("sysctl kernel.apparmor_restrict_unprivileged_userns=0"),
            "{output}"
        );
    }
}

#[test]
fn a_mistake_in_a_controllers_entry_is_shown_in_its_place() {
    for (entry, words) in [
        ("{name: a}", "give a `program`"),
        ("{name: A_b, program: a}", "lower-case"),
        ("{name: kueue, program: a}", "has this name"),
        ("{name: a, program: a}, {name: a, program: b}", "has this name"),
        ("{name: a, program: a, crds: nowhere}", "nowhere does not exist"),
        ("{name: a, program: a, files: {../up: text}}", "no folder"),
        ("{name: a, program: a, certDir: certs}", "absolute"),
        ("{name: a, program: a, certDir: /etc/../../certs}", "no `..`"),
        ("{name: a, programm: a}", "did you mean `program`"),
    ] {
        let sandbox = Sandbox::new(POD, &with_controller(entry, "apply: cluster.yaml"));
        let output = sandbox.chipless("run scenario.yaml").exits(2);
        assert!(output.contains(words) && output.contains("scenario.yaml:3"), "{output}");
    }
}

#[test]
fn a_backend_that_cannot_run_ones_controller_gives_no_pass() {
    let steps = "apply: cluster.yaml, expect: {kind: Pod, condition: Ready}";
    let sandbox = Sandbox::new(POD, &with_controller("{name: own, image: own}", steps));
    for backend in ["sim", "hollow"] {
        let output = sandbox.chipless(&format!("run scenario.yaml -b {backend}")).exits(1);
        assert!(
            output.contains("your controller own") && output.contains("`--backend kind`"),
            "{output}"
        );
    }
}
