//! A shrunk case, and what it shows.

use std::{fmt, sync::Arc};

use chipless_core::{driver::Error, units::one_line};
use chipless_engine::{player, report::Outcome};
use itertools::Itertools;

use super::{
    Case, Runner,
    cause::{Cause, Symptom},
};
use crate::{backend::Sim, model::Defects};

/// The order of events on a real backend differs from run to run, as it does from seed to seed.
const CONFIRMING_RUNS: u64 = 3;

pub struct Finding {
    pub case: Case,
    pub(super) cause: Cause,
    pub(super) outcome: Arc<Outcome>,
    /// What sim gives, where that is not `outcome`.
    prediction: Option<Arc<Outcome>>,
    confirmation: Confirmation,
}

enum Confirmation {
    Predicted,
    /// A known defect strikes first, so it takes the slice-aware policy to see it.
    Masked,
    Real,
    Confirmed,
    Unconfirmed(String),
}

impl Finding {
    /// `real` is what came of it on the real software, where sim does not show it.
    pub(super) fn new(case: Case, cause: Cause, real: Option<Arc<Outcome>>, sim: Sim) -> Self {
        let scenario = case.scenario();
        let on_sim = |defects| Arc::new(player::play(&scenario, &mut sim.with(defects), case.seed));
        let predicted = on_sim(sim.defects);
        let (outcome, prediction, confirmation) = match (real, &cause) {
            (Some(real), _) => (real, Some(predicted), Confirmation::Real),
            (None, Cause::New(symptom))
                if sim.defects == Defects::NONE
                    || Symptom::of(&predicted).as_ref() != Some(symptom) =>
            {
                (on_sim(Defects::NONE), None, Confirmation::Masked)
            }
            _ => (predicted, None, Confirmation::Predicted),
        };
        Self { case, cause, outcome, prediction, confirmation }
    }

    /// Sets a prediction against the real software.
    pub fn confirm(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        for seed in (self.case.seed..).take(CONFIRMING_RUNS as usize) {
            if matches!(self.confirmation, Confirmation::Predicted | Confirmation::Unconfirmed(_))
                && let Some(real) = runner.play_for_real(&self.case.scenario(), seed)?
            {
                self.confirmation = match Symptom::of(&real) == Symptom::of(&self.outcome) {
                    true => Confirmation::Confirmed,
                    false => Confirmation::Unconfirmed(gist(&real)),
                };
            }
        }
        Ok(())
    }

    /// Returns whether only the real software shows it.
    pub fn needs_hollow(&self) -> bool {
        matches!(self.confirmation, Confirmation::Real)
    }

    /// A run on the real software may not repeat, so its course is worth keeping.
    pub fn real_timeline(&self) -> Option<String> {
        self.needs_hollow().then(|| format!("{}\n", self.outcome.timeline.iter().format("\n")))
    }

    /// For its file.
    pub fn name(&self) -> String {
        match &self.cause {
            Cause::New(symptom) => symptom.to_string(),
            Cause::Known(defect, symptom) => format!("{defect}-breaks-{symptom}"),
            Cause::Disagreement => "disagreement".into(),
        }
    }

    /// What `chipless run` needs, beside the file, to show it again.
    pub fn flags(&self) -> String {
        let more = match self.confirmation {
            Confirmation::Masked => " --policy slice-aware",
            Confirmation::Real => " --backend hollow",
            _ => "",
        };
        format!("--seed {}{more}", self.case.seed)
    }
}

fn gist(outcome: &Outcome) -> String {
    let groups = outcome.groups.iter().map(|it| {
        format!(
            "{} at {} replicas, {} pods ({} ready) and {} actors",
            it.group, it.replicas, it.pods, it.ready_pods, it.alive_actors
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
            Cause::New(symptom) => ("NEW", symptom.to_string()),
            Cause::Known(defect, symptom) => ("KNOWN", format!("{defect} breaks {symptom}")),
            Cause::Disagreement => ("DIFF", "sim and hollow disagree".into()),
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
        field(self.outcome.backend, &gist(&self.outcome))?;
        self.prediction.iter().try_for_each(|it| field(it.backend, &gist(it)))?;
        match &self.confirmation {
            Confirmation::Unconfirmed(real) => field("hollow", real),
            _ => Ok(()),
        }
    }
}
