//! What `check` has to say of one document, and of them all.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use crate::{
    input::{Document, InputError, Place},
    report::Mark,
    units::counted,
};

#[derive(Default)]
pub struct Review {
    pub(super) title: String,
    place: Option<Place>,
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
}

impl Review {
    pub(super) fn of(document: &Document) -> Self {
        let words = ["kind", "metadata.name", "metadata.generateName", "cluster_name"];
        let title =
            words.into_iter().filter_map(|path| document.get(path)?.as_str()).take(2).join(" ");
        let title = if title.is_empty() { "a document".into() } else { title };
        Self { title, place: Some(document.place().clone()), ..Self::default() }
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

    pub(super) fn assume(&mut self, what: impl Display) {
        self.tell("assumes", what);
    }

    pub(super) fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// What the API server or KubeRay would refuse.
    pub(super) fn refused(&mut self, refusal: &InputError) {
        let Some(place) = refusal.place().or(self.place.as_ref()).cloned() else { return };
        let (cause, fix) = match refusal.message().split_once(": put ") {
            Some((cause, fix)) => (cause, format!("put {fix}")),
            None => (
                refusal.message(),
                "correct this field: as it stands, the cluster refuses the object".into(),
            ),
        };
        self.add(Finding { severity: Severity::Error, place, cause: cause.into(), fix });
    }

    pub(super) fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    fn was_checked(&self) -> bool {
        self.skipped.is_none() && self.unreadable.is_none()
    }
}

impl Display for Review {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mark = match () {
            () if self.unreadable.is_some() => Mark::Bad,
            () if self.skipped.is_some() => Mark::Skip,
            () if self.has(Severity::Error) => Mark::Fail,
            () if self.has(Severity::Warning) => Mark::Warn,
            () => Mark::Pass,
        };
        mark.fmt(f)?;
        f.write_str(&self.title)?;
        self.place.iter().try_for_each(|place| write!(f, "  ({place})"))?;
        self.skipped.iter().try_for_each(|why| write!(f, ": {why}"))?;
        writeln!(f)?;
        for line in self.unreadable.iter().join("").lines() {
            writeln!(f, "      {line}")?;
        }
        let mut field = |label: &str, text: &str| {
            writeln!(f, "      {label:<9}{}", text.lines().join(&format!("\n{:15}", "")))
        };
        for (label, fact) in self.facts.iter().sorted_by_key(|(label, _)| *label == "assumes") {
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
        let any = |severity| self.0.iter().any(|review| review.has(severity));
        if self.0.iter().any(|it| it.unreadable.is_some())
            || !self.0.iter().any(Review::was_checked)
        {
            return 2;
        }
        u8::from(any(Severity::Error) || (is_strict && any(Severity::Warning)))
    }
}

/// The summary that follows the reviews.
impl Display for Reviews {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let count = |is: fn(&Review) -> bool| self.0.iter().filter(|review| is(review)).count();
        let found = |severity| {
            self.0.iter().flat_map(|it| &it.findings).filter(|it| it.severity == severity).count()
        };
        match count(Review::was_checked) {
            0 => write!(f, "Nothing could be checked")?,
            checked => write!(
                f,
                "{} checked: {}, {}",
                counted(checked, "workload"),
                counted(found(Severity::Error), "error"),
                counted(found(Severity::Warning), "warning")
            )?,
        }
        let rest = [
            (count(|it| it.skipped.is_some()), "skipped"),
            (count(|it| it.unreadable.is_some()), "unreadable"),
        ];
        rest.iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, "; {count} {what}"))?;
        writeln!(f)
    }
}
