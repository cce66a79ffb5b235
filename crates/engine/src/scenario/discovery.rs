//! This module finds the scenarios in a folder, among manifests and other files.

use std::path::{Path, PathBuf};

use chipless_core::{
    input,
    input::{Document, InputError},
};
use itertools::Itertools;

use super::{Scenario, steps};

/// The pipelines of CI systems have `steps` too, and some of their steps have these names.
const VERBS_OF_CI_SYSTEMS: [&str; 2] = ["script", "wait"];

impl Scenario {
    /// Returns the files in a folder that are meant to be scenarios, whether or not they are valid.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let mut files = input::files_in(folder, &["yaml", "yml", "json"])?;
        files.retain(|file| looks_like_a_scenario(file));
        Ok(files)
    }

    /// Returns whether a document is meant to be a scenario, even if its `kind` is wrong or absent.
    pub fn is_intended_as_scenario(document: &Document) -> bool {
        let is_our_verb =
            |key: &str| !VERBS_OF_CI_SYSTEMS.contains(&key) && steps::verbs().contains(key);
        let is_our_step = |step: &Document| step.entries().iter().any(|(key, _)| is_our_verb(key));
        let has_our_api = document.text("apiVersion").is_some_and(|it| it.starts_with("chipless"));
        document.text("kind") == Some("Scenario")
            || (has_our_api && document.get("pools").is_none())
            || document.list("steps").iter().any(is_our_step)
    }
}

/// Returns whether a file may be a scenario. A broken scenario must be reported, but a manifest may
/// not be valid YAML until its variables are filled in, and JSON is often just data.
fn looks_like_a_scenario(file: &Path) -> bool {
    let is_json = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let Ok(text) = input::read_text(file) else { return !is_json };
    let has_keywords = if is_json {
        text.contains("chipless.test/v1")
    } else {
        text.contains("Scenario") || text.contains("steps:")
    };
    input::parse_each(file, text).into_iter().any(|parsed| match parsed {
        Ok(document) => Scenario::is_intended_as_scenario(&document),
        Err(_) => has_keywords,
    })
}
