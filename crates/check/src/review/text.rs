//! Prints reviews and their summary for the terminal. The alternate form, `{:#}`, adds colour.

use std::{
    fmt,
    fmt::{Display, Formatter},
};

use chipless_core::units::{counted, indented, one_line};
use chipless_engine::report::Mark;
use clap::builder::styling::{AnsiColor, Style};
use itertools::Itertools;

use super::{Problem, RemarkKind, Review, Reviews, Severity};

const PLAIN: Style = Style::new();
const HIGHLIGHTED: Style = AnsiColor::Yellow.on_default().bold();

impl Display for Review {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.mark().fmt(f)?;
        f.write_str(&one_line(&self.title))?;
        if let Some(place) = &self.place {
            write!(f, "  ({})", one_line(&place.to_string()))?;
        }
        if let Some(why) = &self.skip_reason {
            write!(f, ": {why}")?;
        }
        writeln!(f)?;
        if let Some(error) = &self.read_error {
            writeln!(f, "      {}", indented(&error.to_string(), 6))?;
        }
        for remark in self.remarks.iter().sorted_by_key(|remark| remark.kind) {
            let (label, style) = match remark.kind {
                RemarkKind::NeededHardware => ("needs", PLAIN),
                RemarkKind::DryRunResult => ("plays", PLAIN),
                RemarkKind::Unchecked => ("unknown", HIGHLIGHTED),
                RemarkKind::Assumption => ("assumes", HIGHLIGHTED),
                RemarkKind::MinorAssumption => ("note", PLAIN),
            };
            write_field(f, label, style, &remark.text)?;
        }
        for Problem { severity, place, cause, fix } in &self.problems {
            let label = match severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            write_field(f, label, PLAIN, &format!("{place}: {cause}\nfix: {fix}"))?;
        }
        Ok(())
    }
}

fn write_field(f: &mut Formatter<'_>, label: &str, style: Style, text: &str) -> fmt::Result {
    let style = if f.alternate() { style } else { PLAIN };
    writeln!(f, "      {style}{label:<9}{style:#}{}", indented(text, 15))
}

/// Prints the summary that follows the reviews.
impl Display for Reviews {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let found = |severity| self.0.iter().map(|review| review.count(severity)).sum::<usize>();
        match self.count(Mark::Pass) + self.count(Mark::Warn) + self.count(Mark::Fail) {
            0 => write!(f, "Nothing could be checked")?,
            checked => write!(
                f,
                "{} checked: {}, {}",
                counted(checked, "workload"),
                counted(found(Severity::Error), "error"),
                counted(found(Severity::Warning), "warning")
            )?,
        }
        for (mark, what) in
            [(Mark::Unchecked, "unchecked"), (Mark::Skip, "skipped"), (Mark::Bad, "unreadable")]
        {
            if self.count(mark) > 0 {
                write!(f, "; {} {what}", self.count(mark))?;
            }
        }
        writeln!(f)
    }
}
