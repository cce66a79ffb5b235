//! The pods of each kind are counted, and so are the numbers in their commands.

use crate::{
    H100, ONE_A3,
    common::{cluster, edit, wrapped},
    deployment, gives, job, object, pod,
};

fn gpus(count: u32) -> String {
    pod(H100, &format!("nvidia.com/gpu: {count}"))
}

fn leader_worker_set(replicas: u32, size: u32, pod: &str) -> String {
    let templates = format!("leaderTemplate: {{spec: {pod}}}, workerTemplate: {{spec: {pod}}}");
    let spec =
        format!("{{replicas: {replicas}, leaderWorkerTemplate: {{size: {size}, {templates}}}}}");
    object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "app", &spec)
}

/// Returns a workload of each kind that runs so many pods of two GPUs.
fn workloads(pods: u32) -> Vec<String> {
    let two = edit(&gpus(2), "name: main", "name: pytorch");
    let others = format!("{{replicas: {}, template: {{spec: {two}}}}}", pods - 1);
    let first = format!("{{template: {{spec: {two}}}}}");
    let limits = "{limits: {nvidia.com/gpu: 2}}";
    let runtime = format!(
        "{{template: {{spec: {{replicatedJobs: [{{name: node, template: {{spec: {{template: {{spec: {}}}}}}}}}]}}}}}}",
        gpus(1)
    );
    let trainer = "trainer.kubeflow.org/v1alpha1";
    let kserve =
        |spec: String| object("serving.kserve.io/v1beta1", "InferenceService", "app", &spec);
    vec![
        edit(&deployment(pods, &two), "Deployment", "StatefulSet"),
        leader_worker_set(1, pods, &two),
        leader_worker_set(pods, 1, &two),
        object(
            "kubeflow.org/v1",
            "PyTorchJob",
            "app",
            &format!("{{pytorchReplicaSpecs: {{Master: {first}, Worker: {others}}}}}"),
        ),
        object(
            "kubeflow.org/v2beta1",
            "MPIJob",
            "app",
            &format!("{{mpiReplicaSpecs: {{Launcher: {first}, Worker: {others}}}}}"),
        ),
        object(
            "batch.volcano.sh/v1alpha1",
            "Job",
            "app",
            &format!("{{tasks: [{first}, {others}]}}"),
        ),
        object(
            trainer,
            "TrainJob",
            "app",
            &format!(
                "{{runtimeRef: {{name: torch}}, trainer: {{numNodes: {pods}, resourcesPerNode: {limits}}}}}"
            ),
        ) + &object(trainer, "ClusterTrainingRuntime", "torch", &runtime),
        kserve(format!("{{predictor: {{minReplicas: {pods}, model: {{resources: {limits}}}}}}}")),
        kserve(format!(
            "{{predictor: {{model: {{resources: {limits}}}, workerSpec: {{tensorParallelSize: 2, pipelineParallelSize: {pods}, containers: [{{name: a, resources: {limits}}}]}}}}}}"
        )),
        object(
            "serving.kserve.io/v1alpha2",
            "LLMInferenceService",
            "app",
            &format!("{{parallelism: {{pipeline: {pods}}}, template: {two}, worker: {two}}}"),
        ),
    ]
}

#[test]
fn the_whole_workload_of_each_kind_is_counted() {
    for (fitting, too_many) in workloads(4).iter().zip(workloads(5)) {
        gives(fitting, ONE_A3, "PASS", "room for 4 pods");
        gives(&too_many, ONE_A3, "FAIL", "[no-room]");
        gives(&too_many, "", "PASS", "");
        gives(&fitting.replace("gpu: 2", "gpu: 17"), "", "FAIL", "[no-machine]");
    }
}

#[test]
fn a_rollout_that_has_no_room_is_a_warning() {
    let strategy = |fields| {
        edit(&deployment(2, &gpus(4)), "{replicas", &format!("{{strategy: {fields}, replicas"))
    };
    gives(&deployment(2, &gpus(4)), ONE_A3, "WARN", "starts a new pod before");
    gives(&deployment(1, &gpus(4)), ONE_A3, "PASS", "");
    gives(&deployment(4, &gpus(2)), ONE_A3, "PASS", "");
    gives(&strategy("{type: Recreate}"), ONE_A3, "PASS", "");
    gives(&strategy("{rollingUpdate: {maxUnavailable: 50%}}"), ONE_A3, "PASS", "");
    gives(&deployment(2, &gpus(4)), &edit(ONE_A3, "}", ", autoscale: {max: 2}}"), "PASS", "");

    let groups = leader_worker_set(1, 2, &gpus(4));
    let surging = "{rolloutStrategy: {rollingUpdateConfiguration: {maxUnavailable: 0, maxSurge: 1}}, replicas";
    gives(&groups, ONE_A3, "PASS", "");
    gives(&edit(&groups, "{replicas", surging), ONE_A3, "WARN", "starts a new group before");

    let service = wrapped(&edit(&cluster("gpu"), "minReplicas: 0", "minReplicas: 1"), "RayService");
    gives(&service, "{name: a, machineType: g2-standard-8}", "WARN", "starts a new cluster before");
    gives(&service, "{name: a, machineType: g2-standard-8, nodes: 2}", "PASS", "");
}

