use std::{
    env, fs,
    iter::once,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Context;
use chipless_cluster::{hollow::Hollow, runtime};
use chipless_core::{
    driver::Error,
    fleet::Fleet,
    input::InputError,
    output::write_whole,
    units::{HumanDuration, counted, one_line, shell_word},
};
use chipless_engine::backend::Backend;
use chipless_sim::{
    backend::Sim,
    fuzz::{Finding, Fixture, Runner, Search, Source, Tally, Timers},
    model::{Policy, controllers_have_work},
};
use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::{
    flags::{Own, Software},
    output::print,
    progress::Progress,
};

/// Generate scenarios, and shrink those that fail to files that `chipless run` replays
///
/// Failures that come of the known defects of Ray are counted, and are no finding.
#[derive(Args)]
pub struct Fuzz {
    /// Keep the RayCluster in this file, and vary only what happens to it
    manifest: Option<PathBuf>,

    /// Its fleet, in place of one derived from it
    #[arg(long, value_name = "FILE", requires = "manifest")]
    fleet: Option<PathBuf>,

    /// How many cases, in all shards together [default: 1000, 20 on hollow, or any number with --for]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,

    /// Start no case after this long
    #[arg(long = "for", value_name = "DURATION")]
    budget: Option<HumanDuration>,

    /// Decides every case
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,

    /// Play only every Nth case, from the Ith. I counts from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = shard)]
    shard: (u64, usize),

    /// Where to play them
    #[arg(long, short, default_value = "sim")]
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
    software: Software,
    #[command(flatten)]
    own: Own,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BackendName {
    /// The model, on every core
    Sim,
    /// The real operator and autoscaler, on one control plane
    Hollow,
}

impl Fuzz {
    pub fn run(self) -> anyhow::Result<u8> {
        let is_real = self.differential || self.backend == BackendName::Hollow;
        match is_real || self.confirm {
            true if self.policy != Policy::Ray => {
                Err("only sim has another --policy: hollow runs the real autoscaler")
            }
            false if !self.given().is_empty() => {
                Err("sim models one stack: other software needs --backend hollow")
            }
            _ => Ok(()),
        }
        .map_err(InputError::new)?;
        runtime::catch_signals()?;
        let (mut hollow, restack) =
            (Hollow::new(self.own.toolchain()?, controllers_have_work), |stack| {
                self.software.over(stack)
            });
        let mut real = Some((&mut hollow as &mut dyn Backend, &restack as _));
        let runner = Runner {
            sim: Sim::new(self.policy),
            real: real.take_if(|_| is_real),
            is_differential: self.differential,
            was_interrupted: runtime::was_interrupted,
        };
        let timers = if is_real { Timers::Skippable } else { Timers::All };
        let mut search = Search::new(
            Source { fixture: self.fixture()?.map(Into::into), timers, seed: self.seed },
            runner,
        );

        let began = Instant::now();
        let played = self.play(&mut search);
        let (tally, elapsed) = (&search.tally, HumanDuration(began.elapsed()));
        print(format_args!(
            "{tally}{} in {elapsed}: {}\n",
            counted(tally.cases, "case"),
            self.fates(tally)
        ))?;

        let mut findings = search.findings(self.all, self.shrink_runs);
        search.runner.real = search.runner.real.or(real.filter(|_| self.confirm));
        for finding in &mut findings {
            let confirmed = finding.confirm(&mut search.runner);
            self.keep(finding)?;
            confirmed?;
        }
        print(format_args!("\n{}\n", counted(findings.len(), "finding")))?;
        if search.tally.known > 0 && !self.all {
            let command =
                env::args_os().skip(1).map(|word| shell_word(&word.to_string_lossy())).join(" ");
            print(format_args!(
                "Known defects are no finding. To get short scenarios that show them, run: chipless {} --all\n",
                one_line(&command)
            ))?;
        }
        played?;
        if search.tally.cases == 0 {
            print("No case was played, so this is no pass\n")?;
        }
        Ok(u8::from(!findings.is_empty() || search.tally.cases == 0))
    }

    fn given(&self) -> Vec<String> {
        [self.software.given(), self.own.given()].concat()
    }

    fn fixture(&self) -> Result<Option<Fixture>, InputError> {
        let Some(manifest) = &self.manifest else { return Ok(None) };
        let (fixture, notes) =
            Fixture::load(manifest, self.fleet.as_deref().map(Fleet::load).transpose()?)?;
        notes.iter().for_each(|note| tracing::info!("note: {note}"));
        Ok(Some(fixture))
    }

    fn play(&self, search: &mut Search<'_>) -> Result<(), Error> {
        let (usual, batch) = if search.runner.real.is_some() { (20, 1) } else { (1000, 256) };
        let cases = self.cases.unwrap_or(if self.budget.is_some() { u64::MAX } else { usual });
        let (began, mut progress) = (Instant::now(), Progress::new());
        let indices = (self.shard.0..cases).step_by(self.shard.1).chunks(batch);
        let mut in_time =
            indices.into_iter().take_while(|_| self.budget.is_none_or(|it| began.elapsed() < it.0));
        let played = in_time.try_for_each(|indices| {
            let played = search.play(&indices.collect_vec());
            progress.show(format_args!(
                "{} in {}: {}",
                counted(search.tally.cases, "case"),
                HumanDuration(began.elapsed()),
                self.fates(&search.tally)
            ));
            if runtime::was_interrupted() { Err(Error::Interrupted) } else { played }
        });
        progress.clear();
        played
    }

    fn fates(&self, tally: &Tally) -> String {
        let Tally { cases, known, new, .. } = tally;
        match self.differential {
            true => format!("sim and hollow agreed on {}, and disagreed on {new}", cases - new),
            false => format!(
                "{} passed, {known} met known defects of Ray and KubeRay, {new} failed in a new way",
                cases - known - new
            ),
        }
    }

    /// A file that is there already, and is not this very finding, stays as it is.
    fn keep(&self, finding: &Finding) -> anyhow::Result<()> {
        let is_printed = self.out == Path::new("-");
        let folder = if is_printed { Path::new("") } else { &self.out };
        let names =
            once(finding.name()).chain((2..).map(|number| format!("{}-{number}", finding.name())));
        let mut drafts = names.map(|name| {
            let path = folder.join(format!("{name}.yaml"));
            let replay = self.replay_command(finding, &path);
            let mut files = vec![(path.clone(), format!("# {replay}\n{}", finding.case))];
            files
                .extend(finding.real_timeline().map(|events| (path.with_extension("log"), events)));
            (replay, files)
        });
        let is_free = |(path, text): &(PathBuf, String)| {
            !path.exists() || fs::read_to_string(path).is_ok_and(|old| old == *text)
        };
        let draft = drafts.find(|(_, files)| is_printed || files.iter().all(is_free));
        let (replay, files) = draft.expect("there is no last number");

        print(format_args!("\n{finding}      replay  {replay}\n"))?;
        if is_printed {
            return print(format_args!("---\n{}", files[0].1));
        }
        files.iter().try_for_each(|(path, text)| {
            write_whole(path, text).with_context(|| format!("could not write {}", path.display()))
        })
    }

    fn replay_command(&self, finding: &Finding, path: &Path) -> String {
        let mut replay =
            format!("chipless run {} {}", shell_word(&path.to_string_lossy()), finding.flags());
        if finding.needs_hollow() {
            replay.extend(self.given().iter().map(|flag| format!(" {flag}")));
        }
        one_line(&replay)
    }
}

fn shard(text: &str) -> Result<(u64, usize), &'static str> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|&(index, count)| index < count as u64)
        .ok_or("write it as I/N, with I from 0 to N-1")
}
