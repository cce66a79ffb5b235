//! `chipless check` reviews manifests without a scenario or a cluster.

use std::path::PathBuf;

use chipless_check::{ManifestChecker, ManifestSource, Reviews};
use chipless_core::fleet::Fleet;
use clap::Args;

use super::output::{Stream, print};

#[derive(Args)]
pub struct CheckArgs {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "MANIFEST")]
    paths: Vec<PathBuf>,

    /// Check against this fleet, in place of one derived from each workload
    #[arg(long, value_name = "FILE")]
    fleet: Option<PathBuf>,

    /// Fill the placeholder $NAME, ${NAME} or {{NAME}}
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_assignment)]
    values: Vec<(String, String)>,

    /// Fail on warnings and on UNCHECKED workloads too
    #[arg(long)]
    strict: bool,

    /// Also show the assumptions that can hardly change the answer
    #[arg(long, short)]
    verbose: bool,
}

impl CheckArgs {
    pub fn run(self) -> anyhow::Result<u8> {
        let fleet = self.fleet.as_deref().map(Fleet::load).transpose()?;
        let checker = ManifestChecker { fleet, values: self.values.into_iter().collect() };
        let mut reviews = Reviews::default();
        for source in self.paths.iter().flat_map(|path| ManifestSource::all_at(path)) {
            for review in checker.check(&source) {
                let review = if self.verbose { review } else { review.brief() };
                Stream::Stdout.print_coloured(&review)?;
                reviews.0.push(review);
            }
        }
        print(format_args!("\n{reviews}"))?;
        Ok(reviews.exit_status(self.strict))
    }
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.contains(['\n', '\r']) => {
            Ok((name.into(), value.into()))
        }
        _ => Err("write it as NAME=VALUE, on one line"),
    }
}
