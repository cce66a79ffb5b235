//! The flags that ask for reports, and the care that no report replaces anything else.

use std::{
    fs::File,
    io,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use chipless_core::{
    input::InputError,
    output::{is_a_stream, resolved, write_whole},
};
use chipless_engine::report::Report;
use clap::Args;
use itertools::Itertools;

use super::output::{Stream, print};

#[derive(Args)]
pub struct Reports {
    /// Write a JUnit report to this file, or to standard output for -
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// The same for a JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// The same for a page that shows each host over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Format {
    Junit,
    Json,
    Html,
}

impl Reports {
    pub fn is_given(&self) -> bool {
        self.wanted().next().is_some()
    }

    /// Where the results for people go, out of the way of any report.
    pub fn console(&self) -> Stream {
        match self.wanted().any(|(_, path)| is_stdout(path)) {
            true => Stream::Stderr,
            false => Stream::Stdout,
        }
    }

    /// Refuses paths that would lose something, before any work is done.
    pub fn check(&self) -> Result<(), InputError> {
        let place = |path: &Path| if is_stdout(path) { None } else { resolved(path).ok() };
        let kept = self.wanted().filter(|(_, path)| *path != Path::new("/dev/null"));
        if let Some((format, path)) = kept.duplicates_by(|(_, path)| place(path)).next() {
            let flag = format.flag();
            return Err(InputError::new(format!(
                "{flag} {}: another report goes there too",
                path.display()
            )));
        }
        self.wanted().try_for_each(|(format, path)| format.check_may_replace(path))
    }

    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        for (format, path) in self.wanted() {
            let text = match format {
                Format::Junit => report.junit()?,
                Format::Json => report.json(),
                Format::Html => report.html(),
            };
            if is_stdout(path) {
                print(text)?;
                continue;
            }
            // The run itself may have written there.
            format.check_may_replace(path)?;
            write_whole(path, &text)
                .with_context(|| format!("could not write {}", path.display()))?;
        }
        Ok(())
    }

    fn wanted(&self) -> impl Iterator<Item = (Format, &Path)> {
        let all =
            [(Format::Junit, &self.junit), (Format::Json, &self.json), (Format::Html, &self.html)];
        all.into_iter().filter_map(|(format, path)| Some((format, path.as_deref()?)))
    }
}

impl Format {
    fn flag(self) -> &'static str {
        match self {
            Self::Junit => "--junit",
            Self::Json => "--json",
            Self::Html => "--html",
        }
    }

    /// How every such report begins.
    fn opening(self) -> &'static str {
        match self {
            Self::Junit => {
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"chipless\""
            }
            Self::Json => "{\n  \"version\": 1,\n  \"exitStatus\"",
            Self::Html => {
                "<!doctype html>\n<html lang=en><meta charset=utf-8><title>chipless</title>"
            }
        }
    }

    /// Only an empty file or an earlier report may be replaced, and no input is either.
    fn check_may_replace(self, path: &Path) -> Result<(), InputError> {
        if is_stdout(path) || is_a_stream(path) {
            return Ok(());
        }
        let (opening, mut start) = (self.opening().as_bytes(), Vec::new());
        let file = resolved(path).and_then(File::open);
        let why = match file
            .and_then(|file| file.take(opening.len() as u64).read_to_end(&mut start))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Ok(_) if start.is_empty() || start == opening => return Ok(()),
            Ok(_) => "this would replace a file that is no such report. Name another, or delete it"
                .into(),
            Err(error) => error.to_string(),
        };
        Err(InputError::new(format!("{} {}: {why}", self.flag(), path.display())))
    }
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name))
}
