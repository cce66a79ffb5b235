//! Outcomes as a terminal shows them.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Event, Failure, Outcome, Report, Standing, Verdict};
use crate::{
    invariants::Invariant,
    units::{Span, clock, counted, some_of},
};

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mark = match self.verdict {
            Verdict::Passed => "PASS",
            Verdict::Known => "KNOWN",
            Verdict::Failed => "FAIL",
            Verdict::Skipped => "SKIP",
            Verdict::Invalid => "BAD",
            Verdict::Error => "ERROR",
        };
        write!(f, "{mark:<6}{}", self.name)?;
        if self.timeline.is_empty() {
            writeln!(f)?;
        } else {
            let held =
                self.invariants.values().filter(|standing| **standing == Standing::Held).count();
            writeln!(
                f,
                "  ({} on {}, {} held)",
                Span(self.elapsed),
                self.backend,
                counted(held, "invariant")
            )?;
        }
        for line in self.details().lines() {
            writeln!(f, "{}", format!("      {line}").trim_end())?;
        }
        Ok(())
    }
}

impl Outcome {
    /// All that follows the first line.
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
            let step = &failure.step;
            lines.push(failure.title());
            lines.push(field("step", &format!("{}:{}, {}", self.file, step.line, step.text)));
            lines.push(field("expected", &failure.expected));
            lines.push(field("seen", &failure.seen));
            lines.extend(
                (!failure.objects.is_empty()).then(|| field("objects", &some_of(&failure.objects))),
            );
            lines.extend(failure.hints.iter().map(|hint| field("why", hint)));
            lines.push(field("events", &failure.events.iter().join("\n")));
            lines.push(field("replay", &self.replay));
        }
        lines.join("\n")
    }
}

impl Failure {
    pub(super) fn title(&self) -> String {
        match self.invariant {
            Some(invariant) => {
                format!("{invariant} broke at {}, in step {}", clock(self.at), self.step.number)
            }
            None => format!("step {} failed at {}", self.step.number, clock(self.at)),
        }
    }
}

fn field(label: &str, text: &str) -> String {
    format!("  {label:<10}{}", text.lines().join(&format!("\n{:12}", "")))
}

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7}  {}", clock(self.at), self.text)
    }
}

/// The summary that follows the outcomes.
impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let played =
            self.outcomes.iter().filter(|outcome| !outcome.timeline.is_empty()).collect_vec();
        for (standing, label) in [
            (Standing::Broken, "broken"),
            (Standing::Held, "held"),
            (Standing::NotJudged, "not judged"),
        ] {
            // Over several scenarios, an invariant stands where it fared worst when judged.
            let overall = Invariant::ALL.into_iter().filter(|invariant| {
                let has =
                    |wanted| played.iter().any(|outcome| outcome.invariants[invariant] == wanted);
                [Standing::Broken, Standing::Held, Standing::NotJudged]
                    .into_iter()
                    .find(|&wanted| has(wanted))
                    == Some(standing)
            });
            let names = overall.map(|invariant| invariant.to_string()).join(", ");
            if !names.is_empty() {
                writeln!(f, "{label}: {names}")?;
            }
        }
        for parts in played.iter().map(|outcome| &outcome.parts).dedup() {
            writeln!(f, "real: {}\nfake: {}", parts.real.join(", "), parts.fake.join(", "))?;
        }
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
        if self.count(Verdict::Skipped) == self.outcomes.len() {
            write!(f, ". Nothing ran, so this is no pass")?;
        }
        writeln!(f)
    }
}
