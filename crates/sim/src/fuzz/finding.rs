//! Describes a shrunk failing case to the user, and confirms it on the real software.

use std::{fmt, sync::Arc};

use chipless_core::{driver::Error, units::one_line};
use chipless_engine::report::Outcome;
use itertools::Itertools;

use super::{
    Case, Runner,
    cause::{Experiment, FailureCause, Symptom},
};
use crate::{backend::Sim, model::Defects};

/// The order of events on a real backend differs from run to run, as it does from seed to seed.
const CONFIRMING_RUNS: u64 = 3;

/// A shrunk case that fails, with its cause.
pub struct Finding {
    pub case: Case,
    pub(super) cause: FailureCause,
    pub(super) outcome: Arc<Outcome>,
    /// sim's outcome, if `outcome` is from the real software.
    prediction: Option<Arc<Outcome>>,
    confirmation: Confirmation,
}

/// Where a finding has been seen.
enum Confirmation {
    /// Only sim has played it.
    Predicted,
    /// A known defect fails first, so sim shows it only with the slice-aware policy.
    Masked,
    /// Only the real software shows it.
    Real,
    /// Both sim and the real software show it.
    Confirmed,
    /// sim shows it, but the real software did what this summary says.
    Unconfirmed(String),
}

impl Finding {
    /// Creates a finding. `real` is the outcome on the real software, if sim does not show the
    /// cause.
    pub(super) fn new(
        case: Case,
        cause: FailureCause,
        real: Option<Arc<Outcome>>,
        sim: Sim,
    ) -> Self {
        let scenario = case.scenario();
        let experiment = Experiment { sim, scenario: &scenario, seed: case.seed };
        let on_sim = |defects| Arc::new(experiment.play(defects));
        let predicted = on_sim(sim.defects);
        let (outcome, prediction, confirmation) = match (real, &cause) {
            (Some(real), FailureCause::Unexplained(_)) => (real, None, Confirmation::Real),
            (Some(real), _) => (real, Some(predicted), Confirmation::Real),
            (None, FailureCause::New(symptom))
                if sim.defects == Defects::NONE
                    || Symptom::of(&predicted).as_ref() != Some(symptom) =>
            {
                (on_sim(Defects::NONE), None, Confirmation::Masked)
            }
            _ => (predicted, None, Confirmation::Predicted),
        };
        Self { case, cause, outcome, prediction, confirmation }
    }

    /// Replays sim's prediction on the real software, if the runner has a real backend.
    pub fn confirm(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        for seed in (self.case.seed..).take(CONFIRMING_RUNS as usize) {
            if matches!(self.confirmation, Confirmation::Predicted | Confirmation::Unconfirmed(_))
                && let Some(real) = runner.play_for_real(&self.case.scenario(), seed)?
            {
                self.confirmation = if Symptom::of(&real) == Symptom::of(&self.outcome) {
                    Confirmation::Confirmed
                } else {
                    Confirmation::Unconfirmed(summary(&real))
                };
            }
        }
        Ok(())
    }

    /// Returns whether only the real software shows it.
    pub fn needs_hollow(&self) -> bool {
        matches!(self.confirmation, Confirmation::Real)
    }

    /// Returns the timeline of a finding that only the real software shows, since a rerun may
    /// differ.
    pub fn real_timeline(&self) -> Option<String> {
        self.needs_hollow().then(|| format!("{}\n", self.outcome.timeline.iter().format("\n")))
    }

    /// Returns a name for its file.
    pub fn name(&self) -> String {
        match &self.cause {
            FailureCause::New(symptom) | FailureCause::Unexplained(symptom) => symptom.to_string(),
            FailureCause::Known(defect, symptom) => format!("{defect}-breaks-{symptom}"),
            FailureCause::Disagreement => "disagreement".into(),
        }
    }

    /// Returns the flags that `chipless run` needs to reproduce it.
    pub fn flags(&self) -> String {
        let more = match self.confirmation {
            Confirmation::Masked => " --policy slice-aware",
            Confirmation::Real => " --backend hollow",
            _ => "",
        };
        format!("--seed {}{more}", self.case.seed)
    }
}

/// Describes an outcome in one line.
fn summary(outcome: &Outcome) -> String {
    let groups = outcome.groups.iter().map(|counts| {
        format!(
            "{} at {} replicas, {} pods ({} ready) and {} actors",
            counts.group, counts.replicas, counts.pods, counts.ready_pods, counts.alive_actors
        )
    });
    match Symptom::of(outcome).zip(outcome.failure.as_ref()) {
        Some((symptom, failure)) => format!("{symptom}: {}", failure.seen),
        None => format!("passed, with {}", groups.format("; ")),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mark, title) = match &self.cause {
            FailureCause::New(symptom) => ("NEW", symptom.to_string()),
            FailureCause::Known(defect, symptom) => ("KNOWN", format!("{defect} breaks {symptom}")),
            FailureCause::Unexplained(symptom) => ("FAIL", symptom.to_string()),
            FailureCause::Disagreement => ("DIFF", "sim and hollow disagree".into()),
        };
        let confirmation = match &self.confirmation {
            Confirmation::Predicted | Confirmation::Masked => "predicted by sim",
            Confirmation::Real => "seen on hollow",
            Confirmation::Confirmed => "confirmed on hollow",
            Confirmation::Unconfirmed(_) => "a fault of the model",
        };
        writeln!(f, "{mark:<6}{title}  ({confirmation})")?;
        let mut field = |label: &str, text: &str| writeln!(f, "      {label:<8}{}", one_line(text));
        let scenario = self.case.scenario();
        for (number, step) in scenario.steps.iter().take(self.case.verbs().len()).enumerate() {
            field(if number == 0 { "steps" } else { "" }, &step.text)?;
        }
        field(self.outcome.backend, &summary(&self.outcome))?;
        if let Some(prediction) = &self.prediction {
            field(prediction.backend, &summary(prediction))?;
        }
        if let Confirmation::Unconfirmed(real) = &self.confirmation {
            field("hollow", real)?;
        }
        Ok(())
    }
}
