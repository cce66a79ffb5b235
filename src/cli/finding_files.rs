//! Saves the fuzzer's findings as scenario files that `chipless run` replays.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use chipless_core::{
    output::write_whole,
    units::{one_line, shell_word},
};
use chipless_sim::fuzz::Finding;

use super::output::print;

/// Prints a finding and writes its files to `folder`. If that is `-`, it prints the scenario too.
///
/// `software_args` are the flags that choose the software on hollow.
pub fn save(finding: &Finding, folder: &Path, software_args: &[String]) -> anyhow::Result<()> {
    let files_in =
        |folder: &Path, number| FindingFiles::new(finding, folder, number, software_args);
    if folder == Path::new("-") {
        let files = files_in(Path::new(""), 1);
        files.print_finding(finding)?;
        return print(format_args!("---\n{}", files.scenario));
    }
    let files = (1..)
        .map(|number| files_in(folder, number))
        .find(FindingFiles::replaces_nothing)
        .expect("the numbers never end");
    files.print_finding(finding)?;
    for (path, text) in files.contents() {
        write_whole(&path, text).with_context(|| format!("could not write {}", path.display()))?;
    }
    Ok(())
}

/// The files of one finding, before they are written.
struct FindingFiles {
    path: PathBuf,
    replay_command: String,
    scenario: String,
    /// The events of the run, if only hollow shows the finding.
    timeline: Option<String>,
}

impl FindingFiles {
    /// A `number` above 1 goes into the file names, to tell findings of one name apart.
    fn new(finding: &Finding, folder: &Path, number: u32, software_args: &[String]) -> Self {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let path = folder.join(format!("{}{suffix}.yaml", finding.name()));
        let mut args = vec![shell_word(&path.to_string_lossy()), finding.flags()];
        if finding.needs_hollow() {
            args.extend_from_slice(software_args);
        }
        let replay_command = one_line(&format!("chipless run {}", args.join(" ")));
        let scenario = format!("# {replay_command}\n{}", finding.case);
        Self { path, replay_command, scenario, timeline: finding.real_timeline() }
    }

    fn contents(&self) -> Vec<(PathBuf, &str)> {
        let mut files = vec![(self.path.clone(), self.scenario.as_str())];
        if let Some(timeline) = &self.timeline {
            files.push((self.path.with_extension("log"), timeline));
        }
        files
    }

    /// Returns whether each file is new, or has the same text already.
    fn replaces_nothing(&self) -> bool {
        self.contents().into_iter().all(|(path, text)| {
            !path.exists() || fs::read_to_string(path).is_ok_and(|old| old == text)
        })
    }

    fn print_finding(&self, finding: &Finding) -> anyhow::Result<()> {
        print(format_args!("\n{finding}      replay  {}\n", self.replay_command))
    }
}
