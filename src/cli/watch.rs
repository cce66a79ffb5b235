use chipless_cluster::kept;
use chipless_core::{driver::Error, input::unknown, units::HumanDuration};
use chipless_engine::{
    invariants::Invariant,
    player,
    report::{Outcome, Report},
    scenario::KnownFailure,
};
use clap::Args;

use super::{flags::Target, reports::Reports};

/// Judge the invariants on a cluster that something else drives
///
/// It ends at the first failure, at Ctrl-C, or after --for, and then gives its verdict.
#[derive(Args)]
pub struct Watch {
    /// End after this long
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<HumanDuration>,

    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
#[command(next_help_heading = "Watching")]
pub struct Judging {
    /// An invariant that is known to break. It is a failure if it never does
    #[arg(long, value_name = "INVARIANT", value_delimiter = ',', value_parser = invariant)]
    known: Vec<Invariant>,

    /// An invariant that may break or not
    #[arg(long, value_name = "INVARIANT", value_delimiter = ',', value_parser = invariant)]
    may_break: Vec<Invariant>,

    #[command(flatten)]
    pub reports: Reports,
}

impl Watch {
    pub fn run(self) -> anyhow::Result<u8> {
        self.judging.reports.check()?;
        let (mut cluster, known) =
            (kept::attach(&self.target.address()?, true)?, self.judging.known_failures());
        let mut watch = player::Watch::start(cluster.driver, &known)?;
        tracing::info!("watching");
        let gap = loop {
            match watch.tick().and_then(|()| cluster.health_check.check_now_and_then()) {
                Ok(())
                    if watch.has_failed()
                        || self.duration.is_some_and(|limit| watch.now() >= limit.0) =>
                {
                    break None;
                }
                Ok(()) => {}
                Err(Error::Interrupted) => break None,
                Err(error) => break Some(error),
            }
        };
        let gap = gap.or_else(|| cluster.health_check.check().err());
        let mut outcome = Outcome::of_watch(&self.target.name(), cluster.backend);
        watch.finish(gap, &mut outcome);
        self.judging.report(outcome)
    }
}

impl Judging {
    pub fn is_given(&self) -> bool {
        !self.known_failures().is_empty() || self.reports.is_given()
    }

    pub fn known_failures(&self) -> Vec<KnownFailure> {
        let listed = [(&self.known, "--known", false), (&self.may_break, "--may-break", true)];
        let entries = listed.into_iter().flat_map(|(invariants, flag, side_effect)| {
            let reason = format!("as {flag} says");
            invariants.iter().map(move |it| KnownFailure {
                invariant: it.clone(),
                reason: reason.clone(),
                side_effect,
            })
        });
        entries.collect()
    }

    /// Returns the exit status.
    pub fn report(&self, outcome: Outcome) -> anyhow::Result<u8> {
        let console = self.reports.console();
        console.show(&outcome)?;
        let report = Report { outcomes: vec![outcome] };
        console.print(format_args!("\n{}", report.standings()))?;
        self.reports.write(&report)?;
        Ok(report.exit_status())
    }
}

fn invariant(name: &str) -> Result<Invariant, String> {
    let built_in: Vec<_> = Invariant::built_in().collect();
    let found = built_in.iter().find(|invariant| invariant.name() == name);
    found.cloned().ok_or_else(|| unknown("invariant", name, built_in.iter().map(Invariant::name)))
}
