use std::{ffi::OsString, path::PathBuf};

use chipless_cluster::{hollow, kept, kind, registry::ClusterEntry, toolchain::Toolchain};
use chipless_core::{input::InputError, stack::AddOn, units::shell_word};
use clap::{Args, ValueEnum};

use super::{
    flags,
    flags::{DEFAULT_CLUSTER, Existing, Making, Own, Software},
    output::print,
    status, suite,
    watch::Judging,
};

/// Make a cluster for a fleet, a scenario or manifests: to keep, or for one command
///
/// The file decides the hardware. Nothing in it is applied. With --kubeconfig or --context, the
/// fleet joins that cluster as hollow nodes.
#[derive(Args)]
pub struct Up {
    file: PathBuf,

    /// What to make it with [default: kind, or hollow to join a cluster]
    #[arg(long, short)]
    backend: Option<BackendName>,

    /// The cluster's name [default: chipless, or one of its own for a command]
    #[arg(long, value_parser = flags::cluster_name)]
    name: Option<String>,

    /// Controllers to run beside KubeRay
    #[arg(
        long = "add-on",
        value_name = "NAME",
        value_delimiter = ',',
        conflicts_with = "existing"
    )]
    add_ons: Vec<AddOn>,

    /// Install no KubeRay, and no CRDs but those of --crds
    #[arg(long, conflicts_with_all = ["operator", "operator_image"])]
    no_operator: bool,

    /// Judge the invariants while the command runs
    #[arg(long, requires = "command")]
    watch: bool,

    /// Run this with KUBECONFIG set, pass on its exit status, and delete the cluster
    #[arg(last = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    software: Software,
    #[command(flatten)]
    own: Own,
    #[command(flatten)]
    making: Making,
    #[command(flatten)]
    existing: Existing,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BackendName {
    /// A real control plane, operator and autoscaler over fake nodes that run no containers
    Hollow,
    /// Real Kubernetes, KubeRay and Ray, with only the chips faked
    Kind,
}

impl Up {
    pub fn run(self) -> anyhow::Result<u8> {
        if !self.watch && self.judging.is_given() {
            return Err(InputError::new("known failures and reports belong to --watch").into());
        }
        self.judging.reports.check()?;
        let entry = self.create()?;
        if self.command.is_empty() {
            return show(&entry).map(|()| 0);
        }
        let status = suite::run(&entry, &self.command, self.watch.then_some(&self.judging));
        match (kept::delete(&entry), status) {
            (Err(error), Ok(0)) => Err(error.into()),
            (deleted, status) => {
                deleted.unwrap_or_else(|error| tracing::warn!("{error}"));
                status
            }
        }
    }

    fn create(&self) -> anyhow::Result<ClusterEntry> {
        let (fleet, stack) = flags::fleet_of(&self.file)?;
        let mut stack = self.software.over(stack);
        stack.add(self.add_ons.iter().copied());
        let is_kept = self.command.is_empty();
        let name = match &self.name {
            Some(name) => name.clone(),
            None if is_kept => DEFAULT_CLUSTER.into(),
            None => format!("chipless-up-{}", std::process::id()),
        };
        let no_operator = self.no_operator;
        Ok(match (self.backend, self.existing.address()) {
            (Some(BackendName::Kind), Some(_)) => {
                return Err(
                    InputError::new("only hollow nodes can join a cluster that is up").into()
                );
            }
            (None | Some(BackendName::Kind), None) => {
                let options = kind::Options {
                    no_operator,
                    ..self.making.options(&self.software, &self.own)?
                };
                kind::KindCluster::create(&name, &fleet, &stack, &options)?.keep()
            }
            (_, Some(_)) if !self.own.given().is_empty() => {
                return Err(
                    InputError::new("a cluster that is joined runs its own software").into()
                );
            }
            (_, joined) => {
                let toolchain = Toolchain { no_operator, ..self.own.toolchain()? };
                hollow::kept::start(&name, &fleet, &stack, &toolchain, joined.as_ref(), !is_kept)?
            }
        })
    }
}

fn show(entry: &ClusterEntry) -> anyhow::Result<()> {
    let nodes = status::nodes(&entry.address())?;
    let kubeconfig = shell_word(&entry.kubeconfig().to_string_lossy());
    let name = if entry.name == DEFAULT_CLUSTER {
        String::new()
    } else {
        format!(" --name {}", entry.name)
    };
    print(format_args!(
        "{nodes}\nNext:\n  export KUBECONFIG={kubeconfig}\n  kubectl get nodes --show-labels\n  \
         chipless watch{name}\n  chipless down{name}\n"
    ))
}
