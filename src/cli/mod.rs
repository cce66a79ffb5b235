//! The command line. Each command has a module, which defines its arguments and runs it.
//!
//! The doc comments on the commands and on their arguments are the text of `--help`. A struct of
//! arguments has none, because it would replace the description of its command.

// The commands.
mod check;
mod completions;
mod down;
mod fault;
mod fuzz;
mod hardware;
mod init;
mod manifests;
mod nodes;
mod pool;
mod repair;
mod run;
mod schema;
mod serve;
mod setup;
mod status;
mod up;
mod watch;

// What the commands use.
mod cluster_handle;
mod evidence;
mod finding_files;
mod flags;
mod fleet_file;
mod logging;
mod output;
mod progress;
mod user_command;

use std::process::ExitCode;

use chipless_cluster::runtime;
use chipless_core::{
    driver::{Error, explain},
    input::InputError,
};
use chipless_incluster::PodCommand;
use clap::Parser;

// The exit statuses of an error. A command that gives a verdict returns its own status.
const BAD_INPUT: u8 = 2;
const ENVIRONMENT_AT_FAULT: u8 = 3;

/// Test Ray, KubeRay and training jobs on fake TPUs and GPUs.
#[derive(Parser)]
#[command(
    // Building the arguments of every command would take a sixth of a short run.
    defer = true,
    version,
    after_help = "Exit status: 0 passed, 1 a test failed, 2 bad input, \
                  3 the environment is at fault."
)]
enum Chipless {
    /// Say whether manifests will schedule, scale up and scale down, and on what hardware
    ///
    /// Each workload is played on sim. It also reads the files of Ray's cluster launcher for GCP.
    Check(check::CheckArgs),
    /// Print a starter scenario for a file of manifests
    ///
    /// It names the file as you do here, so save it in the current folder.
    Init(init::InitArgs),
    /// Play scenario files, or folders of them
    Run(run::RunArgs),
    /// Generate scenarios, and shrink those that fail to files that `chipless run` replays
    ///
    /// Failures that come of the known defects of Ray are counted, and are no finding.
    Fuzz(fuzz::FuzzArgs),
    /// Install what the hollow backend runs, into a cache
    ///
    /// That is Kubernetes from conda-forge, etcd and KubeRay from their Go modules, and Ray from
    /// PyPI. It needs micromamba and go, and no root.
    Setup(setup::SetupArgs),
    /// Make a cluster for a fleet, a scenario or manifests: to keep, or for one command
    ///
    /// The file decides the hardware. Nothing in it is applied. With --kubeconfig or --context, the
    /// fleet joins that cluster as hollow nodes.
    Up(up::UpArgs),
    /// Show the clusters that chipless made, or one that it is installed on
    Status(status::StatusArgs),
    /// Judge the invariants on a cluster that something else drives
    ///
    /// It ends at the first failure, at Ctrl-C, or after --for, and then gives its verdict.
    Watch(watch::WatchArgs),
    /// Change the node pools of a hollow cluster that is up
    #[command(subcommand)]
    Pool(pool::PoolCommand),
    /// Break something on a cluster that is up
    ///
    /// It returns once a fault that passes by itself has passed. `chipless repair` ends the others.
    Fault(fault::FaultArgs),
    /// End the faults on a cluster that is up: all of them, or those of a kind or a host
    ///
    /// Broken hardware is replaced, with the rest of its slice. It returns once that is drained.
    Repair(repair::RepairArgs),
    /// Delete a cluster that chipless made, and the files of runs that were killed
    Down(down::DownArgs),
    /// Print the Nodes of a fleet, a scenario or manifests, as a Kubernetes List
    Nodes(nodes::NodesArgs),
    /// List the machine types, or the slices of a TPU generation
    Hardware(hardware::HardwareArgs),
    /// Print the device plugin and the admission webhook, to install on any cluster
    ///
    /// They touch only what you opt in. Label one node chipless.test/host=system, and one more for
    /// each host that `chipless nodes` lists, with that host's name. Label the namespaces whose pods
    /// are to be admitted chipless.test/admission=enabled. KubeRay is yours to install.
    Manifests(manifests::ManifestsArgs),
    /// Print the JSON Schema of scenario and fleet files, for your editor
    Schema(schema::SchemaArgs),
    /// Print completions for a shell
    Completions(completions::CompletionsArgs),
    #[command(flatten)]
    InPod(PodCommand),
    /// The process behind a hollow cluster that `up` made
    #[command(hide = true)]
    Serve(serve::ServeArgs),
    /// The first process of the namespaces in which hollow runs a controller
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Sandbox,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Chipless::parse();
    logging::start(command.shows_timeline());
    match command.run() {
        Ok(status) => status.into(),
        Err(error) => {
            tracing::error!("{}", explain(error.as_ref()));
            exit_status(&error).into()
        }
    }
}

impl Chipless {
    fn shows_timeline(&self) -> bool {
        match self {
            Self::Run(args) => args.shows_timeline(),
            Self::Watch(_) => true,
            _ => false,
        }
    }

    /// Runs the command, and returns its exit status.
    fn run(self) -> anyhow::Result<u8> {
        match self {
            Self::Check(args) => return args.run(),
            Self::Run(args) => return args.run(),
            Self::Fuzz(args) => return args.run(),
            Self::Up(args) => return args.run(),
            Self::Watch(args) => return args.run(),
            #[cfg(target_os = "linux")]
            Self::Sandbox => return chipless_cluster::hollow::run_sandbox(),
            Self::Completions(args) => args.run()?,
            Self::Down(args) => args.run()?,
            Self::Fault(args) => args.run()?,
            Self::Hardware(args) => args.run()?,
            Self::Init(args) => args.run()?,
            Self::Manifests(args) => args.run()?,
            Self::Nodes(args) => args.run()?,
            Self::InPod(command) => command.run()?,
            Self::Pool(command) => command.run()?,
            Self::Repair(args) => args.run()?,
            Self::Schema(args) => args.run()?,
            Self::Serve(args) => args.run()?,
            Self::Setup(args) => args.run()?,
            Self::Status(args) => args.run()?,
        }
        Ok(0)
    }
}

fn exit_status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Error::Interrupted) => runtime::INTERRUPTED,
        Some(Error::Input(_) | Error::Refused(_) | Error::Unsupported(_) | Error::NotListed(_)) => {
            BAD_INPUT
        }
        _ if error.is::<InputError>() => BAD_INPUT,
        _ => ENVIRONMENT_AT_FAULT,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_struct_of_arguments_replaces_the_description_of_its_command() {
        let mut built = Chipless::command();
        built.build();
        for listed in Chipless::command().get_subcommands() {
            let whole = built.find_subcommand(listed.get_name()).unwrap();
            assert_eq!(whole.get_about(), listed.get_about());
            assert_eq!(whole.get_long_about(), listed.get_long_about());
        }
    }
}
