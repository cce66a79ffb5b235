//! `chipless run` plays scenario files on a backend, and reports their outcomes.

use std::path::PathBuf;

use chipless_cluster::{hollow::HollowBackend, kept, kind::KindBackend, runtime};
use chipless_core::{driver::BackendName, input::InputError};
use chipless_engine::{
    backend::Backend,
    player,
    recording::{Recorder, Replay},
    report::{Outcome, Report, Verdict},
    scenario::Scenario,
};
use chipless_sim::{backend::Sim, model::Policy};
use clap::{Args, ValueEnum};
use wildmatch::WildMatch;

use super::{
    evidence,
    flags::{BuildFlags, KindFlags, KubeconfigFlags, ReportFlags, SoftwareFlags, flag},
};

#[derive(Args)]
pub struct RunArgs {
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
    reports: ReportFlags,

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
    software: SoftwareFlags,
    #[command(flatten)]
    builds: BuildFlags,
    #[command(flatten)]
    kind: KindFlags,
    #[command(flatten)]
    existing_cluster: KubeconfigFlags,
}

type LoadedScenario = Result<Scenario, InputError>;

impl RunArgs {
    pub fn shows_timeline(&self) -> bool {
        self.verbose
            || self.backend == Some(BackendName::Kind)
            || self.existing_cluster.kubeconfig_ref().is_some()
    }

    pub fn run(self) -> anyhow::Result<u8> {
        self.reports.files().check()?;
        let console = self.reports.files().console();
        let scenarios = self.load_scenarios()?;
        let mut backend = self.backend()?;
        if let Some(folder) = self.record.clone() {
            backend = Box::new(Recorder { backend, folder });
        }
        let mut report = Report::default();
        for (file, scenario) in scenarios {
            let outcome = match scenario {
                Ok(scenario) if runtime::was_interrupted() => {
                    Outcome::new(&scenario, backend.name(), self.seed).interrupted()
                }
                Ok(scenario) => self.play(scenario, backend.as_mut()),
                Err(error) => Outcome::invalid(&file, backend.name(), self.seed, error.to_string()),
            };
            console.print_coloured(&outcome)?;
            report.outcomes.push(outcome);
        }
        // This deletes any cluster that the backend made, so that the summary is printed last.
        drop(backend);
        console.print(format_args!("\n{report}"))?;
        self.reports.write(&report)?;
        Ok(if runtime::was_interrupted() { runtime::INTERRUPTED } else { report.exit_status() })
    }

    /// Reads the selected files before any is played. The invalid ones come first, so that a typo
    /// does not show only at the end of a slow run.
    fn load_scenarios(&self) -> Result<Vec<(PathBuf, LoadedScenario)>, InputError> {
        let mut scenarios = Vec::new();
        for file in self.files()? {
            match Scenario::load(&file) {
                Ok(scenario) if !self.matches_filter(&scenario) => {}
                loaded => scenarios.push((file, loaded)),
            }
        }
        if scenarios.is_empty() {
            return Err(InputError::new("no scenario has such a name"));
        }
        scenarios.sort_by_key(|(_, scenario)| scenario.is_ok());
        Ok(scenarios)
    }

    fn matches_filter(&self, scenario: &Scenario) -> bool {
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

    /// Returns the backend that the flags select, and refuses flags that contradict it.
    fn backend(&self) -> anyhow::Result<Box<dyn Backend>> {
        let refuse = |message| Err(InputError::new(message).into());
        let has_swaps = !self.software.image_swaps().is_empty();
        match (self.backend, self.existing_cluster.kubeconfig_ref()) {
            (Some(BackendName::Hollow | BackendName::Kind), _) if self.policy != Policy::Ray => {
                refuse("only sim has another --policy: the other backends run the real autoscaler")
            }
            (Some(BackendName::Hollow), None) => {
                Ok(Box::new(HollowBackend::new(self.builds.toolchain()?)))
            }
            (Some(BackendName::Kind), None) => {
                Ok(Box::new(KindBackend::new(self.kind.options(&self.software, &self.builds)?)))
            }
            _ if self.builds.is_given() => {
                refuse("your own builds run only on a cluster that --backend hollow or kind makes")
            }
            (Some(BackendName::Sim | BackendName::Hollow), Some(_)) => refuse(
                "this backend runs on no cluster of yours: \
                 leave out --backend, or --kubeconfig and --context",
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
        scenario.stack = self.software.apply_to(scenario.stack);
        scenario.stack.omits_kuberay &= !self.builds.names_an_operator();
        let mut outcome =
            player::play_in_detail(&scenario, backend, self.seed, self.reports.detail());
        evidence::save(&self.evidence, &scenario, &mut outcome);
        if self.no_skip && outcome.verdict == Verdict::Skipped {
            outcome.verdict = Verdict::Failed;
            outcome.is_a_declared_skip = false;
        }
        for arg in self.replay_args() {
            outcome.replay += &format!(" {arg}");
        }
        outcome
    }

    /// Returns the flags that play a scenario again in the same way, other than `--seed`.
    fn replay_args(&self) -> Vec<String> {
        let mut args = self.software.to_args();
        args.extend(self.existing_cluster.to_args());
        if let Some(folder) = &self.replay {
            args.push(flag("replay", folder.display()));
        }
        match self.backend {
            Some(BackendName::Hollow) => {
                args.push(flag("backend", BackendName::Hollow));
                args.extend(self.builds.to_args());
            }
            Some(BackendName::Kind) => {
                args.push(flag("backend", BackendName::Kind));
                args.extend(self.kind.to_args());
                args.extend(self.builds.to_args());
            }
            Some(BackendName::Sim) | None => {
                if self.policy != Policy::Ray
                    && let Some(policy) = self.policy.to_possible_value()
                {
                    args.push(flag("policy", policy.get_name()));
                }
            }
        }
        args
    }
}
