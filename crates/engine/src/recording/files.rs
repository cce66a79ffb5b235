//! Finds the file that holds a scenario's recording.
//!
//! A recording is named after its scenario's file. Scenarios from different folders may share that
//! name, so their recordings are numbered.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use chipless_core::output::{numbered, origin};

use super::header::{Header, is_blank};
use crate::scenario::Scenario;

/// Returns the first name that is free, or that holds an earlier recording of the same scenario.
pub fn to_write(scenario: &Scenario, folder: &Path, header: &Header) -> PathBuf {
    let may_write = |file: &PathBuf| {
        !file.exists() || read_header(file).is_some_and(|old| old.has_same_scenario_as(header))
    };
    numbered(folder, &scenario.file_stem(), ".jsonl").find(may_write).expect("numbers never end")
}

/// Prefers a recording that is up to date, and then one that was made from the scenario's file.
pub fn to_read(scenario: &Scenario, folder: &Path) -> Option<PathBuf> {
    let stem = scenario.file_stem();
    let scenario_path = origin(folder, &scenario.path).ok();
    let mut files = numbered(folder, &stem, ".jsonl");
    let first = files.next().filter(|file| file.exists());
    let existing = first.into_iter().chain(files.take_while(|file| file.exists()));
    existing.max_by_key(|file| {
        let header = read_header(file)?;
        let is_up_to_date = header.changed_input(scenario).is_none();
        let is_from_this_file = header.scenario == scenario_path;
        Some((is_up_to_date, is_from_this_file))
    })
}

fn read_header(file: &Path) -> Option<Header> {
    let mut lines = BufReader::new(File::open(file).ok()?).lines().map_while(Result::ok);
    Header::parse(&lines.find(|line| !is_blank(line))?).ok()
}
