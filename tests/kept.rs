//! These tests run `watch`, `pool`, `fault`, `repair` and `down` on hollow clusters from `up`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::Stdio,
    thread,
    time::Duration,
};

use common::{Sandbox, cluster, edit, eventually, process_count, processes, run};
use rustix::process::{Pid, Signal, kill_process};

const FLEET: &str = "apiVersion: chipless.test/v1
kind: Fleet
pools:
  - {name: v4, tpu: v4, topology: 2x2x2, slices: 1, provisioningDelay: 1s, deviceDelay: 1s}
  - {name: a3, machineType: a3-highgpu-8g, nodes: 0, provisioningDelay: 1s, deviceDelay: 20s}
";

/// Writes `suite` as `suite.sh` with `chipless` on its PATH, and makes a `tmp` folder.
fn sandbox(suite: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    let bin = Path::new(env!("CARGO_BIN_EXE_chipless")).parent().unwrap().display();
    sandbox.write("fleet.yaml", FLEET);
    sandbox.write(
        "suite.sh",
        format!("set -eux\nexport KUBECACHEDIR=$PWD/cache PATH='{bin}':$PATH\n{suite}"),
    );
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox
}

/// Runs `suite.sh` on a new cluster, checks that nothing is left, and returns the output.
#[track_caller]
fn up(sandbox: &Sandbox, flags: &str, status: i32) -> String {
    let mut command = sandbox.command(&format!("up fleet.yaml -b hollow {flags} -- sh suite.sh"));
    let output = run(command.env("TMPDIR", sandbox.path("tmp"))).exits(status);
    assert_eq!(process_count(sandbox), 0);
    assert!(sandbox.chipless("status").exits(0).contains("No cluster is up"));
    output
}

#[test]
fn a_missing_tool_leaves_no_cluster_behind() {
    let sandbox = sandbox("");
    let ran = run(sandbox
        .command("up fleet.yaml -b hollow")
        .env("XDG_CACHE_HOME", sandbox.path("empty")));
    assert!(ran.exits(3).contains("run `chipless setup"));
    assert!(sandbox.chipless("status").exits(0).contains("No cluster is up"));
}

#[test]
#[ignore = "needs `chipless setup`, and kubectl"]
fn a_suite_gets_its_status_back_and_hears_of_pods_that_never_scheduled() {
    let sandbox = sandbox(
        "chipless fault operator-paused
        chipless status > paused.txt
        chipless repair
        chipless status > repaired.txt
        kubectl create namespace e2e
        kubectl -n e2e apply -f upstream.yaml
        kubectl -n e2e wait raycluster/demo --for=jsonpath={.status.desiredWorkerReplicas}=2
        kubectl -n e2e wait pods -l ray.io/node-type=worker --for=condition=PodScheduled=false
        kubectl -n e2e wait pods -l ray.io/node-type=head --for=condition=Ready --timeout=2m
        kubectl -n e2e exec service/demo-head-svc -- true || exit 7",
    );
    // As in KubeRay's own test, the pods select a TPU node but request no TPU.
    let upstream = edit(&cluster("v4-16"), ", google.com/tpu: \"4\"", "");
    sandbox.write("upstream.yaml", edit(&upstream, "minReplicas: 0", "minReplicas: 1"));
    let output = up(&sandbox, "", 7);
    for words in [
        "never scheduled: e2e/demo-tpu-worker-",
        "does not tolerate the taint google.com/tpu",
        "use `--backend kind`",
    ] {
        assert!(output.contains(words), "{output}");
    }
    let [paused, repaired] = ["paused.txt", "repaired.txt"].map(|file| sandbox.read(file));
    assert!(paused.ends_with("\ncluster-wide faults: operator-paused\n"), "{paused}");
    assert_eq!(paused.matches("operator-paused").count(), 1, "no node has the fault:\n{paused}");
    assert!(repaired.contains("HOST") && !repaired.contains("operator-paused"), "{repaired}");
}

#[test]
#[ignore = "needs `chipless setup`, and kubectl"]
fn containers_follow_their_scripts_in_any_namespace_and_have_empty_logs() {
    let sandbox = sandbox(
        "kubectl create namespace e2e
        kubectl -n e2e create job ends --image a
        kubectl -n e2e create job fails --image a
        kubectl -n e2e wait job/ends --for=condition=Complete --timeout=1m
        kubectl -n e2e wait job/fails --for=jsonpath={.status.failed}=1 --timeout=1m
        kubectl -n e2e logs job/ends > log.txt",
    );
    let scripts = ["'*', runFor: 1s, exitCode: 3", "ends-*, runFor: 1s", "e2e*"]
        .map(|fields| format!("--script \"{{pods: {fields}}}\""));
    let output = up(&sandbox, &format!("--no-operator {}", scripts.join(" ")), 0);
    assert_eq!(output.matches("did nothing").count(), 1, "{output}");
    assert!(output.contains("no pod named e2e* started"), "{output}");
    assert_eq!(sandbox.read("log.txt"), "");
}

#[test]
fn a_script_that_cannot_work_is_refused_before_a_cluster_is_made() {
    let sandbox = sandbox("");
    for (flags, words) in [
        ("--script '{pods: a}'", "--script needs --backend hollow"),
        ("-b hollow --script '{pods: a, exitCode: 1}'", "`exitCode` needs `runFor`"),
        ("-b hollow --script '{pods: a, runfor: 1s}'", "runFor"),
        ("-b hollow --script ''", "--script"),
    ] {
        let output = sandbox.chipless(&format!("up fleet.yaml {flags}")).exits(2);
        assert!(output.contains(words), "{output}");
    }
}

