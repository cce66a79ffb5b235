//! These tests check that a scenario that was skipped, misspelt or never judged does not pass.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod common;

use common::{JOB, Sandbox, assert_step_fails, cluster, edit, job_with, run, wrapped};
use itertools::Itertools;

const APPLY: &str = "steps:\n  - apply: cluster.yaml\n";
const TWO_L4S: &str = "fleet: {pools: [{name: l4, machineType: g2-standard-24, nodes: 2}]}\n";

/// Checks the exit status of `chipless run`, and that its output has `words`.
///
/// The run finds no tools, so it exits with 3 if it gets as far as making a real cluster.
#[track_caller]
fn says(manifest: &str, scenario: &str, flags: &str, status: i32, words: &str) {
    let sandbox = Sandbox::new(manifest, scenario);
    let mut command = sandbox.command(&format!("run scenario.yaml {flags}"));
    let output =
        run(command.env("XDG_CACHE_HOME", sandbox.path("none")).env("PATH", "")).exits(status);
    assert!(output.contains(words), "`{words}` is not in\n{output}");
}

#[test]
fn only_a_skip_that_the_scenario_declares_leaves_a_run_green() {
    let declared = format!("backends: [hollow]\n{APPLY}");
    says(JOB, &declared, "", 0, "it is for hollow only");
    says(JOB, &declared, "-b kind", 0, "SKIP");
    says(JOB, &declared, "--junit -", 0, "<skipped");
    says(JOB, &declared, "--json -", 0, "\"declaredSkip\": true");
    says(JOB, &declared, "--no-skip", 1, "FAIL");
    says(JOB, &declared, "-b hollow", 3, "chipless setup");
    says(JOB, &format!("backends: [holow]\n{APPLY}"), "", 2, "did you mean `hollow`?");
    says(JOB, &format!("backends: []\n{APPLY}"), "", 2, "one backend at least");

    let unmodelled = job_with("schedulerName: volcano");
    says(&unmodelled, APPLY, "", 1, "with `--backend hollow` or `--backend kind`");
    says(&unmodelled, &format!("backends: [sim]\n{APPLY}"), "--junit -", 1, "<failure");
    says(&unmodelled, &format!("{APPLY}  - script: {{pods: '*'}}"), "", 1, "`backends: [hollow]`");
    says(
        "{apiVersion: a.example/v1, kind: A, metadata: {name: a}}",
        APPLY,
        "",
        1,
        "No backend has",
    );
}

#[test]
fn what_sim_does_not_model_is_named_and_skipped() {
    let ray = cluster("v4-16");
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}}";
    let lower_case =
        edit(&cluster("gpu"), "maxReplicas: 1", "maxReplicas: 1\n      resources: {gpu: '1'}");
    for (manifest, flags, gap) in [
        (edit(&ray, "version: v2", "version: v1"), "", "autoscaler v1 (cluster.yaml:10)"),
        (job_with("schedulerName: volcano"), "", "the field `schedulerName` (cluster.yaml:8)"),
        (
            job_with("volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"),
            "",
            "`persistentVolumeClaim`",
        ),
        (format!("{ray}---\n{quota}"), "", "the kind ResourceQuota"),
        (ray.clone(), "--ray-version 2.44.1", "Ray 2.44.1"),
        (
            edit(
                &wrapped(&ray, "RayJob"),
                "\nspec:",
                "\nspec:\n  managedBy: kueue.x-k8s.io/multikueue",
            ),
            "",
            "`managedBy`",
        ),
        (
            format!("{ray}---\n{}", wrapped(&ray, "RayJob")),
            "",
            "Ray objects of two kinds named demo",
        ),
        (
            edit(&wrapped(&ray, "RayJob"), "\nspec:", "\nspec:\n  runtimeEnvYAML: 'pip: ['"),
            "",
            "`runtimeEnvYAML` that cannot be read",
        ),
        (lower_case, "", "`gpu`, which KubeRay takes for `GPU`"),
    ] {
        says(&manifest, APPLY, flags, 1, gap);
    }
}

