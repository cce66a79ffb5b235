use std::{iter::once, path::PathBuf};

use chipless_cluster::{hollow::Hollow, kept, kind::KindBackend, runtime};
use chipless_core::{driver::BackendName, input::InputError, units::shell_word};
use chipless_engine::{
    backend::Backend,
    player,
    recording::{Recorder, Replay},
    report::{Outcome, Report, Verdict},
    scenario::Scenario,
};
use chipless_sim::{
    backend::Sim,
    model::{Policy, controllers_have_work},
};
use clap::Args;
use wildmatch::WildMatch;

use super::{
    evidence,
    flags::{Existing, Making, Own, Software},
    reports::Reports,
};

/// Play scenario files, or folders of them
#[derive(Args)]
pub struct Run {
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Play only those whose name has this in it. `*` matches anything
    #[arg(long, short, value_name = "NAME")]
    filter: Vec<String>,

    /// Where to play them [default: sim, or kind on a cluster that is already up]
    #[arg(long, short)]
    backend: Option<BackendName>,

    /// Decides sim's names, delays and ties. The same seed gives the same bytes
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,

    /// The autoscaler that sim models
    #[arg(long, default_value = "ray", conflicts_with_all = ["existing", "replay"])]
    policy: Policy,

    #[command(flatten)]
    reports: Reports,

    /// Where to keep the logs, events and objects of a run that fails on a real cluster
    #[arg(long, value_name = "FOLDER", default_value = "evidence")]
    evidence: PathBuf,

    /// Keep what each run observes in this folder
    #[arg(long, value_name = "FOLDER")]
    record: Option<PathBuf>,

    /// Judge the runs that --record kept, with no cluster
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["record", "backend", "existing"])]
    replay: Option<PathBuf>,

    /// Fail a scenario even where its own `backends` say to skip it
    #[arg(long)]
    no_skip: bool,

    /// Show every event on standard error, as is always done on kind
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    software: Software,
    #[command(flatten)]
    own: Own,
    #[command(flatten)]
    making: Making,
    #[command(flatten)]
    existing: Existing,
}

impl Run {
    pub fn shows_timeline(&self) -> bool {
        self.verbose || self.backend == Some(BackendName::Kind) || self.existing.address().is_some()
    }

    pub fn run(self) -> anyhow::Result<u8> {
        self.reports.check()?;
        let console = self.reports.console();
        // Everything is read first, so that a slow run does not end in a typo.
        let mut scenarios: Vec<_> =
            self.files()?.into_iter().map(|file| (Scenario::load(&file), file)).collect();
        scenarios.retain(|(scenario, _)| scenario.as_ref().map_or(true, |it| self.selects(it)));
        if scenarios.is_empty() {
            return Err(InputError::new("no scenario has such a name").into());
        }
        let mut backend = self.backend()?;
        let mut report = Report::default();
        let (bad, good): (Vec<_>, Vec<_>) =
            scenarios.into_iter().partition(|(scenario, _)| scenario.is_err());
        for (scenario, file) in bad.into_iter().chain(good) {
            let outcome = match scenario {
                Ok(scenario) if runtime::was_interrupted() => {
                    Outcome::new(&scenario, backend.name(), self.seed).interrupted()
                }
                Ok(scenario) => self.play(scenario, backend.as_mut()),
                Err(error) => Outcome::invalid(&file, backend.name(), self.seed, error.to_string()),
            };
            console.show(&outcome)?;
            report.outcomes.push(outcome);
        }
        drop(backend);
        console.print(format_args!("\n{report}"))?;
        self.reports.write(&report)?;
        Ok(if runtime::was_interrupted() { runtime::INTERRUPTED } else { report.exit_status() })
    }

    fn selects(&self, scenario: &Scenario) -> bool {
        let matches = |part: &String| WildMatch::new(&format!("*{part}*")).matches(&scenario.name);
        self.filter.is_empty() || self.filter.iter().any(matches)
    }

    fn files(&self) -> Result<Vec<PathBuf>, InputError> {
        let mut files = Vec::new();
        for path in &self.paths {
            let found = if path.is_dir() { Scenario::files_in(path)? } else { vec![path.clone()] };
            if found.is_empty() {
                return Err(InputError::new(format!("there is no scenario in {}", path.display())));
            }
            files.extend(found);
        }
        Ok(files)
    }

    fn backend(&self) -> anyhow::Result<Box<dyn Backend>> {
        let backend = self.bare_backend()?;
        Ok(match self.record.clone() {
            Some(folder) => Box::new(Recorder { backend, folder }),
            None => backend,
        })
    }

    fn bare_backend(&self) -> anyhow::Result<Box<dyn Backend>> {
        let refuse = |message| Err(InputError::new(message).into());
        let has_swaps = !self.software.swaps().is_empty();
        match (self.backend, self.existing.address()) {
            (Some(BackendName::Hollow | BackendName::Kind), _) if self.policy != Policy::Ray => {
                refuse("only sim has another --policy: the other backends run the real autoscaler")
            }
            (Some(BackendName::Hollow), None) => {
                Ok(Box::new(Hollow::new(self.own.toolchain()?, controllers_have_work)))
            }
            (Some(BackendName::Kind), None) => {
                Ok(Box::new(KindBackend::new(self.making.options(&self.software, &self.own)?)))
            }
            _ if !self.own.given().is_empty() => {
                refuse("your own builds run only on a cluster that --backend hollow or kind makes")
            }
            (Some(BackendName::Sim | BackendName::Hollow), Some(_)) => refuse(
                "this backend runs on no cluster of yours: leave out --backend, or --kubeconfig and --context",
            ),
            (_, Some(_)) if has_swaps => {
                refuse("a cluster that is up has its images already: give --image to `chipless up`")
            }
            (_, Some(address)) => Ok(Box::new(kept::connect(&address)?)),
            (_, None) => match self.replay.clone() {
                Some(folder) => Ok(Box::new(Replay { folder })),
                None => Ok(Box::new(Sim::new(self.policy))),
            },
        }
    }

    fn play(&self, mut scenario: Scenario, backend: &mut dyn Backend) -> Outcome {
        scenario.stack = self.software.over(scenario.stack);
        let mut outcome = player::play(&scenario, backend, self.seed);
        evidence::keep(&self.evidence, &scenario, &mut outcome);
        if self.no_skip && outcome.verdict == Verdict::Skipped {
            (outcome.verdict, outcome.is_a_declared_skip) = (Verdict::Failed, false);
        }
        let mut flags = [self.software.given(), self.existing.given()].concat();
        flags.extend(
            self.replay.iter().map(|it| format!("--replay {}", shell_word(&it.to_string_lossy()))),
        );
        match self.backend {
            Some(BackendName::Hollow) => {
                flags.extend(once("--backend hollow".into()).chain(self.own.given()))
            }
            Some(BackendName::Kind) => flags.extend(
                once("--backend kind".into()).chain(self.making.given()).chain(self.own.given()),
            ),
            _ if self.policy == Policy::SliceAware => flags.push("--policy slice-aware".into()),
            Some(BackendName::Sim) | None => {}
        }
        outcome.replay.extend(flags.iter().map(|flag| format!(" {flag}")));
        outcome
    }
}
