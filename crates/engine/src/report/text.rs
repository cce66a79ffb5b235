//! Prints outcomes and their summary for the terminal.

use std::{
    collections::BTreeSet,
    fmt,
    fmt::{Display, Formatter},
};

use chipless_core::units::{HumanDuration, clock, counted, indented, one_line, short_list};
use itertools::Itertools;

use super::{Failure, InvariantStatus, Mark, Outcome, Report, Verdict};

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mark = match self.verdict {
            Verdict::Passed => Mark::Pass,
            Verdict::Known => Mark::Known,
            Verdict::Failed => Mark::Fail,
            Verdict::Skipped => Mark::Skip,
            Verdict::Invalid => Mark::Bad,
            Verdict::Error => Mark::Error,
        };
        mark.fmt(f)?;
        f.write_str(&one_line(&self.name))?;
        if !self.was_observed() {
            writeln!(f)?;
        } else {
            let held =
                self.invariants.values().filter(|status| **status == InvariantStatus::Held).count();
            writeln!(
                f,
                "  ({} on {}, {} held)",
                HumanDuration(self.elapsed),
                self.backend,
                counted(held, "invariant")
            )?;
        }
        let details = self.details();
        if !details.is_empty() {
            writeln!(f, "      {}", indented(&details, 6))?;
        }
        Ok(())
    }
}

impl Outcome {
    fn was_observed(&self) -> bool {
        !self.parts.real.is_empty()
    }

    /// Returns the text that follows the first line.
    pub(super) fn details(&self) -> String {
        let mut lines = self.notes.iter().map(|note| format!("note: {note}")).collect_vec();
        lines.extend(self.reason.clone());
        for known in &self.known_failures {
            lines.push(format!(
                "{}, a known failure: {}",
                known.failure.title(),
                known.reason.trim()
            ));
            lines.push(field("seen", &known.failure.seen));
        }
        if let Some(failure) = &self.failure {
            lines.push(failure.title());
            if let Some(step) = &failure.step {
                lines.push(field("step", &format!("{}:{}, {}", self.file, step.line, step.text)));
            }
            lines.push(field("expected", &failure.expected));
            lines.push(field("seen", &failure.seen));
            if !failure.objects.is_empty() {
                lines.push(field("objects", &short_list(&failure.objects)));
            }
            lines.extend(failure.hints.iter().map(|hint| field("why", hint)));
            lines.push(field("events", &failure.events.iter().join("\n")));
            if failure.step.is_some() {
                lines.push(field("replay", &self.replay));
            }
        }
        lines.join("\n")
    }
}

impl Failure {
    pub(super) fn title(&self) -> String {
        let at = clock(self.at);
        let number = self.step.as_ref().map(|step| step.number);
        match (&self.invariant, number) {
            (Some(invariant), Some(number)) => {
                format!("{invariant} broke at {at}, in step {number}")
            }
            (Some(invariant), None) => format!("{invariant} broke at {at}"),
            (None, Some(number)) => format!("step {number} failed at {at}"),
            (None, None) => format!("the watch failed at {at}"),
        }
    }
}

fn field(label: &str, text: &str) -> String {
    format!("  {label:<10}{}", text.lines().join(&format!("\n{:12}", "")))
}

impl Report {
    /// Lists which invariants held or broke, and which parts of the cluster were real.
    pub fn invariant_summary(&self) -> impl Display {
        fmt::from_fn(|f| self.write_invariant_summary(f))
    }

    fn write_invariant_summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let played = self.outcomes.iter().filter(|outcome| outcome.was_observed()).collect_vec();
        // An invariant is listed once, under the first of these that it has in any scenario.
        let mut listed = BTreeSet::new();
        for (status, label) in [
            (InvariantStatus::Broken, "broken"),
            (InvariantStatus::Held, "held"),
            (InvariantStatus::NotJudged, "not judged"),
        ] {
            let invariants = played.iter().flat_map(|outcome| &outcome.invariants);
            let mut names = Vec::new();
            for (invariant, _) in invariants.filter(|(_, its_status)| **its_status == status) {
                if listed.insert(invariant) {
                    names.push(invariant);
                }
            }
            names.sort();
            if !names.is_empty() {
                writeln!(f, "{label}: {}", names.iter().format(", "))?;
            }
        }
        for parts in played.iter().map(|outcome| &outcome.parts).dedup() {
            let [real, fake] = [&parts.real, &parts.fake].map(|names| one_line(&names.join(", ")));
            writeln!(f, "real: {real}\nfake: {fake}")?;
        }
        Ok(())
    }

    /// Counts the scenarios by their verdict.
    pub(super) fn headline(&self) -> impl Display {
        fmt::from_fn(|f| self.write_headline(f))
    }

    fn write_headline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let counts = Verdict::ALL
            .into_iter()
            .map(|verdict| (self.count(verdict), verdict))
            .filter(|(count, _)| *count > 0);
        let counts = counts.map(|(count, verdict)| match verdict {
            Verdict::Known => format!("{count} with known failures"),
            Verdict::Error => format!("{count} stopped by the environment"),
            _ => format!("{count} {verdict}"),
        });
        write!(f, "{}: {}", counted(self.outcomes.len(), "scenario"), counts.format(", "))?;
        let skips = self.outcomes.iter().filter(|outcome| outcome.is_an_undeclared_skip()).count();
        if skips > 0 {
            let skips = counted(skips, "skip");
            write!(f, ". The run fails, for {skips} that `backends` does not declare")?;
        } else if self.count(Verdict::Skipped) == self.outcomes.len() {
            write!(f, ". Nothing ran")?;
        }
        Ok(())
    }
}

/// Prints the summary that follows the outcomes.
impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}{}", self.invariant_summary(), self.headline())
    }
}
