//! Runs asynchronous work for the engine, which is not, and turns Ctrl-C into an error.

use std::{sync::OnceLock, time::Duration};

use chipless_core::{
    driver::{Attempt, Error},
    units::HumanDuration,
};
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// The exit status after a signal.
pub const INTERRUPTED: u8 = 130;

struct Shared {
    runtime: Runtime,
    interrupted: watch::Receiver<bool>,
}

static SHARED: OnceLock<std::io::Result<Shared>> = OnceLock::new();

/// From here on, a signal no longer kills the process: it ends the work, and the clean-up runs.
fn shared() -> Result<&'static Shared, Error> {
    let start = || {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let (interrupt, interrupted) = watch::channel(false);
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, interrupt) =
                (runtime.block_on(async { signal(kind) })?, interrupt.clone());
            runtime.spawn(async move {
                while signals.recv().await.is_some() {
                    // Only a person presses Ctrl-C twice; supervisors send several signals as a matter of course.
                    if interrupt.send_replace(true) && kind == SignalKind::interrupt() {
                        tracing::warn!("not cleaning up: `chipless down --all` deletes any cluster that is left");
                        std::process::exit(INTERRUPTED.into());
                    }
                }
            });
        }
        Ok(Shared { runtime, interrupted })
    };
    SHARED.get_or_init(start).as_ref().trying_to("start the async runtime")
}

/// For work that asks [`was_interrupted`] itself.
pub fn catch_signals() -> Result<(), Error> {
    shared().map(drop)
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let mut interrupted = shared()?.interrupted.clone();
    block_on_uninterruptibly(async {
        tokio::select! {
            biased;
            _ = interrupted.wait_for(|&interrupted| interrupted) => Err(Error::Interrupted),
            done = work => done,
        }
    })
}

/// For cleaning up, which Ctrl-C must not cut short.
pub fn block_on_uninterruptibly<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    shared()?.runtime.block_on(work)
}

pub fn was_interrupted() -> bool {
    matches!(SHARED.get(), Some(Ok(shared)) if *shared.interrupted.borrow())
}

/// Gives `work` a deadline. `what` completes "could not ...".
pub async fn within<T>(
    limit: Duration,
    what: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Environment(format!("could not {what} within {}", HumanDuration(limit)));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
