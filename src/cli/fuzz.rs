//! `chipless fuzz` plays generated scenarios, and reports the failures that it finds.

use std::{env, path::PathBuf, time::Instant};

use chipless_cluster::{hollow::HollowBackend, runtime};
use chipless_core::{
    driver::{BackendName, Error},
    input::InputError,
    units::{HumanDuration, counted, one_line, shell_word},
};
use chipless_engine::backend::Backend;
use chipless_sim::{
    backend::Sim,
    fuzz::{CaseGenerator, CaseLength, Fixture, Runner, Search, SearchStats},
    model::Policy,
};
use clap::Args;
use itertools::Itertools;

use super::{
    finding_files,
    flags::{BuildFlags, SoftwareFlags, backend_parser},
    fleet_file,
    output::print,
    progress::Progress,
};

const BACKENDS: [(BackendName, &str); 2] = [
    (BackendName::Sim, "The model, on every core"),
    (BackendName::Hollow, "The real operator and autoscaler, on one control plane"),
];

#[derive(Args)]
pub struct FuzzArgs {
    /// Keep the RayCluster or the launcher file that is here, and vary only what happens to it
    manifest: Option<PathBuf>,

    /// Its fleet, in place of one derived from it
    #[arg(long, value_name = "FILE", requires = "manifest")]
    fleet: Option<PathBuf>,

    /// How many cases, in all shards together
    /// [default: 1000, 20 on hollow, or any number with --for]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,

    /// Start no case after this long
    #[arg(long = "for", value_name = "DURATION")]
    budget: Option<HumanDuration>,

    /// Decides every case
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,

    /// Play only every Nth case, from the Ith. I counts from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = parse_shard)]
    shard: Shard,

    /// Where to play them
    #[arg(long, short, default_value = "sim", value_parser = backend_parser(&BACKENDS))]
    backend: BackendName,

    /// Play each case on sim and hollow, and look for disagreements
    #[arg(long, conflicts_with = "backend")]
    differential: bool,

    /// Replay each finding of sim on hollow
    #[arg(long, conflicts_with = "differential")]
    confirm: bool,

    /// Make findings of the known defects too
    #[arg(long, conflicts_with = "differential")]
    all: bool,

    /// The most runs on hollow that shrinking one finding may take
    #[arg(long, default_value_t = 30, value_name = "N")]
    shrink_runs: usize,

    /// The autoscaler that sim models
    #[arg(long, default_value = "ray")]
    policy: Policy,

    /// The folder for the findings, or - to print them
    #[arg(long, value_name = "FOLDER", default_value = "findings")]
    out: PathBuf,

    #[command(flatten)]
    software: SoftwareFlags,
    #[command(flatten)]
    builds: BuildFlags,
}

#[derive(Clone, Copy)]
struct Shard {
    index: u64,
    count: usize,
}

impl FuzzArgs {
    pub fn run(self) -> anyhow::Result<u8> {
        self.check_flags()?;
        runtime::catch_signals()?;
        let mut hollow = HollowBackend::new(self.builds.toolchain()?);
        let override_stack = |stack| self.software.apply_to(stack);
        let mut real = Some((&mut hollow as &mut dyn Backend, &override_stack as _));
        let runner = Runner {
            sim: Sim::new(self.policy),
            real: if self.searches_on_hollow() { real.take() } else { None },
            is_differential: self.differential,
            was_interrupted: runtime::was_interrupted,
        };
        let mut search = Search::new(self.generator()?, runner);

        let began = Instant::now();
        // An error, such as Ctrl-C, is returned only after the findings so far are saved.
        let played = self.play(&mut search);
        print(format_args!("{}{}\n", search.stats, self.summary(&search, began)))?;

        let mut findings = search.findings(self.all, self.shrink_runs);
        if self.confirm && !self.searches_on_hollow() {
            search.runner.real = real;
        }
        for finding in &mut findings {
            let confirmed = finding.confirm(&mut search.runner);
            finding_files::save(finding, &self.out, &self.software_args())?;
            confirmed?;
        }
        print(format_args!("\n{}\n", counted(findings.len(), "finding")))?;
        if search.stats.known > 0 && !self.all {
            suggest_all_flag()?;
        }
        played?;
        if search.stats.cases == 0 {
            print("No case was played, so this is no pass\n")?;
            return Ok(1);
        }
        Ok(if findings.is_empty() { 0 } else { 1 })
    }