#[test]
fn sim_skips_where_the_choice_of_a_node_decides() {
    let small = edit(JOB, "backoffLimit: 0", "parallelism: 2");
    let both =
        format!("{small}---\n{}", edit(&edit(JOB, "name: train", "name: big"), "gpu: 1", "gpu: 2"));
    let steps = format!("{APPLY}  - expect: {{chipsInUse: 4}}\n");
    says(&both, &format!("{TWO_L4S}{steps}"), "", 1, "how the pods of train spread");
    says(&both, &format!("{}{steps}", edit(TWO_L4S, "nodes: 2", "nodes: 3")), "", 0, "PASS");

    let preference = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}}";
    let steps = |check| format!("{TWO_L4S}{APPLY}  - expect: {{{check}chipsInUse: 1}}\n");
    says(&job_with(preference), &steps(""), "", 0, "PASS");
    says(&job_with(preference), &steps("pool: l4, "), "", 1, "preferredDuringScheduling");
}

#[test]
fn what_the_fakes_would_get_wrong_is_skipped_on_sim_and_on_hollow() {
    let actor = |fields| format!("  - createActors: {{name: a, resources: {fields}}}");
    let one_gpu = cluster("gpu");
    let serving = |config| {
        let config = format!("\nspec:\n  serveConfigV2: '{config}'");
        edit(&wrapped(&one_gpu, "RayService"), "\nspec:", &config)
    };
    let variable = "env: [{name: RAY_gcs_rpc_server_reconnect_timeout_s, value: '20'}]";
    let patient =
        edit(&one_gpu, "name: ray-worker", &format!("name: ray-worker\n              {variable}"));
    let own_start =
        edit(&one_gpu, "name: ray-worker", "name: ray-worker\n              command: [ray, start]");
    let shared = edit(
        JOB,
        "  template:\n",
        "  template:\n    metadata: {annotations: {gpu-fraction: '0.5'}}\n",
    );
    let of_another_driver = format!(
        "{}---\n{{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {{name: a}}, \
         spec: {{spec: {{devices: {{requests: [{{name: a, exactly: {{deviceClassName: fpga.example}}}}]}}}}}}}}",
        job_with("resourceClaims: [{name: a, resourceClaimTemplateName: a}]")
    );
    let on_a_large_disk = edit(JOB, "gpu: 1", "gpu: 1, ephemeral-storage: 100Ti");
    for (manifest, steps, gap) in [
        (&one_gpu, actor("{object_store_memory: 1}"), "object_store_memory"),
        (&one_gpu, actor("{CPU: 1}, labelSelector: {ray.io/node-id: a}"), "ray.io/node-id"),
        (&serving("a"), String::new(), "no config of Ray Serve"),
        (&serving("applications: [name: a]"), String::new(), "Serve refuses an application"),
        (&serving("target_capacity: 50"), String::new(), "`target_capacity`"),
        (&serving("http_options: {port: 9000}"), String::new(), "`http_options.port`"),
        (&one_gpu, actor("{GPU: 0.0625}"), "more than three decimals"),
        (&one_gpu, actor("{GPU: '0.0625'}"), "more than three decimals"),
        (&patient, "  - deletePods: {name: demo-head-*}".into(), "reconnect_timeout_s"),
        (&own_start, String::new(), "a container's own `ray start`"),
        (&shared, String::new(), "pods that share a GPU"),
        (&on_a_large_disk, "  - expect: {chipsInUse: 1}".into(), "of ephemeral-storage"),
        (&job_with("readinessGates: [{conditionType: a}]"), String::new(), "`readinessGates`"),
        (&of_another_driver, String::new(), "the DeviceClass fpga.example"),
    ] {
        for backend in ["-b sim", "-b hollow"] {
            says(manifest, &format!("{APPLY}{steps}"), backend, 1, gap);
        }
    }
    let ends_itself =
        edit(&one_gpu, "\nspec:", "\nspec:\n  idleTerminationOptions: {timeoutSeconds: 60}");
    says(&ends_itself, APPLY, "-b hollow", 1, "`idleTerminationOptions`");
    let share = format!("{APPLY}{}", actor("{GPU: 0.6}"));
    says(&one_gpu, &share, "-b hollow", 3, "chipless setup");
}

