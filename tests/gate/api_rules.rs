//! The quick rules for what an API server refuses, and the real server's answers to the same objects.

use serde_json::Value;

use crate::{
    common::{Sandbox, edit},
    deployment, job, object, pod, reviews,
};

/// Returns objects with whether the API server, or a webhook, takes each.
fn objects() -> Vec<(String, bool)> {
    let plain = pod("{}", "cpu: 1");
    let server = deployment(1, &plain);
    let in_pod = |field: &str| edit(&server, "nodeSelector: {}", field);
    let in_container = |field: &str| {
        edit(&in_pod("volumes: [{name: data}]"), "image: a", &format!("image: a, {field}"))
    };
    let in_spec = |field: &str| edit(&server, "replicas: 1", field);
    let affinity = |expression: &str| {
        let terms =
            format!("{{nodeSelectorTerms: [{{matchExpressions: [{{key: a, {expression}}}]}}]}}");
        in_pod(&format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
        ))
    };
    let named =
        |object: &str, length| edit(object, "name: app", &format!("name: {}", "a".repeat(length)));
    let jobs = format!(
        "{{replicatedJobs: [{{name: b, template: {{spec: {{completions: 4, template: {{spec: {plain}}}}}}}}}]}}"
    );
    let job_set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "app", &jobs);
    let stateful = edit(&server, "Deployment", "StatefulSet");
    let taken = [
        server.clone(),
        stateful.clone(),
        in_container(
            "volumeMounts: [{name: data, mountPath: /a}], ports: [{name: http, containerPort: 80}]",
        ),
        in_container(
            "env: [{name: a.b-c, value: ''}], readinessProbe: {exec: {command: [a]}}, imagePullPolicy: ''",
        ),
        in_spec("strategy: {rollingUpdate: {maxSurge: 0}}"),
        affinity("operator: Exists"),
        named(&job(1, &plain), 63),
        named(&job_set, 51),
        object("v1", "Service", "app", "{ports: [{port: 80}]}"),
    ];
    let refused = [
        in_container("volumeMounts: [{name: other, mountPath: /a}]"),
        in_container("volumeMounts: [{name: data, mountPath: ''}]"),
        in_container("volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /a}]"),
        in_container("ports: [{containerPort: 70000}]"),
        in_container("ports: [{containerPort: 80, protocol: tcp}]"),
        in_container("ports: [{containerPort: 80, name: prometheus-metrics}]"),
        in_container(
            "env: [{name: a, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
        ),
        in_container("livenessProbe: {periodSeconds: 1}"),
        in_container("imagePullPolicy: always"),
        in_container("nodeSelector: {a: b}"),
        edit(&server, "cpu: 1", "gpu: 1"),
        edit(&server, "limits: {cpu", "requests: {nvidia.com/gpu"),
        edit(&server, "{limits", "{claims: [{name: a}], limits"),
        in_pod("resourceClaims: [{name: a}]"),
        in_pod("volumes: [{name: Data}]"),
        in_pod("volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}}]"),
        in_pod("dnsPolicy: ClusterFirstWithHostNetwork"),
        in_pod("tolerations: [{key: a, operator: Exists, value: b}]"),
        affinity("operator: In"),
        edit(&affinity("operator: In"), "{matchExpressions: [{key: a, operator: In}]}", ""),
        in_pod("volumes: [{name: a, persistentVolumeClaim: {claimName: ''}}]"),
        in_pod("volumes: [{name: a, configMap: {name: ''}}]"),
        in_pod("volumes: [{name: a, secret: {secretName: ''}}]"),
        in_pod("volumes: [{name: a, csi: {driver: ''}}]"),
        in_pod("volumes: [{name: a, hostPath: {path: ''}}]"),
        in_spec("replicas: -1"),
        in_spec("strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}"),
        in_spec("strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}"),
        edit(&server, "{name: app}", "{name: app, labels: {a: b c}}"),
        edit(&stateful, "matchLabels: {a: b}", "matchLabels: {a: c}"),
        edit(&stateful, "matchLabels: {a: b}", "matchExpressions: [{key: z, operator: Exists}]"),
        named(&job(1, &plain), 64),
        edit(&job(1, &plain), "restartPolicy: Never, ", ""),
        named(&job_set, 52),
        edit(&job_set, "image: a", "image: a, ports: [{containerPort: 0}]"),
        object("v1", "Service", "app", "{ports: [{port: '80'}]}"),
        object("v1", "PersistentVolumeClaim", "app", "{resources: {accessModes: [ReadWriteOnce]}}"),
    ];
    taken.map(|it| (it, true)).into_iter().chain(refused.map(|it| (it, false))).collect()
}

fn check_all(flags: &str, is_refused: impl Fn(&Value) -> bool) {
    let objects = objects();
    let sandbox =
        Sandbox::new(&objects.iter().map(|(object, _)| &**object).collect::<String>(), "");
    let reviews = reviews(&sandbox, &format!("cluster.yaml {flags}"));
    assert_eq!(reviews.len(), objects.len());
    for (review, (object, is_taken)) in reviews.iter().zip(objects) {
        let findings = review["findings"].as_array().unwrap();
        assert_eq!(findings.iter().any(&is_refused), !is_taken, "{object}{review:#}");
    }
}

#[test]
fn the_quick_rules_refuse_these_objects_and_no_others() {
    check_all("", |finding| finding["code"] == "refused");
}

#[test]
#[ignore = "needs `chipless setup --add-on jobset`"]
fn the_real_api_server_gives_the_same_answers() {
    check_all("-b hollow", |it| {
        it["message"].as_str().unwrap().starts_with("the API server refuses")
    });
}

#[test]
#[ignore = "needs `chipless setup`"]
fn the_real_api_server_knows_more_rules_and_the_crds_of_the_input() {
    let schema = "{openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: 8}}}}}}";
    let versions = format!("[{{name: v1, served: true, storage: true, schema: {schema}}}]");
    let spec = format!(
        "{{group: a.example, scope: Namespaced, names: {{plural: runs, kind: Run}}, versions: {versions}}}"
    );
    let manifests = [
        edit(&deployment(1, &pod("{}", "cpu: 1")), "nodeSelector: {}", "hostname: A_B"),
        object("a.example/v1", "Run", "large", "{size: 9}"),
        object("a.example/v1", "Run", "small", "{size: 8}"),
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "runs.a.example", &spec),
    ];
    let sandbox = Sandbox::new(&manifests.concat(), "");
    let verdicts = |flags| {
        reviews(&sandbox, flags).into_iter().map(|it| it["verdict"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(verdicts("cluster.yaml"), ["pass", "skip", "skip", "skip"]);
    assert_eq!(verdicts("cluster.yaml -b hollow"), ["fail", "fail", "skip", "skip"]);
}
