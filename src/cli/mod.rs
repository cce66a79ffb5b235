//! The command line: one file for each verb.

mod check;
mod down;
mod editors;
mod evidence;
mod fault;
mod flags;
mod fuzz;
mod hardware;
mod in_pod;
mod init;
mod intervene;
mod logging;
mod manifests;
mod nodes;
mod output;
mod plugin;
mod pool;
mod progress;
mod reports;
mod run;
mod serve;
mod setup;
mod status;
mod suite;
mod up;
mod watch;
mod webhook;

use std::process::ExitCode;

use chipless_cluster::runtime;
use chipless_core::{
    driver::{Error, explain},
    input::InputError,
};
use clap::Parser;

/// Test Ray, KubeRay and training jobs on fake TPUs and GPUs.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 passed, 1 a test failed, 2 bad input, 3 the environment is at fault."
)]
enum Chipless {
    Check(check::Check),
    Init(init::Init),
    Run(run::Run),
    Fuzz(fuzz::Fuzz),
    Setup(setup::Setup),
    Up(up::Up),
    Status(status::Status),
    Watch(watch::Watch),
    Pool(pool::Pool),
    Fault(fault::Fault),
    Repair(fault::Mend),
    Down(down::Down),
    Nodes(nodes::Nodes),
    Hardware(hardware::Hardware),
    Manifests(manifests::Manifests),
    Schema(editors::Schema),
    Completions(editors::Completions),
    Plugin(plugin::Plugin),
    Webhook(webhook::Webhook),
    #[command(hide = true)]
    Serve(serve::Serve),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Chipless::parse();
    logging::start(match &command {
        Chipless::Run(run) => run.shows_timeline(),
        other => matches!(other, Chipless::Watch(_)),
    });
    let done = |()| 0;
    let status = match command {
        Chipless::Check(verb) => verb.run(),
        Chipless::Run(verb) => verb.run(),
        Chipless::Fuzz(verb) => verb.run(),
        Chipless::Setup(verb) => verb.run().map(done),
        Chipless::Up(verb) => verb.run(),
        Chipless::Watch(verb) => verb.run(),
        Chipless::Pool(verb) => verb.run().map(done),
        Chipless::Fault(verb) => verb.run().map(done),
        Chipless::Repair(verb) => verb.run().map(done),
        Chipless::Serve(verb) => verb.run().map(done),
        Chipless::Status(verb) => verb.run().map(done),
        Chipless::Down(verb) => verb.run().map(done),
        Chipless::Nodes(verb) => verb.run().map(done),
        Chipless::Hardware(verb) => verb.run().map(done),
        Chipless::Manifests(verb) => verb.run().map(done),
        Chipless::Init(verb) => verb.run().map(done),
        Chipless::Schema(verb) => verb.run().map(done),
        Chipless::Completions(verb) => verb.run().map(done),
        Chipless::Plugin(verb) => verb.run().map(done),
        Chipless::Webhook(verb) => verb.run().map(done),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        tracing::error!("{}", explain(error.as_ref()));
        exit_status(&error)
    }))
}

fn exit_status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Error::Interrupted) => runtime::INTERRUPTED,
        Some(Error::Input(_) | Error::Refused(_) | Error::Unsupported(_) | Error::NotListed(_)) => {
            2
        }
        _ if error.is::<InputError>() => 2,
        _ => 3,
    }
}