#[test]
fn numbers_in_a_command_must_agree_with_the_gpus_and_the_pods() {
    let running = |count, script: &str| {
        let command =
            format!("image: a, env: [{{name: COUNT, value: '8'}}], command: [sh, -c, '{script}']");
        edit(&gpus(count), "image: a", &command)
    };
    for (script, verdict, words) in [
        ("torchrun --nnodes=2 --nproc_per_node 4 a.py $ARGS", "PASS", ""),
        ("torchrun --nnodes=1:4 --nproc-per-node=gpu", "PASS", ""),
        ("torchrun --nproc-per-node=8", "WARN", "--nproc-per-node is 8, and app has 4 GPUs"),
        ("torchrun --nproc_per_node=${COUNT}", "WARN", "is 8"),
        ("COUNT=4; torchrun --nproc_per_node=$COUNT", "PASS", ""),
        ("# torchrun --nproc_per_node=8", "PASS", ""),
        ("torchrun --nnodes 4", "WARN", "--nnodes is 4, and app runs 2 pods"),
    ] {
        gives(&job(2, &running(4, script)), "", verdict, words);
    }
    for (flags, verdict) in [
        ("-tp 4", "PASS"),
        ("--tensor-parallel-size=8", "WARN"),
        ("-tp 2", "WARN"),
        ("-tp 2 -dp 2", "PASS"),
        ("-tp 4 -pp 2", "WARN"),
        ("-pp 8", "WARN"),
        ("-tp 4 -dp 2", "WARN"),
        ("-tp 4 -dp 2 --data-parallel-size-local 1", "PASS"),
        ("--tp 4 --dp 4 --enable-dp-attention", "PASS"),
    ] {
        gives(&deployment(2, &running(4, flags)), "", verdict, "");
    }
    let split = job(1, &edit(&running(2, "-tp 2"), H100, "{}"));
    let shared = "{name: a, machineType: p5.4xlarge, labels: {nvidia.com/gpu.replicas: '4'}}";
    gives(&split, shared, "WARN", "only parts or shares");
    gives(
        &split,
        &edit(shared, "gpu.replicas: '4'", "mig.config: all-1g.10gb"),
        "WARN",
        "only parts",
    );
    gives(&edit(&split, "com/gpu", "com/mig-1g.10gb"), "", "WARN", "only parts or shares");
    gives(&leader_worker_set(1, 2, &running(4, "-tp 4 -pp 2")), "", "PASS", "");
    gives(&leader_worker_set(1, 2, &running(4, "-tp 8 -pp 2")), "", "WARN", "needs 16 GPUs");
    for (index, field) in [(3, "nprocPerNode: '8'"), (4, "slotsPerWorker: 8")] {
        gives(
            &edit(&workloads(2)[index], "\nspec: {", &format!("\nspec: {{{field}, ")),
            "",
            "WARN",
            "is 8, and",
        );
    }
    gives(
        &edit(&workloads(2)[6], "numNodes", "numProcPerNode: 8, numNodes"),
        "",
        "WARN",
        "numProcPerNode is 8",
    );
}

#[test]
fn ray_must_be_told_of_the_gpus_that_its_pods_have() {
    let told = edit(
        &cluster("gpu"),
        "maxReplicas: 1",
        "maxReplicas: 1\n      rayStartParams: {num-gpus: '4'}",
    );
    gives(&told, "", "WARN", "Ray is told of 4 GPUs, and a pod of gpu has 1");
    let serving = |gpus| {
        let deployments = format!("[{{name: D, ray_actor_options: {{num_gpus: {gpus}}}}}]");
        let config = format!(
            "\nspec:\n  serveConfigV2: 'applications: [{{import_path: a:b, deployments: {deployments}}}]'"
        );
        edit(&wrapped(&cluster("gpu"), "RayService"), "\nspec:", &config)
    };
    gives(&serving(1), "", "PASS", "");
    gives(&serving(2), "", "WARN", "a replica of D needs");
    gives(&edit(&serving(1), "[{import", "[[{import"), "", "UNCHECKED", "no config of Ray Serve");
}

