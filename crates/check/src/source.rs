//! Where manifests come from, and how a file is cut into documents that fail one by one.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use chipless_core::{
    input,
    input::{Document, InputError},
};

use crate::placeholders;

pub struct Source {
    path: PathBuf,
    text: Result<String, InputError>,
}

impl Source {
    /// A file, the manifests in a folder and below it, or standard input for `-`.
    pub fn all_at(path: &Path) -> Vec<Self> {
        let file = |path: PathBuf| Self { text: input::read_text(&path), path };
        match path.is_dir().then(|| input::files_in(path, &["yaml", "yml", "json"])) {
            None if path == Path::new("-") => {
                vec![Self { path: "stdin".into(), text: input::read_stdin() }]
            }
            None => vec![file(path.into())],
            Some(Ok(files)) => files.into_iter().map(file).collect(),
            Some(Err(error)) => vec![Self { path: path.into(), text: Err(error) }],
        }
    }

    pub(super) fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub(super) fn documents(
        &self,
        values: &BTreeMap<String, String>,
    ) -> Vec<Result<Document, InputError>> {
        match &self.text {
            Ok(text) => input::parse_each(&self.path, placeholders::fill(text, values)),
            Err(error) => vec![Err(error.clone())],
        }
    }

    pub(super) fn is_kustomized(&self) -> bool {
        self.kustomizations().next().is_some()
    }

    pub(super) fn is_named_as_a_patch(&self) -> bool {
        let is_this = |path: &Path| {
            path.canonicalize().is_ok_and(|it| self.path.canonicalize().ok() == Some(it))
        };
        self.kustomizations().any(|kustomization| {
            let lists = ["patches", "patchesStrategicMerge", "patchesJson6902"]
                .map(|it| kustomization.list(it));
            lists
                .into_iter()
                .flatten()
                .any(|patch| patch.near("path").as_path().is_some_and(|it| is_this(&it)))
        })
    }

    /// Those in its folder, and in the one above.
    fn kustomizations(&self) -> impl Iterator<Item = Document> {
        let folders = self.path.ancestors().skip(1).take(2);
        let files = folders.flat_map(|folder| {
            ["yaml", "yml"].map(|it| folder.join(format!("kustomization.{it}")))
        });
        files.flat_map(|file| input::read(&file)).flatten()
    }
}
