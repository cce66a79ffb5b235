//! Tells the scenarios in a folder from the files beside them.

use std::path::{Path, PathBuf};

use chipless_core::{
    input,
    input::{Document, InputError},
};
use itertools::Itertools;

use super::{Scenario, script::VERBS};

impl Scenario {
    /// The files in a folder that set out to be scenarios, valid or not.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let mut files = input::files_in(folder, &["yaml", "yml", "json"])?;
        files.retain(|file| looks_like_a_scenario(file));
        Ok(files)
    }

    /// Whether a document sets out to be a scenario, even with its heading misspelt or missing.
    pub fn is_meant(document: &Document) -> bool {
        // The pipelines of CI systems have steps too, and some of theirs have these two names.
        let is_a_verb = |key: &str| {
            !["script", "wait"].contains(&key) && VERBS.split_whitespace().contains(key)
        };
        let is_a_step = |step: &Document| step.entries().iter().any(|(key, _)| is_a_verb(key));
        let is_ours = document.text("apiVersion").is_some_and(|it| it.starts_with("chipless"));
        document.text("kind") == Some("Scenario")
            || (is_ours && document.get("pools").is_none())
            || document.list("steps").iter().any(is_a_step)
    }

    /// Its name, as that of a file.
    pub fn file_stem(&self) -> String {
        let stem = self.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        match &stem[..stem.floor_char_boundary(200)] {
            "" => "_".into(),
            stem => stem.into(),
        }
    }
}

/// YAML that cannot be read might be one, unlike a manifest that is no YAML until its variables are
/// filled in. JSON is as likely to be data.
fn looks_like_a_scenario(file: &Path) -> bool {
    let is_json = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let Ok(text) = input::read_text(file) else { return !is_json };
    let has_its_words = if is_json {
        text.contains("chipless.test/v1")
    } else {
        text.contains("Scenario") || text.contains("steps:")
    };
    let mut documents = input::parse_each(file, text).into_iter();
    documents.any(|document| document.map_or(has_its_words, |it| Scenario::is_meant(&it)))
}
