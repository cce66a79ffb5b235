//! Serve's commonest reasons to refuse a whole config. It then deploys nothing.

use itertools::Itertools;

use crate::{
    input::Document,
    ray::{CPU, GPU, is_whole_or_a_share},
};

/// Completes the sentence "Serve refuses ...".
pub fn serve_refusal(config: &Document) -> Option<&'static str> {
    let applications = config.list("applications");
    let mut names = applications.iter().map(|it| it.text("name").unwrap_or("default"));
    // An application whose route is null has none.
    let mut routes = applications
        .iter()
        .filter_map(|it| it.child("route_prefix").map_or(Some("/"), Document::as_str));
    if !names.all_unique() {
        return Some("two applications with one name");
    }
    if !routes.all_unique() {
        return Some("two applications with one `route_prefix`");
    }
    applications.iter().find_map(application_refusal)
}

fn application_refusal(application: &Document) -> Option<&'static str> {
    if !application.text("import_path").is_some_and(|path| path.contains([':', '.'])) {
        return Some("an application without an `import_path` like `module:app`");
    }
    let modules = application.list("runtime_env.py_modules");
    let sources = modules.iter().chain(application.get("runtime_env.working_dir"));
    if sources.filter_map(Document::as_str).any(|source| !source.contains("://")) {
        return Some("a `working_dir` or a module that is not a URI");
    }
    application.list("deployments").iter().find_map(deployment_refusal)
}

fn deployment_refusal(deployment: &Document) -> Option<&'static str> {
    let number = |path| deployment.get(path)?.value().as_f64();
    let bounds =
        number("autoscaling_config.min_replicas").zip(number("autoscaling_config.max_replicas"));
    let resources = deployment.fields("ray_actor_options.resources");
    let gpus = deployment.optional("ray_actor_options.num_gpus");
    if deployment.text("num_replicas").is_some_and(|word| word != "auto") {
        Some("a `num_replicas` that is neither a number nor `auto`")
    } else if number("num_replicas").is_some() && deployment.get("autoscaling_config").is_some() {
        Some("a number of replicas beside an `autoscaling_config`")
    } else if bounds.is_some_and(|(min, max)| min > max) {
        Some("`min_replicas` above `max_replicas`")
    } else if resources.iter().any(|(name, _)| name == CPU || name == GPU) {
        Some("CPU or GPU in `resources`, which belong in `num_cpus` and `num_gpus`")
    } else if matches!(gpus, Ok(Some(gpus)) if !is_whole_or_a_share(gpus)) {
        Some("a `num_gpus` that is neither whole nor a share of one GPU")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(applications: &str) -> Option<&'static str> {
        let config = serde_saphyr::from_str(&format!("applications: [{applications}]")).unwrap();
        serve_refusal(&Document::unplaced("serveConfigV2", &config))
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