#[test]
fn what_a_real_cluster_lacks_is_skipped() {
    let object = |kind, spec| {
        format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}, spec: {spec}}}")
    };
    for (kind, spec, gap) in [
        ("ResourceQuota", "{hard: {requests.ephemeral-storage: 1}}", "on ephemeral-storage"),
        ("ResourceQuota", "{hard: {pods: 1}, scopes: [NotBestEffort]}", "scope NotBestEffort"),
        ("LimitRange", "{limits: [{type: Pod, max: {hugepages-1Gi: 1}}]}", "on hugepages-1Gi"),
    ] {
        says(&object(kind, spec), APPLY, "-b kind", 1, gap);
    }
    says(&object("PersistentVolumeClaim", "{}"), APPLY, "-b hollow", 1, "a provisioner of volumes");
    let resize = |nodes| format!("  - resize: {{pool: l4, nodes: {nodes}}}\n");
    says(
        JOB,
        &format!("{TWO_L4S}{APPLY}{}", resize(5001)),
        "-b hollow",
        1,
        "5001 hosts (5000 at most)",
    );
    let two_pools = edit(TWO_L4S, "}]", "}, {name: cpu, machineType: m5.large}]");
    says(
        JOB,
        &format!("{two_pools}{APPLY}{}", resize(200_000)),
        "",
        2,
        "the limit of 200000 hosts",
    );
}

#[test]
fn a_misspelt_field_is_bad_input_even_where_the_scenario_would_be_skipped() {
    for (from, to, words) in [
        ("backoffLimit", "backofLimit", "did you mean `backoffLimit`?"),
        ("resources:", "resource:", "did you mean `resources`?"),
        ("kind: Job", "kind: Jbo", "did you mean `Job`?"),
        ("backoffLimit: 0", "backoffLimit: '0'", "expected a whole number"),
    ] {
        for heading in ["", "backends: [kind]\n", "stack: {ray: 2.44.1}\n"] {
            says(&edit(JOB, from, to), &format!("{heading}{APPLY}"), "", 2, words);
        }
    }
    says(&edit(JOB, "backoffLimit", "retries"), APPLY, "", 2, "unknown field `retries`");
    let query = "  - hold: {kind: Job, each: '!has(self.status.faild)', for: 1m}";
    says(JOB, &format!("{APPLY}{query}"), "-b hollow", 2, "did you mean `failed`");
}

#[test]
fn a_run_that_judged_nothing_is_no_pass() {
    let no_gpus = "fleet: {pools: [{name: cpu, machineType: n2-standard-8}]}\n";
    let on_cpus = edit(JOB, "nvidia.com/gpu", "cpu");
    says(JOB, &format!("{no_gpus}{APPLY}  - wait: 10m"), "", 1, "nothing was judged");
    says(&on_cpus, APPLY, "", 1, "nothing was judged");
    says(&on_cpus, &format!("{APPLY}  - expect: {{kind: Pod, condition: Ready}}"), "", 0, "PASS");
    says(JOB, APPLY, "", 0, "1 invariant held");
}

#[test]
fn a_script_that_no_pod_starts_under_fails_unless_it_is_optional() {
    let steps =
        |script| format!("steps:\n  - script: {{{script}, runFor: 1m}}\n  - apply: cluster.yaml\n");
    says(JOB, &steps("pods: train-*"), "", 0, "PASS");
    assert_step_fails(JOB, &steps("pods: trian-*"), 1);
    says(JOB, &steps("pods: trian-*, optional: true"), "", 0, "PASS");
    assert_step_fails(JOB, &steps("pods: train-*, runFor: 2m}\n  - script: {pods: '*'"), 1);
    let late =
        format!("{APPLY}  - settle: {{}}\n  - script: {{pods: train-*, runFor: 1m}}\n  - wait: 5m");
    says(JOB, &late, "", 1, "a pod named train-* to start while this script applies");
}

