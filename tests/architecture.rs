//! The source is laid out as `docs/development/architecture.md` says.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::{fs, path::Path};

use chipless_core::{input::files_in, stack::PinnedController};
use itertools::Itertools;

#[test]
fn each_crate_uses_only_the_crates_that_the_docs_list() {
    let page = fs::read_to_string("docs/development/architecture.md").unwrap();
    for entry in fs::read_dir("crates").unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let manifest = fs::read_to_string(format!("crates/{name}/Cargo.toml")).unwrap();
        let dependencies = manifest.lines().filter_map(|line| line.strip_prefix("chipless-"));
        let used = dependencies.filter_map(|line| line.split(['.', ' ']).next()).collect_vec();

        let row = page.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).unwrap();
        let last_cell = row.rsplit('|').nth(1).unwrap();
        assert_eq!(used, last_cell.split('`').skip(1).step_by(2).collect_vec(), "{name}");
    }
}

#[test]
fn every_module_begins_by_saying_what_it_is() {
    for folder in ["crates", "src"] {
        for file in files_in(Path::new(folder), &["rs"]).unwrap() {
            let text = fs::read_to_string(&file).unwrap();
            assert!(text.starts_with("//! "), "{} has no module comment", file.display());
        }
    }
}

#[test]
fn every_source_file_that_the_docs_name_exists() {
    for page in files_in(Path::new("docs/development"), &["md"]).unwrap() {
        let text = fs::read_to_string(&page).unwrap();
        let paths = text.split('`').filter(|code| code.starts_with("crates/"));
        for path in paths.filter(|path| !path.contains(char::is_uppercase)) {
            assert!(Path::new(path).exists(), "{}: {path}", page.display());
        }
    }
}

#[test]
fn the_upstream_suites_are_those_of_the_pinned_controllers() {
    let script = fs::read_to_string("tests/upstream/run").unwrap();
    for name in ["kuberay", "trainer"] {
        let pinned = PinnedController::all().find(|pinned| pinned.name == name).unwrap();
        assert!(script.contains(&format!("={}@{}\n", pinned.module, pinned.version)), "{name}");
    }
}