    fn searches_on_hollow(&self) -> bool {
        self.differential || self.backend == BackendName::Hollow
    }

    fn check_flags(&self) -> Result<(), InputError> {
        let uses_hollow = self.searches_on_hollow() || self.confirm;
        if uses_hollow && self.policy != Policy::Ray {
            return Err(InputError::new(
                "only sim has another --policy: hollow runs the real autoscaler",
            ));
        }
        if !uses_hollow && !self.software_args().is_empty() {
            return Err(InputError::new(
                "sim models one stack: other software needs --backend hollow",
            ));
        }
        Ok(())
    }

    /// Returns the flags that choose the software that hollow runs.
    fn software_args(&self) -> Vec<String> {
        [self.software.to_args(), self.builds.to_args()].concat()
    }

    fn generator(&self) -> Result<CaseGenerator, InputError> {
        let length = if self.searches_on_hollow() { CaseLength::Short } else { CaseLength::Long };
        Ok(CaseGenerator { fixture: self.fixture()?.map(Into::into), length, seed: self.seed })
    }

    fn fixture(&self) -> Result<Option<Fixture>, InputError> {
        let Some(manifest) = &self.manifest else { return Ok(None) };
        let (fixture, assumptions) = Fixture::load(manifest, self.fleet.as_deref())?;
        if fixture.is_on_vms() && self.backend != BackendName::Hollow {
            return Err(InputError::new("sim cannot play a launcher file: use --backend hollow"));
        }
        fleet_file::log_assumptions(&assumptions);
        Ok(Some(fixture))
    }

    fn case_count(&self) -> u64 {
        match self.cases {
            Some(cases) => cases,
            None if self.budget.is_some() => u64::MAX,
            None if self.searches_on_hollow() => 20,
            None => 1000,
        }
    }

    /// Plays this shard's cases in batches, until the cases or the time run out.
    fn play(&self, search: &mut Search<'_>) -> Result<(), Error> {
        let batch_size = if self.searches_on_hollow() { 1 } else { 256 };
        let indices = (self.shard.index..self.case_count()).step_by(self.shard.count);
        let began = Instant::now();
        let mut progress = Progress::new();
        for batch in &indices.chunks(batch_size) {
            if self.budget.is_some_and(|budget| began.elapsed() >= budget.0) {
                break;
            }
            let played = search.play(&batch.collect_vec());
            progress.show(self.summary(search, began));
            if runtime::was_interrupted() {
                return Err(Error::Interrupted);
            }
            played?;
        }
        Ok(())
    }

    /// Returns a line that says how many cases were played, in what time, and how they ended.
    fn summary(&self, search: &Search<'_>, began: Instant) -> String {
        let SearchStats { cases, known, new, .. } = &search.stats;
        let results = if self.differential {
            format!("sim and hollow agreed on {}, and disagreed on {new}", cases - new)
        } else if search.generator.fixture.as_ref().is_some_and(|fixture| fixture.is_on_vms()) {
            format!("{} passed, {new} failed, whether by known defects or by new ones", cases - new)
        } else {
            format!(
                "{} passed, {known} met known defects of Ray and KubeRay, \
                 {new} failed in a new way",
                cases - known - new
            )
        };
        format!("{} in {}: {results}", counted(*cases, "case"), HumanDuration(began.elapsed()))
    }
}

fn suggest_all_flag() -> anyhow::Result<()> {
    let args = env::args_os().skip(1).map(|arg| shell_word(&arg.to_string_lossy())).join(" ");
    print(format_args!(
        "Known defects are no finding. To get short scenarios that show them, \
         run: chipless {} --all\n",
        one_line(&args)
    ))
}

fn parse_shard(text: &str) -> Result<Shard, &'static str> {
    if let Some((index, count)) = text.split_once('/')
        && let (Ok(index), Ok(count)) = (index.parse(), count.parse())
        && index < count as u64
    {
        return Ok(Shard { index, count });
    }
    Err("write it as I/N, with I from 0 to N-1")
}