#[test]
#[ignore = "needs `chipless setup`, and kubectl"]
fn a_watch_sees_an_idle_slice_released_and_a_busy_node_taken() {
    let sandbox = sandbox(
        "kubectl apply -f cluster.yaml
        chipless pool resize a3 --nodes 2
        kubectl wait --for=condition=Ready nodes --all
        chipless status | grep 'a3-1 .*not ready'
        kubectl apply -f job.yaml
        kubectl wait job/train --for=jsonpath={.status.ready}=2 --timeout=2m
        chipless fault device-unhealthy --host a3-0 --for 1s
        chipless pool resize a3 --nodes 0
        kubectl wait raycluster/demo --for='jsonpath={.spec.workerGroupSpecs[0].replicas}=0' --timeout=2m",
    );
    let idle = edit(&cluster("v4-16"), "idleTimeoutSeconds: 30", "idleTimeoutSeconds: 20");
    sandbox.write("cluster.yaml", edit(&idle, " replicas: 0", " replicas: 1"));
    sandbox
        .write("job.yaml", cluster("a3-job").replace("${NAME}", "train").replace("${POOL}", "a3"));
    let output = up(&sandbox, "--watch --may-break no-early-scale-down --json report.json", 1);
    let outcome = &sandbox.outcomes("report.json")[0];
    assert_eq!(outcome["failure"]["invariant"], "busy-nodes-kept", "{output}");
    assert_eq!(outcome["invariants"]["busy-hosts-kept"], "held", "{output}");
}

#[test]
#[ignore = "needs `chipless setup`, and kubectl"]
fn an_operator_of_ones_own_can_be_installed_later() {
    let sandbox = sandbox(
        "if kubectl get rayclusters; then exit 9; fi
        chipless fault operator-paused && exit 9 || test $? = 2
        cd \"${XDG_CACHE_HOME:-$HOME/.cache}\"/chipless/hollow/kuberay-*-go
        kubectl create -f crds
        # A wait for a condition fails while a CRD has none. The first ones come with its names.
        kubectl wait crds --all --for=jsonpath={.status.acceptedNames.singular}
        kubectl wait crds --all --for=condition=Established
        ./controller --enable-leader-election=false --metrics-addr=0 --health-probe-bind-address=0 >/dev/null 2>&1 &
        trap \"kill $!\" EXIT
        kubectl apply -f \"$OLDPWD/cluster.yaml\"
        kubectl wait raycluster/demo --for=jsonpath={.status.readyWorkerReplicas}=2 --timeout=2m",
    );
    sandbox.write("cluster.yaml", edit(&cluster("v4-16"), "minReplicas: 0", "minReplicas: 1"));
    let output = up(&sandbox, "--no-operator --watch --json report.json", 0);
    let outcome = &sandbox.outcomes("report.json")[0];
    assert_eq!(outcome["invariants"]["one-replica-one-slice"], "held", "{output}");
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_cluster_goes_with_the_chipless_that_ran_a_command_on_it() {
    let sandbox = sandbox("touch started; while kill -0 $PPID; do sleep 0.2; done");
    let mut command = sandbox.command("up fleet.yaml -b hollow -- sh suite.sh");
    let mut chipless =
        command.env("TMPDIR", sandbox.path("tmp")).stderr(Stdio::null()).spawn().unwrap();
    eventually(Duration::from_mins(3), "the command to start", || sandbox.path("started").exists());
    assert!(process_count(&sandbox) >= 5);
    chipless.kill().unwrap();
    chipless.wait().unwrap();
    eventually(Duration::from_secs(30), "the cluster to end", || process_count(&sandbox) == 0);
    sandbox.chipless("down --all").exits(0);
    assert!(sandbox.chipless("status").exits(0).contains("No cluster is up"));
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let sandbox = Sandbox::empty();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    sandbox.write(
        "kubeconfig",
        format!("{{clusters: [{{name: a, cluster: {{server: '{server}'}}}}], contexts: [{{name: a, context: {{cluster: a}}}}], current-context: a}}"),
    );
    let sandbox = &sandbox;
    thread::scope(|scope| {
        for verb in ["status", "watch --for 1s"] {
            let ask = move || sandbox.chipless(&format!("{verb} --kubeconfig kubeconfig")).exits(3);
            scope.spawn(move || assert!(ask().contains("could not reach the cluster within 10s")));
        }
    });
}

#[test]
#[ignore = "needs `chipless setup`"]
fn a_cluster_keeps_to_its_limit_and_goes_down_though_its_api_server_hangs() {
    let sandbox = sandbox("");
    run(sandbox.command("up fleet.yaml -b hollow").env("TMPDIR", sandbox.path("tmp"))).exits(0);
    let too_many = sandbox.chipless("pool resize a3 --nodes 4999");
    let idle = sandbox.chipless("watch --for 1s");

    let mut watch = sandbox
        .command("watch --for 5s")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(watch.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap() == "watching"));
    let is_api_server = |id: &Pid| {
        fs::read_to_string(format!("/proc/{id}/comm"))
            .is_ok_and(|name| name.trim() == "kube-apiserver")
    };
    kill_process(processes(&sandbox).into_iter().find(is_api_server).unwrap(), Signal::STOP)
        .unwrap();
    let status = sandbox.chipless("status");
    let watched = watch.wait().unwrap();
    run(sandbox.command("down").env("TMPDIR", sandbox.path("tmp"))).exits(0);

    assert!(too_many.exits(2).contains("hollow runs 5000 hosts at most, and this takes 5001"));
    assert!(idle.exits(1).contains("so this is no pass"));
    assert!(status.exits(3).contains("could not get an answer from the API server within 10s"));
    assert_eq!(watched.code(), Some(3));
    eventually(Duration::from_secs(30), "the cluster to end", || process_count(&sandbox) == 0);
}
