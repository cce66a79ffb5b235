//! Runs the command of `chipless up -- COMMAND`, and watches the cluster while it runs.

use std::{
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::{Child, Command, ExitStatus},
    thread,
    time::Duration,
};

use anyhow::Context;
use chipless_cluster::{kept, registry::ClusterEntry, runtime};
use chipless_core::{action::Script, driver::Error, input::InputError, units::short_list};
use chipless_engine::{player::Watch, report::Outcome};
use rustix::process::{Pid, Signal, kill_process};

use super::flags::{CLUSTER_VARIABLE, InvariantFlags};

/// Returns the command's exit status. If that is 0 and `invariants` is given, their verdict
/// decides the status.
pub fn run(
    entry: &ClusterEntry,
    command: &[OsString],
    scripts: &[Script],
    invariants: Option<&InvariantFlags>,
) -> anyhow::Result<u8> {
    let follows_ray = invariants.is_some();
    let mut cluster = kept::attach(&entry.kubeconfig_ref(), follows_ray)?;
    let known_failures = invariants.map_or_else(Vec::new, InvariantFlags::known_failures);
    let mut watch = Watch::start(cluster.driver, &known_failures)?;
    for script in scripts {
        watch.add_script(script);
    }
    let mut child = spawn(entry, command)?;

    let mut watch_error = None;
    let status = loop {
        // The status is read first, so that the last tick observes all that the command did.
        let status = child.try_wait().context("could not wait for the command")?;
        if runtime::was_interrupted() {
            if status.is_none() {
                terminate(child);
            }
            return Err(Error::Interrupted.into());
        }
        if watch_error.is_none() {
            watch_error = watch.tick().and_then(|()| cluster.health_check.check_if_due()).err();
        } else {
            thread::sleep(Duration::from_millis(100));
        }
        if let Some(status) = status {
            break shell_status(status);
        }
    };

    for (why, pods) in watch.never_scheduled() {
        tracing::warn!("never scheduled: {}\n{why}", short_list(pods));
    }
    for script in watch.unused_scripts() {
        tracing::warn!("no {} started, so its --script did nothing", script.subject());
    }
    let Some(invariants) = invariants else {
        if let Some(error) = watch_error {
            tracing::warn!("some pods may have gone unseen: {error}");
        }
        return Ok(status);
    };
    let watch_error = watch_error.or_else(|| cluster.health_check.check().err());
    let mut outcome = Outcome::of_watch(&entry.name, cluster.backend.as_str());
    watch.finish(watch_error, &mut outcome);
    let watch_status = invariants.report(outcome)?;
    Ok(if status == 0 { watch_status } else { status })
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

/// Stops the command. Ctrl-C reaches it directly, but a signal sent to chipless alone does not.
fn terminate(mut child: Child) {
    _ = kill_process(Pid::from_child(&child), Signal::TERM);
    _ = child.wait();
}

/// Returns the status that a shell would report, which is 128 + N after signal N.
fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
