//! A source is a file of manifests, or standard input. It is cut into documents, so that one bad
//! document does not hide the others.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use chipless_core::{
    input,
    input::{Document, InputError},
};

use crate::placeholders;

pub struct ManifestSource {
    path: PathBuf,
    text: Result<String, InputError>,
}

impl ManifestSource {
    /// Returns the file at `path`, the manifests in and below that folder, or standard input for
    /// `-`.
    pub fn all_at(path: &Path) -> Vec<Self> {
        let file = |path: PathBuf| Self { text: input::read_text(&path), path };
        if path.is_dir() {
            match input::files_in(path, &["yaml", "yml", "json"]) {
                Ok(files) => files.into_iter().map(file).collect(),
                Err(error) => vec![Self { path: path.into(), text: Err(error) }],
            }
        } else if path == Path::new("-") {
            vec![Self { path: "stdin".into(), text: input::read_stdin() }]
        } else {
            vec![file(path.into())]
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
            path.canonicalize().is_ok_and(|path| self.path.canonicalize().ok() == Some(path))
        };
        self.kustomizations().any(|kustomization| {
            let lists = ["patches", "patchesStrategicMerge", "patchesJson6902"]
                .map(|field| kustomization.list(field));
            lists.into_iter().flatten().any(|patch| {
                patch.get_or_ancestor("path").as_path().is_some_and(|path| is_this(&path))
            })
        })
    }

    /// Returns the kustomizations in the file's folder and in the one above.
    fn kustomizations(&self) -> impl Iterator<Item = Document> {
        let folders = self.path.ancestors().skip(1).take(2);
        let files = folders.flat_map(|folder| {
            ["yaml", "yml"].map(|extension| folder.join(format!("kustomization.{extension}")))
        });
        files.flat_map(|file| input::read(&file)).flatten()
    }
}
