//! What `check` has to say of one document, and of them all.

use std::{
    fmt,
    fmt::{Display, Formatter},
};

use chipless_core::{
    input::{Document, InputError, Place},
    units::{counted, indented, one_line},
};
use chipless_engine::{report::Mark, scenario::Scenario};
use clap::builder::styling::{AnsiColor, Style};
use itertools::Itertools;

use crate::accelerators;

// The labels of what was not checked, from the gravest down.
const UNKNOWN: &str = "unknown";
const ASSUMES: &str = "assumes";
const NOTE: &str = "note";

#[derive(Default)]
pub struct Review {
    pub(super) title: String,
    place: Option<Place>,
    wants_accelerators: bool,
    skipped: Option<String>,
    unreadable: Option<InputError>,
    /// Each with its label.
    facts: Vec<(&'static str, String)>,
    findings: Vec<Finding>,
}

pub struct Finding {
    severity: Severity,
    place: Place,
    cause: String,
    fix: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Error,
}

impl Finding {
    pub(super) fn error(at: &Document, cause: impl Display, fix: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            place: at.place().clone(),
            cause: cause.to_string(),
            fix: fix.to_string(),
        }
    }

    pub(super) fn warning(at: &Document, cause: impl Display, fix: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(at, cause, fix) }
    }

    pub(super) fn warning_of(error: &InputError, object: &Document, fix: &str) -> Self {
        let place = error.place().unwrap_or(object.place()).clone();
        Self { place, ..Self::warning(object, error.message(), fix) }
    }
}

impl Review {
    pub(super) fn of(document: &Document) -> Self {
        let words = ["kind", "metadata.name", "metadata.generateName", "cluster_name"];
        let title =
            words.into_iter().filter_map(|path| document.get(path)?.as_str()).take(2).join(" ");
        let title = if title.is_empty() { "a document".into() } else { title };
        // A scenario may hold manifests, and `run` is what checks those.
        let wants_accelerators = !Scenario::is_meant(document)
            && document.get("pools").is_none()
            && accelerators::are_wanted_by(document);
        Self { title, place: Some(document.place().clone()), wants_accelerators, ..Self::default() }
    }

    pub(super) fn unreadable(title: String, error: InputError) -> Self {
        Self { title, unreadable: Some(error), ..Self::default() }
    }

    pub(super) fn skipped(self, why: String) -> Self {
        Self { skipped: Some(why), ..self }
    }

    pub(super) fn tell(&mut self, label: &'static str, fact: impl Display) {
        let fact = (label, fact.to_string());
        if !self.facts.contains(&fact) {
            self.facts.push(fact);
        }
    }

    /// Why its fit could not be judged.
    pub(super) fn unchecked(&mut self, why: impl Display) {
        self.tell(UNKNOWN, why);
    }

    /// The same for a workload that asks for accelerators. For any other, machines are easy to come by.
    pub(super) fn doubt(&mut self, why: impl Display) {
        match self.wants_accelerators {
            true => self.unchecked(why),
            false => self.assume(format!("it fits, though {why}")),
        }
    }

    /// Something that could change the answer.
    pub(super) fn assume(&mut self, what: impl Display) {
        self.tell(ASSUMES, what);
    }

    /// Something that hardly could.
    pub(super) fn note(&mut self, what: impl Display) {
        self.tell(NOTE, format!("assumed that {what}"));
    }

    pub(super) fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// What the API server or KubeRay would refuse.
    pub(super) fn refused(&mut self, refusal: &InputError) {
        let Some(place) = refusal.place().or(self.place.as_ref()).cloned() else { return };
        let fix = refusal
            .fix()
            .unwrap_or("correct this field: as it stands, the cluster refuses the object");
        self.add(Finding {
            severity: Severity::Error,
            place,
            cause: refusal.cause().into(),
            fix: fix.into(),
        });
    }

    pub(super) fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    pub(super) fn is_unchecked(&self) -> bool {
        self.facts.iter().any(|(label, _)| *label == UNKNOWN)
    }

    /// Without what is assumed and can hardly change the answer.
    pub fn brief(mut self) -> Self {
        self.facts.retain(|(label, _)| *label != NOTE);
        self
    }

    fn mark(&self) -> Mark {
        if self.unreadable.is_some() {
            Mark::Bad
        } else if self.skipped.is_some() {
            if self.wants_accelerators { Mark::Unchecked } else { Mark::Skip }
        } else if self.has(Severity::Error) {
            Mark::Fail
        } else if self.is_unchecked() {
            Mark::Unchecked
        } else if self.has(Severity::Warning) {
            Mark::Warn
        } else {
            Mark::Pass
        }
    }
}

impl Display for Review {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.mark().fmt(f)?;
        f.write_str(&one_line(&self.title))?;
        self.place
            .iter()
            .try_for_each(|place| write!(f, "  ({})", one_line(&place.to_string())))?;
        self.skipped.iter().try_for_each(|why| write!(f, ": {why}"))?;
        writeln!(f)?;
        if let Some(error) = &self.unreadable {
            writeln!(f, "      {}", indented(&error.to_string(), 6))?;
        }
        let mut field = |label: &str, text: &str| {
            let stands_out = f.alternate() && [UNKNOWN, ASSUMES].contains(&label);
            let style =
                if stands_out { AnsiColor::Yellow.on_default().bold() } else { Style::new() };
            writeln!(f, "      {style}{label:<9}{style:#}{}", indented(text, 15))
        };
        let rank = |label: &str| [UNKNOWN, ASSUMES, NOTE].iter().position(|it| *it == label);
        for (label, fact) in self.facts.iter().sorted_by_key(|(label, _)| rank(label)) {
            field(label, fact)?;
        }
        self.findings.iter().try_for_each(|Finding { severity, place, cause, fix }| {
            field(
                if *severity == Severity::Error { "error" } else { "warning" },
                &format!("{place}: {cause}\nfix: {fix}"),
            )
        })
    }
}

#[derive(Default)]
pub struct Reviews(pub Vec<Review>);

impl Reviews {
    pub fn exit_status(&self, is_strict: bool) -> u8 {
        if self.count(Mark::Bad) > 0 || self.count(Mark::Skip) == self.0.len() {
            return 2;
        }
        let doubts = self.count(Mark::Warn) + self.count(Mark::Unchecked);
        u8::from(self.count(Mark::Fail) > 0 || (is_strict && doubts > 0))
    }

    fn count(&self, mark: Mark) -> usize {
        self.0.iter().filter(|review| review.mark() == mark).count()
    }
}

/// The summary that follows the reviews.
impl Display for Reviews {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let found = |severity| {
            self.0.iter().flat_map(|it| &it.findings).filter(|it| it.severity == severity).count()
        };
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