#[test]
fn a_question_about_no_object_has_not_held() {
    let all = "that: \"objects.all(p, p.status.phase != 'Failed')\"";
    let none = "where: \"self.status.phase == 'Failed'\", count: 0";
    for (query, status) in [
        (format!("name: trian-*, {all}"), "not-judged"),
        (format!("name: trian-*, {none}"), "not-judged"),
        ("name: trian-*, that: size(objects) < 3".into(), "not-judged"),
        (format!("name: train-*, {all}"), "held"),
        (format!("name: train-*, {none}"), "held"),
    ] {
        let scenario =
            format!("invariants: [{{name: own, always: {{kind: Pod, {query}}}}}]\n{APPLY}");
        assert_eq!(
            Sandbox::new(JOB, &scenario).simulate(0)["invariants"]["own"],
            status,
            "{query}"
        );
    }
    let both = "that: 'objects.all(p, true) && objects.all(p, true)'";
    let queries = [all, both, "that: size(objects) < 9, each: 'true'"];
    for (step, all) in
        ["expect: {within: 1m", "hold: {for: 1m"].into_iter().cartesian_product(queries)
    {
        let steps = |name| format!("{APPLY}  - {step}, kind: Pod, name: {name}, {all}}}");
        says(JOB, &steps("trian-*"), "", 1, "there is no such Pod");
        says(JOB, &steps("train-*"), "", 0, "PASS");
    }
}

#[test]
fn objects_of_one_name_in_two_namespaces_do_not_become_one() {
    let within =
        |namespace| edit(JOB, "{name: train}", &format!("{{name: train, namespace: {namespace}}}"));
    says(&format!("{}---\n{}", within("a"), within("b")), APPLY, "", 2, "`a` and `b`");
    says(&format!("{}---\n{JOB}", within("a")), APPLY, "", 2, "`a` and `default`");
    says(&format!("{}---\n{}", within("a"), within("a")), APPLY, "", 0, "PASS");
}

#[test]
fn a_group_that_gke_would_refuse_is_no_pass() {
    let single = edit(
        &edit(&cluster("v4-16"), "numOfHosts: 2", "numOfHosts: 1"),
        "minReplicas: 0",
        "minReplicas: 1",
    );
    let fleet = "fleet: {pools: [{name: v4, tpu: v4, topology: 2x2x2}]}\n";
    says(&single, &format!("{fleet}{APPLY}"), "", 1, "a cluster that GKE admits");
}

