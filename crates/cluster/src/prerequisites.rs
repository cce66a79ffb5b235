//! This module checks what `setup` and hollow need of the machine. Each error gives the remedy.

use std::{env, process::Command};

use chipless_core::driver::Error;

use crate::hollow::NAMESPACES;

/// KubeRay's module needs this release of Go.
const GO: (u32, u32) = (1, 26);
/// Since this release, Go can fetch a newer one by itself.
const GO_THAT_UPDATES: (u32, u32) = (1, 21);

pub(crate) fn check_linux() -> Result<(), Error> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("the hollow backend needs Linux: use sim or kind".into()));
    }
    Ok(())
}

/// Checks that processes can be started, and sandboxes too if they are needed.
pub(crate) fn check_can_start_processes(needs_sandboxes: bool) -> Result<(), Error> {
    output_of("setpriv", &["--pdeathsig", "KILL", "true"]).map_err(|why| {
        Error::Environment(format!("{why}\nInstall util-linux 2.33 or later, which has setpriv"))
    })?;
    if needs_sandboxes {
        output_of("unshare", &[&NAMESPACES[..], &["true"]].concat()).map_err(|why| {
            Error::Environment(format!(
                "hollow runs each controller in a user namespace, and this machine refuses one: \
                 {why}\n\
                 On Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n\
                 On others: sudo sysctl user.max_user_namespaces=10000\n\
                 In a container: run it with --privileged"
            ))
        })?;
    }
    Ok(())
}

pub(crate) fn check_micromamba() -> Result<(), Error> {
    output_of("micromamba", &["--version"]).map(drop).map_err(|why| {
        Error::Environment(format!("{why}\nInstall micromamba: see https://mamba.readthedocs.io"))
    })
}

/// Says what to do if conda-forge has no control plane for this processor.
pub(crate) fn with_platform_advice(error: Error) -> Error {
    if env::consts::ARCH == "x86_64" || matches!(error, Error::Interrupted) {
        return error;
    }
    Error::Environment(format!(
        "{error}\nchipless is tested with conda-forge's Kubernetes for x86_64, and this machine is \
         {}. Download Kubernetes' own server binaries and etcd into one folder, and give that to \
         `setup` and `run` with --bin-dir",
        env::consts::ARCH
    ))
}

pub(crate) fn check_go() -> Result<(), Error> {
    let advice = format!("Install Go {}.{} or later, from https://go.dev/dl", GO.0, GO.1);
    let settings = output_of("go", &["env", "GOVERSION", "GOTOOLCHAIN"])
        .map_err(|why| Error::Environment(format!("{why}\n{advice}")))?;
    if is_go_new_enough(&settings) {
        return Ok(());
    }
    let version = settings.lines().next().unwrap_or_default();
    Err(Error::Environment(format!("{version} is too old to build the controllers\n{advice}")))
}

/// `settings` has Go's version on its first line, and its `GOTOOLCHAIN` on the second.
fn is_go_new_enough(settings: &str) -> bool {
    let updates = settings.lines().nth(1).is_some_and(|toolchain| toolchain.ends_with("auto"));
    major_and_minor(settings) >= Some(if updates { GO_THAT_UPDATES } else { GO })
}

/// Returns the first two numbers in a program's version.
pub(crate) fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    numbers.next().zip(numbers.next())
}

fn output_of(program: &str, args: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(args).output();
    let output = output.map_err(|error| format!("could not run `{program}`: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[test]
fn an_old_go_is_enough_only_if_it_fetches_a_newer_one() {
    for (settings, is_enough) in [
        ("go1.26.8\nlocal", true),
        ("go1.100\nlocal", true),
        ("go1.22.2\nauto", true),
        ("go1.22.2\nlocal", false),
        ("go1.19.8", false),
        ("", false),
    ] {
        assert_eq!(is_go_new_enough(settings), is_enough, "{settings}");
    }
}
