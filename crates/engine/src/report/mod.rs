//! Reports show the outcomes of a run: as text and HTML for people, and as JSON and JUnit XML for
//! programs.

mod chart;
mod html;
mod junit;
mod lanes;
mod mark;
mod outcome;
mod text;

pub use mark::Mark;
pub use outcome::{
    Failure, GroupCounts, InvariantStatus, Outcome, SeenKnownFailure, StepRef, Verdict,
    count_groups,
};
use serde_json::json;

/// The outcomes of one `chipless run`.
#[derive(Default)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.verdict == verdict).count()
    }

    /// Returns the highest exit status of any scenario.
    pub fn exit_status(&self) -> u8 {
        self.outcomes.iter().map(Outcome::exit_status).max().unwrap_or(1)
    }

    pub fn json(&self) -> String {
        let counts = Verdict::ALL.map(|verdict| (verdict.to_string(), json!(self.count(verdict))));
        let summary = serde_json::Map::from_iter(counts);
        let report = json!({
            "version": 1,
            "exitStatus": self.exit_status(),
            "summary": summary,
            "scenarios": self.outcomes,
        });
        format!("{report:#}\n")
    }
}