#[test]
fn a_ray_cluster_that_never_starts_is_an_error_for_check_and_on_sim() {
    let good = cluster("gpu");
    let fixed = edit(&good, "Autoscaling: true", "Autoscaling: false");
    let old = edit(&good, "rayVersion: \"2.61.0\"", "rayVersion: \"2.51.1\"");
    let in_the_group = |text: &str, field: &str| {
        edit(text, "maxReplicas: 1", &format!("maxReplicas: 1\n      {field}"))
    };
    let on_the_head = |text: &str, name: &str| {
        edit(
            text,
            "name: ray-head",
            &format!("name: ray-head\n            env: [{{name: {name}, value: '1'}}]"),
        )
    };
    let in_the_spec =
        |text: &str, field: &str| edit(text, "\nspec:", &format!("\nspec:\n  {field}"));
    let restarting = |text: &str| {
        edit(
            text,
            "\n          containers:",
            "\n          restartPolicy: Always\n          containers:",
        )
    };
    let job = wrapped(&good, "RayJob");
    let long_name = format!("name: {}", "a".repeat(48));
    let token = "authOptions: {mode: token}";
    let cases = [
        (in_the_group(&old, "priority: 1"), "a `priority` without"),
        (
            in_the_group(&edit(&good, "    version: v2\n", ""), "priority: 1"),
            "a `priority` without",
        ),
        (restarting(&old), "a `restartPolicy` other than Never"),
        (in_the_group(&good, "rayStartParams: {labels: a=b}"), "`labels` in `rayStartParams`"),
        (on_the_head(&fixed, "RAY_enable_autoscaler_v2"), "without `enableInTreeAutoscaling"),
        (on_the_head(&good, "RAY_REDIS_ADDRESS"), "without GCS fault tolerance"),
        (in_the_spec(&old, token), "token authentication"),
        (edit(&job, "name: demo", &long_name), "47 at most"),
        (edit(&wrapped(&good, "RayService"), "name: demo", &long_name), "47 at most"),
        (in_the_spec(&job, "suspend: true"), "shutdownAfterJobFinishes"),
        (edit(&good, "cpu: \"1\", memory: 2Gi", "memory: 2Gi"), "no CPU figure"),
        (
            in_the_group(&good, r#"rayStartParams: {resources: '"{\"a\": 0.5}"'}"#),
            "not a whole number",
        ),
        (good.split_once("  workerGroupSpecs").unwrap().0.into(), "without `workerGroupSpecs`"),
    ];
    for (manifest, words) in cases {
        says(&manifest, APPLY, "", 2, words);
        let output = Sandbox::new(&manifest, "").chipless("check cluster.yaml").exits(1);
        assert!(output.contains(words), "{output}");
    }
    for manifest in [
        in_the_group(&good, "priority: 1"),
        restarting(&good),
        in_the_spec(&good, token),
        edit(&fixed, "cpu: \"1\", memory: 2Gi", "memory: 2Gi"),
    ] {
        says(&manifest, APPLY, "", 0, "PASS");
    }
}

#[test]
fn naming_some_actors_leaves_the_tasks_counted() {
    let steps = |tasks| {
        format!(
            "{APPLY}  - createActors: {{name: a, resources: {{GPU: 1}}}}
  - expect: {{aliveActors: 1}}
  - submitTasks: {{name: t, count: 3, resources: {{GPU: 1}}, runFor: 1h}}
  - hold: {{actors: a, aliveActors: 1, pendingTasks: {tasks}, for: 1m}}"
        )
    };
    says(&cluster("gpu"), &steps(3), "", 0, "PASS");
    says(&cluster("gpu"), &steps(0), "", 1, "pendingTasks: 3");
}

#[test]
fn sim_reads_no_object_whole_of_which_it_has_a_part() {
    let expect = |test| format!("{APPLY}  - expect: {{kind: Pod, {test}}}");
    for test in [
        r#"each: '!self.spec.exists(key, key == "restartPolicy")'"#,
        "each: size(self.metadata) == 1",
        "each: size(self) == 3",
        r#"that: 'objects.all(it, !it.exists(key, key == "kind"))'"#,
        "that: 'size(objects[0]) == 3'",
        "each: self.spec != self.status",
        r#"each: 'size(self["metadata"]) == 1'"#,
        "each: 'self.spec.containers.all(it, size(it) == 1)'",
        "each: 'self.spec.containers != [1]'",
    ] {
        says(JOB, &expect(test), "", 2, "sim does not model the field");
    }
    for test in [
        "each: has(self.status) && self.spec != null && size(self.spec.containers) == 1",
        "that: 'size(objects.filter(a, objects.exists(b, a == b))) == size(objects)'",
        r#"that: 'objects.map(it, it.spec).all(spec, spec.containers.all(it, it.image == "train"))'"#,
    ] {
        says(JOB, &expect(test), "", 0, "PASS");
    }
}

#[test]
fn a_patch_keeps_the_bounds_that_a_scale_step_has_set() {
    let patch = "patch: {kind: RayCluster, name: demo, merge: {metadata: {labels: {a: b}}}}";
    let steps = |first, second| {
        format!("{APPLY}  - scale: {{{first}}}\n  - {patch}\n  - scale: {{{second}}}")
    };
    says(&cluster("licensed"), &steps("maxReplicas: 5", "minReplicas: 4"), "", 0, "PASS");
    says(
        &cluster("licensed"),
        &steps("minReplicas: 2", "maxReplicas: 1"),
        "",
        2,
        "minReplicas at 2",
    );
}

#[test]
fn sim_refuses_a_pod_that_the_api_server_would() {
    let job = edit(JOB, "image: train", "image: train, ports: [{containerPort: 99999}]");
    says(&job, APPLY, "", 2, "`containerPort` must be from 1 to 65535");
}

#[test]
fn a_paused_operator_does_not_lift_sims_limit_of_pods() {
    let scale = "scale: {minReplicas: 2000000000, maxReplicas: 2000000000}";
    let steps = format!(
        "{TWO_L4S}{APPLY}  - wait: 1m\n  - fault: {{kind: operator-paused}}\n  - {scale}\n  - wait: 1m"
    );
    says(&cluster("licensed"), &steps, "", 2, "more than sim's limit");
}
