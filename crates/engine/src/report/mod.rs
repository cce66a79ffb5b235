//! What came of a run, for people and for programs.

mod html;
mod junit;
mod lanes;
mod mark;
mod outcome;
mod text;

pub use mark::Mark;
pub use outcome::{
    Failure, GroupCounts, InvariantStatus, Known, Outcome, StepRef, Verdict, count_groups,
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

    /// The highest of any scenario's.
    pub fn exit_status(&self) -> u8 {
        self.outcomes.iter().map(Outcome::exit_status).max().unwrap_or(1)
    }

    pub fn json(&self) -> String {
        let counts = Verdict::ALL.map(|verdict| (verdict.to_string(), json!(self.count(verdict))));
        let summary = serde_json::Map::from_iter(counts);
        format!(
            "{:#}\n",
            json!({"version": 1, "exitStatus": self.exit_status(), "summary": summary, "scenarios": self.outcomes})
        )
    }
}
