//! Queues, quotas and DaemonSets of the same input bear on a workload.

use crate::{
    H100, ONE_A3,
    common::{Sandbox, cluster, edit},
    deployment, gives, job, object, pod, reviews,
};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

fn queued(workload: &str) -> String {
    edit(workload, "{name: app}", "{name: app, labels: {kueue.x-k8s.io/queue-name: team}}")
}

/// Returns a queue with one flavour, which has H100s.
fn queue(gpus: u32) -> String {
    let flavours =
        format!("[{{name: h100, resources: [{{name: nvidia.com/gpu, nominalQuota: {gpus}}}]}}]");
    let spec = format!(
        "{{namespaceSelector: {{}}, resourceGroups: [{{coveredResources: [nvidia.com/gpu], flavors: {flavours}}}]}}"
    );
    object(KUEUE, "LocalQueue", "team", "{clusterQueue: all}")
        + &object(KUEUE, "ClusterQueue", "all", &spec)
        + &object(KUEUE, "ResourceFlavor", "h100", &format!("{{nodeLabels: {H100}}}"))
}

#[test]
fn a_queue_must_admit_the_workload_and_its_flavour_chooses_the_machine() {
    let asking = |selector, limits| queued(&job(2, &pod(selector, limits)));
    let eight = asking("{}", "nvidia.com/gpu: 8");
    let in_queue = |workload: &str, queue: &str, verdict, words| {
        gives(&format!("{workload}{queue}"), "", verdict, words)
    };
    in_queue(&eight, &queue(16), "PASS", "a3-highgpu-8g");
    in_queue(&eight, "", "PASS", "assumes  its queue team admits it");
    in_queue(&eight, &queue(8), "FAIL", "it needs 16 nvidia.com/gpu, and the quota is 8");
    in_queue(
        &eight,
        &edit(&queue(8), "{namespaceS", "{cohortName: a, namespaceS"),
        "PASS",
        "its cohort lends",
    );
    in_queue(&eight, &edit(&queue(16), "namespaceSelector: {}, ", ""), "FAIL", "admits nothing");
    let with = |fields| edit(&queue(16), "namespaceSelector: {}", fields);
    in_queue(&eight, &with("namespaceSelector: {}, stopPolicy: Hold"), "FAIL", "is stopped");
    let for_ml = with("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ml}}");
    let in_namespace =
        |name| edit(&eight, "{name: app", &format!("{{namespace: {name}, name: app"));
    in_queue(&in_namespace("ml"), &for_ml, "PASS", "");
    in_queue(&in_namespace("web"), &for_ml, "FAIL", "nothing from the namespace web");
    in_queue(&eight, &for_ml, "PASS", "assumes  the ClusterQueue all selects its namespace");
    let unfilled = edit(&queue(16), "nvidia-h100-80gb}", "'${GPU:-nvidia-l4}'}");
    in_queue(&eight, &unfilled, "PASS", "assumes  the ResourceFlavor h100 suits its pods");
    let tainted = "{nodeTaints: [{key: spot, effect: NoSchedule}], nodeLabels";
    in_queue(&eight, &edit(&queue(16), "{nodeLabels", tainted), "FAIL", "its taint spot");
    in_queue(&asking("{}", "nvidia.com/gpu: 16"), &queue(32), "FAIL", "a node has 8");
    in_queue(&asking("{}", "nvidia.com/gpu: 1, cpu: 1"), &queue(16), "FAIL", "does not cover cpu");
    in_queue(
        &asking("{}", "nvidia.com/gpu: 1, rdma/ib: 1"),
        &queue(16),
        "WARN",
        "does not cover rdma/ib",
    );
    in_queue(
        &asking(&edit(H100, "h100-80gb", "l4"), "nvidia.com/gpu: 1"),
        &queue(16),
        "FAIL",
        "the pods want",
    );
    in_queue(
        &queued(&deployment(2, &pod("{}", "nvidia.com/gpu: 8"))),
        &queue(8),
        "WARN",
        "[queue]",
    );
}

