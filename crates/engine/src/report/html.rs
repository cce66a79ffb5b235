//! Writes a report as one HTML page, which needs no other file and runs no script.

use std::{cmp::Reverse, fmt, fmt::Formatter};

use chipless_core::units::HumanDuration;
use html_escape::encode_safe as escaped;
use itertools::Itertools;

use super::{Outcome, Report, Verdict, chart};

impl Report {
    pub fn html(&self) -> String {
        let worst_first =
            self.outcomes.iter().sorted_by_key(|outcome| Reverse(outcome.exit_status()));
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><title>chipless</title>\n\
             <style>\n{}</style>\n<h1>{}</h1>\n{}<hr><pre>{}</pre>\n</html>\n",
            include_str!("page.css"),
            escaped(&self.headline().to_string()),
            worst_first.map(|outcome| fmt::from_fn(|f| section(outcome, f))).format(""),
            escaped(self.invariant_summary().to_string().trim_end()),
        )
    }
}

fn section(outcome: &Outcome, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "<h2><b class={0}>{0}</b>{1}</h2>", outcome.verdict, escaped(&outcome.name))?;
    for failure in outcome.failures() {
        writeln!(f, "<p>{}: {}</p>", escaped(&failure.title()), escaped(&failure.seen))?;
    }
    if !outcome.history.is_empty() {
        chart::write(outcome, f)?;
    }
    let open = if outcome.verdict == Verdict::Skipped || outcome.history.is_empty() {
        " open"
    } else {
        ""
    };
    let summary =
        format!("{} on {}, with every event", HumanDuration(outcome.elapsed), outcome.backend);
    let text = format!("{}\n\n{}", outcome.details(), outcome.timeline.iter().format("\n"));
    writeln!(
        f,
        "<details{open}><summary>{summary}</summary><pre>{}</pre></details>",
        escaped(text.trim_matches('\n'))
    )
}
