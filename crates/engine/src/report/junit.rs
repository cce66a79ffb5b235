//! Writes a report as JUnit XML, which CI systems can show.

use itertools::Itertools;
use quick_junit::{NonSuccessKind, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, Verdict};

impl Report {
    /// Returns the XML, with one test case for each scenario.
    pub fn junit(&self) -> Result<String, SerializeError> {
        let mut suite = TestSuite::new("chipless");
        suite.add_test_cases(self.outcomes.iter().map(test_case));
        let mut report = quick_junit::Report::new("chipless");
        report.add_test_suite(suite);
        report.to_string()
    }
}

fn test_case(outcome: &Outcome) -> TestCase {
    let mut status = match outcome.verdict {
        Verdict::Passed | Verdict::Known => TestCaseStatus::success(),
        Verdict::Skipped if outcome.is_a_declared_skip => TestCaseStatus::skipped(),
        Verdict::Failed | Verdict::Skipped => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Invalid | Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let headline =
        outcome.failure.as_ref().map(|failure| format!("{}: {}", failure.title(), failure.seen));
    let reason = outcome.reason.as_deref().and_then(|reason| reason.lines().next());
    status
        .set_message(headline.as_deref().or(reason).unwrap_or_default())
        .set_description(outcome.details());

    let mut case = TestCase::new(outcome.name.as_str(), status);
    case.set_classname(outcome.file.as_str());
    case.add_properties([("backend", outcome.backend), ("seed", &outcome.seed.to_string())]);
    case.add_properties([
        ("real", &*outcome.parts.real.join(", ")),
        ("fake", &*outcome.parts.fake.join(", ")),
    ]);
    case.set_system_out(format!("{outcome}\n{}\n", outcome.timeline.iter().join("\n")));
    case
}