#[test]
fn pods_that_must_stay_together_need_a_label_that_can_hold_them() {
    let set = edit(&cluster("multislice"), "${LABELS}", "");
    let by = |label| edit(&set, "cloud.google.com/gke-nodepool", label);
    gives(&by("kubernetes.io/hostname"), "", "FAIL", "to one node");
    gives(&by("cloud.google.com/gke-node-pool"), "", "FAIL", "write cloud.google.com/gke-nodepool");

    let racks =
        "{name: a, machineType: a3-highgpu-8g, hosts: {a: {rack: a}, b: {rack: a}, c: {rack: b}}}";
    let in_racks = |groups, size, count| {
        let annotations =
            "{name: app, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}}";
        edit(&leader_worker_set(groups, size, &gpus(count)), "{name: app}", annotations)
    };
    gives(&in_racks(1, 2, 8), racks, "PASS", "");
    gives(&in_racks(2, 2, 4), racks, "PASS", "");
    gives(&in_racks(1, 3, 8), racks, "FAIL", "need 1 domain of rack, and the fleet has 0");
    gives(&in_racks(3, 2, 1), racks, "FAIL", "need 3 domains of rack, and the fleet has 2");
    let on_one_node =
        |count| edit(&in_racks(1, 2, count), "topology: rack", "topology: kubernetes.io/hostname");
    gives(&on_one_node(4), "", "PASS", "");
    gives(&on_one_node(8), "", "FAIL", "keeps the 2 pods");

    let by_kueue = "replicas: 3, template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}, ";
    gives(&edit(&workloads(4)[3], "replicas: 3, template: {", by_kueue), racks, "PASS", "");
    let by_kueue = edit(by_kueue, "3", "9");
    gives(
        &edit(&workloads(10)[3], "replicas: 9, template: {", &by_kueue),
        racks,
        "FAIL",
        "1 domain of rack",
    );
}

#[test]
fn an_empty_term_of_an_affinity_matches_no_node() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}";
    let workload = edit(&job(1, &pod("{}", "nvidia.com/gpu: 1")), "nodeSelector: {}", affinity);
    for pools in ["", ONE_A3] {
        gives(&workload, pools, "FAIL", "");
        let other =
            "[{}, {matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}]";
        gives(&edit(&workload, "[{}]", other), pools, "PASS", "");
    }
}

#[test]
fn an_unknown_device_counts_as_an_accelerator_unless_a_word_of_its_name_says_otherwise() {
    gives(&job(1, &pod("{}", "example.com/ai-processor: 64")), "", "UNCHECKED", "");
    for device in ["example.com/roce_gdr: 1", "aliyun/erdma: 1"] {
        gives(&job(1, &pod("{}", device)), "", "PASS", "");
    }
}

#[test]
fn what_a_controller_refuses_is_an_error() {
    for (index, from, to, words) in [
        (1, "{nodeSelector", "{restartPolicy: Never, nodeSelector", "must be Always"),
        (3, "name: pytorch", "name: main", "a container named `pytorch`"),
        (3, "Master: {", "Master: {replicas: 2, ", "must be 1"),
        (4, "Launcher", "Master", "needs a `Launcher`"),
    ] {
        gives(&edit(&workloads(2)[index], from, to), "", "FAIL", words);
    }
}

#[test]
fn containers_divide_a_host_only_on_tpu7x() {
    let divided = |accelerator: &str| {
        let selector = format!(
            "{{cloud.google.com/gke-tpu-accelerator: {accelerator}, cloud.google.com/gke-tpu-topology: 2x2x1}}"
        );
        let second = "[{name: other, image: a, resources: {limits: {google.com/tpu: 2}}}, {name";
        job(1, &edit(&pod(&selector, "google.com/tpu: 2"), "[{name", second))
    };
    gives(&divided("tpu-v4-podslice"), "", "FAIL", "give all 4 to one container [tpu-shape]");
    gives(&divided("tpu7x"), "", "PASS", "");
}

#[test]
fn a_ray_job_without_a_cluster_is_held_to_the_rules_of_kuberay() {
    let selecting = |key: &str| {
        let spec = format!("{{entrypoint: a, clusterSelector: {{{key}: demo}}}}");
        object("ray.io/v1", "RayJob", "app", &spec)
    };
    gives(&selecting("app"), "", "FAIL", "without the key `ray.io/cluster`");
    gives(&selecting("ray.io/cluster"), "", "SKIP", "a cluster that is there already");
}
