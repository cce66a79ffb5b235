//! The command line. Each command has a module, which defines its arguments and runs it.
//!
//! The doc comments on those arguments are the text of `--help`.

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
mod plugin;
mod pool;
mod repair;
mod run;
mod schema;
mod serve;
mod setup;
mod status;
mod up;
mod watch;
mod webhook;

// What the commands use.
mod cluster_handle;
mod evidence;
mod finding_files;
mod flags;
mod fleet_file;
mod in_pod;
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
use clap::Parser;

// The exit statuses of an error. A command that gives a verdict returns its own status.
const BAD_INPUT: u8 = 2;
const ENVIRONMENT_AT_FAULT: u8 = 3;

/// Test Ray, KubeRay and training jobs on fake TPUs and GPUs.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 passed, 1 a test failed, 2 bad input, \
                  3 the environment is at fault."
)]
enum Chipless {
    Check(check::CheckArgs),
    Init(init::InitArgs),
    Run(run::RunArgs),
    Fuzz(fuzz::FuzzArgs),
    Setup(setup::SetupArgs),
    Up(up::UpArgs),
    Status(status::StatusArgs),
    Watch(watch::WatchArgs),
    Pool(pool::PoolArgs),
    Fault(fault::FaultArgs),
    Repair(repair::RepairArgs),
    Down(down::DownArgs),
    Nodes(nodes::NodesArgs),
    Hardware(hardware::HardwareArgs),
    Manifests(manifests::ManifestsArgs),
    Schema(schema::SchemaArgs),
    Completions(completions::CompletionsArgs),
    Plugin(plugin::PluginArgs),
    Webhook(webhook::WebhookArgs),
    #[command(hide = true)]
    Serve(serve::ServeArgs),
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
            Self::Completions(args) => args.run()?,
            Self::Down(args) => args.run()?,
            Self::Fault(args) => args.run()?,
            Self::Hardware(args) => args.run()?,
            Self::Init(args) => args.run()?,
            Self::Manifests(args) => args.run()?,
            Self::Nodes(args) => args.run()?,
            Self::Plugin(args) => args.run()?,
            Self::Pool(args) => args.run()?,
            Self::Repair(args) => args.run()?,
            Self::Schema(args) => args.run()?,
            Self::Serve(args) => args.run()?,
            Self::Setup(args) => args.run()?,
            Self::Status(args) => args.run()?,
            Self::Webhook(args) => args.run()?,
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
