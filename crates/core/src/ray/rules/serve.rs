//! Serve's commonest reasons to refuse a whole config. It then deploys nothing.

use itertools::Itertools;
use serde_json::Value;

use crate::ray::{CPU, GPU};

/// Completes the sentence "Serve refuses ...". The config must still have its null fields.
pub fn serve_refusal(config: &Value) -> Option<&'static str> {
    let applications = items(&config["applications"]);
    let name = |it: &Value| it["name"].as_str().unwrap_or("default").to_owned();
    // An application whose route is null has none.
    let mut routes = applications
        .iter()
        .filter_map(|it| it.get("route_prefix").map_or(Some("/"), Value::as_str));
    if !applications.iter().map(name).all_unique() {
        return Some("two applications with one name");
    }
    if !routes.all_unique() {
        return Some("two applications with one `route_prefix`");
    }
    applications.iter().find_map(application_refusal)
}

fn application_refusal(application: &Value) -> Option<&'static str> {
    if !application["import_path"].as_str().is_some_and(|path| path.contains([':', '.'])) {
        return Some("an application without an `import_path` like `module:app`");
    }
    let environment = &application["runtime_env"];
    let sources = items(&environment["py_modules"]).iter().chain([&environment["working_dir"]]);
    if sources.filter_map(Value::as_str).any(|source| !source.contains("://")) {
        return Some("a `working_dir` or a module that is not a URI");
    }
    items(&application["deployments"]).iter().find_map(deployment_refusal)
}

fn deployment_refusal(deployment: &Value) -> Option<&'static str> {
    let (replicas, autoscaling) = (&deployment["num_replicas"], &deployment["autoscaling_config"]);
    let bounds = autoscaling["min_replicas"].as_u64().zip(autoscaling["max_replicas"].as_u64());
    let options = &deployment["ray_actor_options"];
    if replicas.is_string() && replicas != "auto" {
        Some("a `num_replicas` that is neither a number nor `auto`")
    } else if replicas.is_number() && !autoscaling.is_null() {
        Some("a number of replicas beside an `autoscaling_config`")
    } else if bounds.is_some_and(|(min, max)| min > max) {
        Some("`min_replicas` above `max_replicas`")
    } else if [CPU, GPU].iter().any(|name| options["resources"].get(name).is_some()) {
        Some("CPU or GPU in `resources`, which belong in `num_cpus` and `num_gpus`")
    } else if options["num_gpus"].as_f64().is_some_and(|gpus| gpus > 1.0 && gpus.fract() != 0.0) {
        Some("a `num_gpus` that is neither whole nor a share of one GPU")
    } else {
        None
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(applications: &str) -> Option<&'static str> {
        serve_refusal(&serde_saphyr::from_str(&format!("applications: [{applications}]")).unwrap())
    }

    #[test]
    fn two_applications_need_their_own_names_and_routes() {
        let second =
            |fields| refusal(&format!("{{import_path: a.b}}, {{import_path: a.b, {fields}}}"));
        assert!(second("route_prefix: /b").unwrap().contains("one name"));
        assert!(second("name: b").unwrap().contains("one `route_prefix`"));
        assert_eq!(second("name: b, route_prefix: null"), None);
    }

    #[test]
    fn what_serve_refuses_of_one_application_is_refused() {
        let deployment = |fields| format!("import_path: a.b, deployments: [{{{fields}}}]");
        for (fields, words) in [
            ("name: a".into(), "`import_path`"),
            ("import_path: a.b, runtime_env: {working_dir: ./src}".into(), "not a URI"),
            (deployment("num_replicas: '8'"), "nor `auto`"),
            (deployment("num_replicas: 1, autoscaling_config: {}"), "beside"),
            (deployment("autoscaling_config: {min_replicas: 3, max_replicas: 1}"), "above"),
            (deployment("ray_actor_options: {resources: {GPU: 1}}"), "belong in"),
            (deployment("ray_actor_options: {num_gpus: 1.5}"), "neither whole"),
        ] {
            assert!(refusal(&format!("{{{fields}}}")).unwrap().contains(words), "{fields}");
        }
        let automatic = deployment("num_replicas: auto, autoscaling_config: {min_replicas: 3}");
        assert_eq!(refusal(&format!("{{{automatic}}}")), None);
    }
}
