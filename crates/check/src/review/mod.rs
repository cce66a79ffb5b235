//! A review holds what `chipless check` found out about one document. `text.rs` prints it.

mod problem;
mod text;

use std::fmt::Display;

use chipless_core::input::{Document, InputError, Place};
use chipless_engine::{report::Mark, scenario::Scenario};
use itertools::Itertools;
pub(crate) use problem::Problem;
use problem::Severity;

use crate::accelerators;

#[derive(Default)]
pub struct Review {
    pub(crate) title: String,
    place: Option<Place>,
    wants_accelerators: bool,
    skip_reason: Option<String>,
    read_error: Option<InputError>,
    remarks: Vec<Remark>,
    problems: Vec<Problem>,
}

/// A line of a review that is neither an error nor a warning.
#[derive(PartialEq)]
struct Remark {
    kind: RemarkKind,
    text: String,
}

/// Remarks are printed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RemarkKind {
    NeededHardware,
    DryRunResult,
    Unchecked,
    Assumption,
    MinorAssumption,
}

impl Review {
    pub(crate) fn of(document: &Document) -> Self {
        let paths = ["kind", "metadata.name", "metadata.generateName", "cluster_name"];
        let title =
            paths.into_iter().filter_map(|path| document.get(path)?.as_str()).take(2).join(" ");
        let title = if title.is_empty() { "a document".into() } else { title };
        // Scenarios and fleets mention accelerators too, but `chipless run` checks those.
        let wants_accelerators = !Scenario::is_intended_as_scenario(document)
            && document.get("pools").is_none()
            && accelerators::are_wanted_by(document);
        Self { title, place: Some(document.place().clone()), wants_accelerators, ..Self::default() }
    }

    pub(crate) fn unreadable(title: String, error: InputError) -> Self {
        Self { title, read_error: Some(error), ..Self::default() }
    }

    pub(crate) fn skipped(self, why: String) -> Self {
        Self { skip_reason: Some(why), ..self }
    }

    pub(crate) fn add_needed_hardware(&mut self, hardware: impl Display) {
        self.add_remark(RemarkKind::NeededHardware, hardware);
    }

    pub(crate) fn add_dry_run_result(&mut self, result: impl Display) {
        self.add_remark(RemarkKind::DryRunResult, result);
    }

    /// Says why the workload could not be checked. The review can then no longer pass.
    pub(crate) fn mark_unchecked(&mut self, why: impl Display) {
        self.add_remark(RemarkKind::Unchecked, why);
    }

    /// Marks the workload as unchecked if it asks for accelerators. Any other workload is assumed
    /// to fit, because ordinary machines are easy to get.
    pub(crate) fn mark_unchecked_if_accelerated(&mut self, why: impl Display) {
        if self.wants_accelerators {
            self.mark_unchecked(why);
        } else {
            self.add_assumption(format!("it fits, though {why}"));
        }
    }

    /// Adds an assumption that could change the verdict. It is always shown.
    pub(crate) fn add_assumption(&mut self, what: impl Display) {
        self.add_remark(RemarkKind::Assumption, what);
    }

    /// Adds an assumption that is unlikely to change the verdict. Only `--verbose` shows it.
    pub(crate) fn add_minor_assumption(&mut self, what: impl Display) {
        self.add_remark(RemarkKind::MinorAssumption, format!("assumed that {what}"));
    }

    pub(crate) fn add_problem(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    /// Adds an error for something that the API server or KubeRay would refuse.
    pub(crate) fn add_refusal(&mut self, refusal: &InputError) {
        let Some(place) = refusal.place().or(self.place.as_ref()).cloned() else { return };
        let fix = refusal
            .fix()
            .unwrap_or("correct this field: as it stands, the cluster refuses the object");
        self.add_problem(Problem {
            severity: Severity::Error,
            place,
            cause: refusal.cause().into(),
            fix: fix.into(),
        });
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    pub(crate) fn is_unchecked(&self) -> bool {
        self.remarks.iter().any(|remark| remark.kind == RemarkKind::Unchecked)
    }

    /// Returns the review without its minor assumptions.
    pub fn brief(mut self) -> Self {
        self.remarks.retain(|remark| remark.kind != RemarkKind::MinorAssumption);
        self
    }

    fn add_remark(&mut self, kind: RemarkKind, text: impl Display) {
        let remark = Remark { kind, text: text.to_string() };
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    fn count(&self, severity: Severity) -> usize {
        self.problems.iter().filter(|problem| problem.severity == severity).count()
    }

    fn mark(&self) -> Mark {
        if self.read_error.is_some() {
            Mark::Bad
        } else if self.skip_reason.is_some() {
            if self.wants_accelerators { Mark::Unchecked } else { Mark::Skip }
        } else if self.has_errors() {
            Mark::Fail
        } else if self.is_unchecked() {
            Mark::Unchecked
        } else if self.count(Severity::Warning) > 0 {
            Mark::Warn
        } else {
            Mark::Pass
        }
    }
}

/// The reviews of one `chipless check`.
#[derive(Default)]
pub struct Reviews(pub Vec<Review>);

impl Reviews {
    pub fn exit_status(&self, is_strict: bool) -> u8 {
        if self.count(Mark::Bad) > 0 || self.count(Mark::Skip) == self.0.len() {
            return 2;
        }
        let fails_if_strict = self.count(Mark::Warn) + self.count(Mark::Unchecked) > 0;
        u8::from(self.count(Mark::Fail) > 0 || (is_strict && fails_if_strict))
    }

    fn count(&self, mark: Mark) -> usize {
        self.0.iter().filter(|review| review.mark() == mark).count()
    }
}
