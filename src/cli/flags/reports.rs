//! The flags that ask for reports. A report never replaces a file that is not an earlier report.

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
use chipless_engine::{player::Detail, report::Report};
use clap::Args;
use itertools::Itertools;

use crate::cli::output::{Stream, print};

#[derive(Args)]
pub struct ReportFlags {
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

/// The reports that are asked for, with the path of each.
pub struct ReportFiles(Vec<(ReportFormat, PathBuf)>);

#[derive(Clone, Copy)]
pub enum ReportFormat {
    Junit,
    Json,
    Html,
    Sarif,
    Github,
}

impl ReportFlags {
    pub fn files(&self) -> ReportFiles {
        ReportFiles::new([
            (ReportFormat::Junit, &self.junit),
            (ReportFormat::Json, &self.json),
            (ReportFormat::Html, &self.html),
        ])
    }

    /// Returns how much of each run these reports need.
    pub fn detail(&self) -> Detail {
        match self {
            Self { html: Some(_), .. } => Detail::Chart,
            Self { junit: None, json: None, .. } => Detail::Text,
            _ => Detail::Timeline,
        }
    }

    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        self.files().write(|format| match format {
            ReportFormat::Junit => Ok(report.junit()?),
            ReportFormat::Html => Ok(report.html()),
            _ => Ok(report.json()),
        })
    }
}

impl ReportFiles {
    pub fn new<const N: usize>(flags: [(ReportFormat, &Option<PathBuf>); N]) -> Self {
        Self(flags.into_iter().filter_map(|(format, path)| Some((format, path.clone()?))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the stream for the results that people read. A report has standard output to itself.
    pub fn console(&self) -> Stream {
        if self.requested().any(|(_, path)| is_stdout(path)) {
            Stream::Stderr
        } else {
            Stream::Stdout
        }
    }

    /// Refuses paths that would lose something, before any work is done.
    pub fn check(&self) -> Result<(), InputError> {
        let destination = |path: &Path| if is_stdout(path) { None } else { resolved(path).ok() };
        let kept = self.requested().filter(|(_, path)| *path != Path::new("/dev/null"));
        if let Some((format, path)) = kept.duplicates_by(|(_, path)| destination(path)).next() {
            let flag = format.flag();
            return Err(InputError::new(format!(
                "{flag} {}: another report goes there too",
                path.display()
            )));
        }
        for (format, path) in self.requested() {
            format.check_may_replace(path)?;
        }
        Ok(())
    }

    pub fn write(
        &self,
        render: impl Fn(ReportFormat) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        for (format, path) in self.requested() {
            let text = render(format)?;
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

    fn requested(&self) -> impl Iterator<Item = (ReportFormat, &Path)> {
        self.0.iter().map(|(format, path)| (*format, &**path))
    }
}

impl ReportFormat {
    fn flag(self) -> &'static str {
        match self {
            Self::Junit => "--junit",
            Self::Json => "--json",
            Self::Html => "--html",
            Self::Sarif => "--sarif",
            Self::Github => "--github",
        }
    }

    /// Returns the text that every report in this format begins with.
    fn prefix(self) -> &'static str {
        match self {
            Self::Junit => {
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"chipless\""
            }
            Self::Json => "{\n  \"version\": 1,\n  \"exitStatus\"",
            Self::Sarif => {
                "{\n  \"version\": \"2.1.0\",\n  \"properties\": {\n    \"madeBy\": \"chipless\""
            }
            Self::Github => "::debug::chipless check\n",
            Self::Html => {
                "<!doctype html>\n<html lang=en><meta charset=utf-8><title>chipless</title>"
            }
        }
    }

    /// Allows only an empty file or an earlier report to be replaced, so that no input is lost.
    fn check_may_replace(self, path: &Path) -> Result<(), InputError> {
        if is_stdout(path) || is_a_stream(path) {
            return Ok(());
        }
        let prefix = self.prefix().as_bytes();
        let why = match read_start(path, prefix.len()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Ok(start) if start.is_empty() || start == prefix => return Ok(()),
            Ok(_) => "this would replace a file that is no such report. Name another, or delete it"
                .into(),
            Err(error) => error.to_string(),
        };
        Err(InputError::new(format!("{} {}: {why}", self.flag(), path.display())))
    }
}

fn read_start(path: &Path, length: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(resolved(path)?)?.take(length as u64).read_to_end(&mut start)?;
    Ok(start)
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name))
}
