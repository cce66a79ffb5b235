use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::{flags, output::print};

/// Print the Nodes of a fleet, a scenario or manifests, as a Kubernetes List
#[derive(Args)]
pub struct Nodes {
    file: PathBuf,

    /// The format
    #[arg(long, short, default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Nodes {
    pub fn run(self) -> anyhow::Result<()> {
        let (fleet, _) = flags::fleet_of(&self.file)?;
        let nodes: Vec<_> = fleet
            .hosts()
            .filter(|host| !host.pool.is_system())
            .map(|host| host.node_object())
            .collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": nodes});
        match self.output {
            Format::Json => print(format_args!("{list:#}\n")),
            Format::Yaml => print(serde_saphyr::to_string(&list)?),
        }
    }
}
