use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{
    flags::{self, DEFAULT_CLUSTER, Making, Software},
    output::print,
    status,
};
use crate::{backend::kind::Made, units::shell_word};

/// Make a cluster to keep, for a fleet, a scenario or manifests
///
/// The file decides the hardware. Nothing in it is applied.
#[derive(Args)]
pub struct Up {
    file: PathBuf,

    /// What to make it with
    #[arg(long, short, default_value = "kind")]
    backend: BackendName,

    /// The cluster's name
    #[arg(long, default_value = DEFAULT_CLUSTER, value_parser = flags::cluster_name)]
    name: String,

    #[command(flatten)]
    software: Software,
    #[command(flatten)]
    making: Making,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Kind,
}

impl Up {
    pub fn run(self) -> anyhow::Result<()> {
        let (fleet, stack) = flags::fleet_of(&self.file)?;
        let made = match self.backend {
            BackendName::Kind => Made::create(
                &self.name,
                &fleet,
                &self.software.over(stack),
                &self.making.options(&self.software),
            )?,
        };
        let nodes = status::nodes(&made.cluster)?;
        let kubeconfig = shell_word(&made.keep().to_string_lossy());
        let name = if self.name == DEFAULT_CLUSTER {
            String::new()
        } else {
            format!(" --name {}", self.name)
        };
        print(format_args!(
            "{nodes}\nNext:\n  export KUBECONFIG={kubeconfig}\n  kubectl get nodes --show-labels\n  \
             chipless run SCENARIO --kubeconfig \"$KUBECONFIG\"\n  chipless down{name}\n"
        ))
    }
}
