//! Outcomes as a terminal shows them.

use std::{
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
            let held = self
                .invariants
                .values()
                .filter(|standing| **standing == InvariantStatus::Held)
                .count();
            writeln!(
                f,
                "  ({} on {}, {} held)",
                HumanDuration(self.elapsed),
                self.backend,
                counted(held, "invariant")
            )?;
        }
        match self.details().as_str() {
            "" => Ok(()),
            details => writeln!(f, "      {}", indented(details, 6)),
        }
    }
}

impl Outcome {
    fn was_observed(&self) -> bool {
        !self.parts.real.is_empty()
    }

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
            lines.push(failure.title());
            lines.extend(
                failure.step.iter().map(|step| {
                    field("step", &format!("{}:{}, {}", self.file, step.line, step.text))
                }),
            );
            lines.push(field("expected", &failure.expected));
            lines.push(field("seen", &failure.seen));
            lines.extend(
                (!failure.objects.is_empty())
                    .then(|| field("objects", &short_list(&failure.objects))),
            );
            lines.extend(failure.hints.iter().map(|hint| field("why", hint)));
            lines.push(field("events", &failure.events.iter().join("\n")));
            lines.extend(failure.step.iter().map(|_| field("replay", &self.replay)));
        }
        lines.join("\n")
    }
}

impl Failure {
    pub(super) fn title(&self) -> String {
        let (at, number) = (clock(self.at), self.step.as_ref().map(|step| step.number));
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
    /// How each invariant fared, and what was real.
    pub fn standings(&self) -> impl Display {
        fmt::from_fn(|f| self.write_standings(f))
    }

    fn write_standings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let played = self.outcomes.iter().filter(|outcome| outcome.was_observed()).collect_vec();
        for (standing, label) in [
            (InvariantStatus::Broken, "broken"),
            (InvariantStatus::Held, "held"),
            (InvariantStatus::NotJudged, "not judged"),
        ] {
            // Over several scenarios, an invariant stands where it fared worst when judged.
            let all = played.iter().flat_map(|outcome| outcome.invariants.keys()).sorted().dedup();
            let overall = all.filter(|invariant| {
                let has = |wanted| {
                    played.iter().any(|outcome| outcome.invariants.get(*invariant) == Some(&wanted))
                };
                [InvariantStatus::Broken, InvariantStatus::Held, InvariantStatus::NotJudged]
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
            let [real, fake] = [&parts.real, &parts.fake].map(|it| one_line(&it.join(", ")));
            writeln!(f, "real: {real}\nfake: {fake}")?;
        }
        Ok(())
    }
}

/// The summary that follows the outcomes.
impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_standings(f)?;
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
        match self.outcomes.iter().filter(|outcome| outcome.is_an_undeclared_skip()).count() {
            0 if self.count(Verdict::Skipped) == self.outcomes.len() => write!(f, ". Nothing ran")?,
            0 => {}
            skips => write!(
                f,
                ". The run fails, for {} that `backends` does not declare",
                counted(skips, "skip")
            )?,
        }
        writeln!(f)
    }
}
