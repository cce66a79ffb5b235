//! Keeps the logs and objects of a run that failed, in a folder that is its scenario's alone.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use chipless_core::output::{numbered, origin, write_whole};
use chipless_engine::{report::Outcome, scenario::Scenario};

/// Says which scenario file a folder is of.
const MARK: &str = "scenario.txt";

/// The verdict stands, even if this fails.
pub fn keep(root: &Path, scenario: &Scenario, outcome: &mut Outcome) {
    let files = std::mem::take(&mut outcome.evidence);
    if !files.is_empty() {
        outcome.notes.push(match write(root, scenario, &files) {
            Ok(folder) => format!("its logs, events and objects are in {}", folder.display()),
            Err(error) => format!("could not keep its logs in {}: {error}", root.display()),
        });
    }
}

fn write(root: &Path, scenario: &Scenario, files: &[(String, String)]) -> io::Result<PathBuf> {
    let (stem, origin) = (scenario.file_stem(), origin(root, &scenario.path)?);
    let is_its_own =
        |folder: &Path| fs::read_to_string(folder.join(MARK)).is_ok_and(|it| it == origin);
    let folder = numbered(root, &stem, "").find(|folder| !folder.exists() || is_its_own(folder));
    let folder = folder.expect("there is no last number");
    write_whole(&folder.join(MARK), &origin)?;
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