#[test]
fn a_name_means_the_nearest_definition_or_none() {
    let workload = queued(&job(2, &pod("{}", "nvidia.com/gpu: 8")));
    let sandbox = Sandbox::empty();
    sandbox.write("small/queue.yaml", queue(8));
    sandbox.write("large/queue.yaml", queue(16));
    for folder in ["small", "large", "other"] {
        sandbox.write(&format!("{folder}/job.yaml"), &workload);
    }
    sandbox.write("other/example.yaml", format!("{workload}{}", queue(1)));
    let verdicts = |paths| {
        let jobs = reviews(&sandbox, paths).into_iter().filter(|it| it["title"] == "Job app");
        jobs.map(|it| it["verdict"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(verdicts("small large other"), "fail pass fail pass");
    assert_eq!(verdicts("small/queue.yaml other/job.yaml"), "fail");
}

#[test]
fn a_resource_quota_of_its_namespace_must_admit_the_pods() {
    let workload = job(2, &pod(H100, "nvidia.com/gpu: 4"));
    let under = |hard| {
        workload.clone() + &object("v1", "ResourceQuota", "team", &format!("{{hard: {{{hard}}}}}"))
    };
    gives(&under("requests.nvidia.com/gpu: 8"), "", "PASS", "");
    gives(&under("requests.nvidia.com/gpu: 7"), "", "FAIL", "need 8 of requests.nvidia.com/gpu");
    gives(&under("pods: 1"), "", "FAIL", "need 2 of pods");
    gives(&under("limits.cpu: 100"), "", "FAIL", "states no limits.cpu");
    gives(&edit(&under("pods: 1"), "name: team", "name: team, namespace: other"), "", "PASS", "");

    let quota = |gpus| {
        object(
            "v1",
            "ResourceQuota",
            "team",
            &format!("{{hard: {{requests.nvidia.com/gpu: {gpus}}}}}"),
        )
    };
    let server = deployment(2, &pod(H100, "nvidia.com/gpu: 4"));
    gives(&(server.clone() + &quota(8)), "", "WARN", "the ResourceQuota team has no room for it");
    gives(&(server + &quota(12)), "", "PASS", "");
    let growing = edit(&cluster("gpu"), "maxReplicas: 1", "maxReplicas: 2");
    gives(&(growing.clone() + &quota(1)), "", "WARN", "at their maximum, its pods need 2");
    gives(&(growing + &quota(2)), "", "PASS", "");
}

#[test]
fn a_limit_range_and_a_runtime_class_act_on_each_pod() {
    let limited = job(1, &pod("{}", "cpu: 4"));
    let requested = edit(&limited, "limits", "requests");
    let range = |bound| {
        object("v1", "LimitRange", "a", &format!("{{limits: [{{type: Container, {bound}}}]}}"))
    };
    for (workload, bound, verdict) in [
        (&limited, "max: {cpu: 4}, min: {cpu: 4}, default: {cpu: 2}", "PASS"),
        (&limited, "max: {cpu: 3}", "FAIL"),
        (&limited, "min: {cpu: 5}", "FAIL"),
        (&requested, "default: {cpu: 2}", "FAIL"),
    ] {
        gives(&format!("{workload}{}", range(bound)), "", verdict, "");
    }

    let workload =
        edit(&job(1, &pod("{}", "nvidia.com/gpu: 1")), "nodeSelector: {}", "runtimeClassName: a");
    let class = "---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: a}, handler: a, \
                 scheduling: {tolerations: [{key: sku, operator: Exists}]}}";
    let tainted = edit(ONE_A3, "}", ", taints: [{key: sku, effect: NoSchedule}]}");
    gives(&workload, &tainted, "FAIL", "the taint sku");
    gives(&(workload.clone() + class), &tainted, "PASS", "");
    let selecting = edit(class, "{tolerations", "{nodeSelector: {a: b}, tolerations");
    let other_value = edit(&workload, "runtimeClassName", "nodeSelector: {a: c}, runtimeClassName");
    gives(&(other_value + &selecting), "", "FAIL", "RuntimeClass selects another value");
}

#[test]
fn a_quota_counts_sidecars_and_defaults() {
    let quota = |hard| object("v1", "ResourceQuota", "team", &format!("{{hard: {{{hard}}}}}"));
    let sidecar = "initContainers: [{name: a, image: a, restartPolicy: Always, resources: {limits: {cpu: 8}}}]";
    let with_sidecar = edit(&job(1, &pod("{}", "cpu: 1")), "nodeSelector: {}", sidecar);
    gives(&(with_sidecar + &quota("limits.cpu: 2")), "", "FAIL", "need 9 of limits.cpu");

    let defaults = "{limits: [{type: Container, default: {cpu: 4}, defaultRequest: {cpu: 3}}]}";
    let range = object("v1", "LimitRange", "a", defaults);
    let unstated = job(1, &pod("{}", "nvidia.com/gpu: 1")) + &range;
    gives(&(unstated.clone() + &quota("requests.cpu: 2")), "", "FAIL", "need 3 of requests.cpu");
    gives(&(unstated.clone() + &quota("limits.cpu: 3")), "", "FAIL", "need 4 of limits.cpu");
    gives(&(unstated + &quota("requests.cpu: 3, limits.cpu: 4")), "", "PASS", "");

    let queued = queued(&job(1, &pod("{}", "nvidia.com/gpu: 1"))) + &queue(8);
    gives(&(queued + &range), "", "FAIL", "does not cover cpu");
    let without_cpus = edit(&cluster("licensed"), "cpu: \"2\", ", "");
    gives(&(without_cpus + &range), "", "FAIL", "no CPU figure");

    let own_sidecar = "version: v2\n    resources: {requests: {cpu: 1}, limits: {cpu: 3}}";
    let large_sidecar = edit(&cluster("licensed"), "version: v2", own_sidecar);
    gives(&(large_sidecar + &quota("limits.cpu: 6")), "", "FAIL", "need 7 of limits.cpu");
    // The head has 4 CPUs, and its autoscaler half of one.
    gives(
        &(cluster("licensed") + &quota("requests.cpu: 4")),
        "",
        "FAIL",
        "need 4500m of requests.cpu",
    );
}

#[test]
fn daemon_sets_take_their_room_first() {
    let agents = |tolerations: &str| {
        let pod =
            edit(&pod("{}", "cpu: 10"), "{nodeS", &format!("{{tolerations: {tolerations}, nodeS"));
        edit(&edit(&deployment(1, &pod), "replicas: 1, ", ""), "Deployment", "DaemonSet")
    };
    let workload = job(1, &pod(H100, "nvidia.com/gpu: 8, cpu: 200"));
    for pools in ["", ONE_A3] {
        gives(&(workload.clone() + &agents("[]")), pools, "PASS", "");
        gives(
            &(workload.clone() + &agents("[{operator: Exists}]")),
            pools,
            "FAIL",
            "197410m beside its DaemonSets",
        );
    }
}

#[test]
fn a_daemon_set_for_one_host_takes_no_room_on_the_others() {
    let pools = edit(ONE_A3, "}", ", nodes: 2}");
    for host in ["a3-0", "a3-1"] {
        let agent = pod(&format!("{{kubernetes.io/hostname: {host}}}"), "nvidia.com/gpu: 1");
        let agents =
            edit(&edit(&deployment(1, &agent), "replicas: 1, ", ""), "Deployment", "DaemonSet");
        let workload = |pods| job(pods, &pod(H100, "nvidia.com/gpu: 8")) + &agents;
        gives(&workload(1), &pools, "PASS", "");
        gives(&workload(2), &pools, "FAIL", "");
        let growing = edit(&cluster("h100"), "maxReplicas: 2", "maxReplicas: 4") + &agents;
        gives(&growing, &pools, "WARN", "at its maximum");
    }
}
