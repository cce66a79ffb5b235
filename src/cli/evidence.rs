//! Saves the logs and objects of a failed run. Each scenario file gets a folder of its own.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use chipless_core::output::{numbered, origin, write_whole};
use chipless_engine::{report::Outcome, scenario::Scenario};

/// This file names the scenario that a folder belongs to.
const ORIGIN_FILE: &str = "scenario.txt";

/// Writes the evidence, and notes where it is. A failure to write does not change the verdict.
pub fn save(root: &Path, scenario: &Scenario, outcome: &mut Outcome) {
    let files = std::mem::take(&mut outcome.evidence);
    if files.is_empty() {
        return;
    }
    let note = match write(root, scenario, &files) {
        Ok(folder) => format!("its logs, events and objects are in {}", folder.display()),
        Err(error) => format!("could not keep its logs in {}: {error}", root.display()),
    };
    outcome.notes.push(note);
}

fn write(root: &Path, scenario: &Scenario, files: &[(String, String)]) -> io::Result<PathBuf> {
    let origin = origin(root, &scenario.path)?;
    let is_its_own = |folder: &Path| {
        fs::read_to_string(folder.join(ORIGIN_FILE)).is_ok_and(|text| text == origin)
    };
    let folder = numbered(root, &scenario.file_stem(), "")
        .find(|folder| !folder.exists() || is_its_own(folder))
        .expect("the numbers never end");
    write_whole(&folder.join(ORIGIN_FILE), &origin)?;
    for (name, text) in files {
        write_whole(&folder.join(name), text)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scenarios_of_one_name_have_a_folder_each_and_leave_others_alone() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("slice-up-and-down")).unwrap();
        let scenario = Scenario::load("scenarios/tpu/slice-up-and-down.yaml").unwrap();
        let twin = Scenario { path: "other.yaml".into(), ..scenario.clone() };
        let folders = [&scenario, &twin, &scenario].map(|it| write(root.path(), it, &[]).unwrap());
        assert_eq!(folders.each_ref().map(|it| it.extension().unwrap()), ["2", "3", "2"]);
    }
}
