//! `chipless nodes` prints the Node objects of a fleet.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::{fleet_file, output::print};

#[derive(Args)]
pub struct NodesArgs {
    file: PathBuf,

    /// The format
    #[arg(long, short, default_value = "yaml")]
    output: OutputFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum OutputFormat {
    Json,
    Yaml,
}

impl NodesArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let (fleet, _) = fleet_file::load(&self.file)?;
        let nodes: Vec<_> = fleet
            .hosts()
            .filter(|host| !host.pool.is_system())
            .map(|host| host.node_object())
            .collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": nodes});
        match self.output {
            OutputFormat::Json => print(format_args!("{list:#}\n")),
            OutputFormat::Yaml => print(serde_saphyr::to_string(&list)?),
        }
    }
}
