//! Someone else's command, on a cluster that was made for it.

use std::{
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    thread,
    time::Duration,
};

use anyhow::Context;
use chipless_cluster::{kept, registry::ClusterEntry, runtime};
use chipless_core::{driver::Error, input::InputError, units::short_list};
use chipless_engine::{player::Watch, report::Outcome};
use rustix::process::{Pid, Signal, kill_process};

use super::{flags::CLUSTER_VARIABLE, watch::Judging};

/// Returns the command's exit status if that is not 0, and else the watch's.
pub fn run(
    entry: &ClusterEntry,
    command: &[OsString],
    judging: Option<&Judging>,
) -> anyhow::Result<u8> {
    let mut cluster = kept::attach(&entry.address(), judging.is_some())?;
    let known = judging.map(Judging::known_failures).unwrap_or_default();
    let mut watch = Watch::start(cluster.driver, &known)?;
    let mut child = spawn(entry, command)?;

    let mut gap = None;
    let status = loop {
        // Asked first, so that the last tick takes in all that the command did.
        let status = child.try_wait().context("could not wait for the command")?;
        match &gap {
            _ if runtime::was_interrupted() => return interrupt(child, status.is_some()),
            None => {
                gap = watch.tick().and_then(|()| cluster.health_check.check_now_and_then()).err()
            }
            Some(_) => thread::sleep(Duration::from_millis(100)),
        }
        if let Some(status) = status {
            break status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        }
    };

    for (why, pods) in watch.never_scheduled() {
        tracing::warn!("never scheduled: {}\n{why}", short_list(pods));
    }
    let Some(judging) = judging else {
        gap.inspect(|gap| tracing::warn!("some pods may have gone unseen: {gap}"));
        return Ok(status);
    };
    let gap = gap.or_else(|| cluster.health_check.check().err());
    let mut outcome = Outcome::of_watch(&entry.name, cluster.backend);
    watch.finish(gap, &mut outcome);
    let judged = judging.report(outcome)?;
    Ok(if status == 0 { judged } else { status })
}

fn spawn(entry: &ClusterEntry, command: &[OsString]) -> anyhow::Result<Child> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("KUBECONFIG", entry.kubeconfig())
        .env(CLUSTER_VARIABLE, &entry.name);
    command.spawn().map_err(|error| {
        let message = format!("cannot run {}: {error}", program.display());
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => InputError::new(message).into(),
            _ => Error::Environment(message).into(),
        }
    })
}

/// Ctrl-C reaches the command by itself, but a signal that was sent to chipless alone does not.
fn interrupt(mut child: Child, has_ended: bool) -> anyhow::Result<u8> {
    if !has_ended {
        _ = kill_process(Pid::from_child(&child), Signal::TERM);
        _ = child.wait();
    }
    Err(Error::Interrupted.into())
}
