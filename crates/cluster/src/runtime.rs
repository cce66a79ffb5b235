//! This module runs asynchronous work for the synchronous engine, and turns Ctrl-C into an error.

use std::{cell::RefCell, future, io, rc::Weak, sync::OnceLock, time::Duration};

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

struct SharedRuntime {
    runtime: Runtime,
    interrupted: watch::Receiver<bool>,
}

static SHARED: OnceLock<io::Result<SharedRuntime>> = OnceLock::new();

/// A watchdog looks after what a wait depends on, such as child processes.
pub(crate) trait Watchdog {
    fn period(&self) -> Duration;

    /// An error ends the wait.
    fn look(&self) -> Result<(), Error>;
}

thread_local! {
    static WATCHDOG: RefCell<Option<Weak<dyn Watchdog>>> = const { RefCell::new(None) };
}

/// Runs `watchdog` during every wait of this thread, until it is dropped or replaced.
pub(crate) fn set_watchdog(watchdog: Weak<dyn Watchdog>) {
    WATCHDOG.set(Some(watchdog));
}

async fn watchdog_error() -> Error {
    let Some(watchdog) = WATCHDOG.with_borrow(|watchdog| watchdog.as_ref()?.upgrade()) else {
        return future::pending().await;
    };
    loop {
        tokio::time::sleep(watchdog.period()).await;
        if let Err(error) = watchdog.look() {
            return error;
        }
    }
}

/// Starts the runtime on first use. After that, a signal does not kill the process. It interrupts
/// the work, so that the clean-up can run.
fn shared() -> Result<&'static SharedRuntime, Error> {
    SHARED.get_or_init(start).as_ref().trying_to("start the async runtime")
}

fn start() -> io::Result<SharedRuntime> {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let (interrupt, interrupted) = watch::channel(false);
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = runtime.block_on(async { signal(kind) })?;
        let interrupt = interrupt.clone();
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                let is_repeated = interrupt.send_replace(true);
                // Supervisors often send several signals, but only a person presses Ctrl-C twice.
                if is_repeated && kind == SignalKind::interrupt() {
                    tracing::warn!(
                        "not cleaning up: `chipless down --all` deletes any cluster that is left"
                    );
                    std::process::exit(INTERRUPTED.into());
                }
            }
        });
    }
    Ok(SharedRuntime { runtime, interrupted })
}

/// Starts catching signals. The next [`block_on`] or [`was_interrupted`] reports any that comes.
pub fn catch_signals() -> Result<(), Error> {
    shared().map(drop)
}

/// Runs `work` to its end, or until a signal interrupts it.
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

/// Runs `work` to its end whatever signals come. Clean-up uses this.
pub(crate) fn block_on_uninterruptibly<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    shared()?.runtime.block_on(async {
        tokio::select! {
            biased;
            done = work => done,
            error = watchdog_error() => Err(error),
        }
    })
}

pub fn was_interrupted() -> bool {
    matches!(SHARED.get(), Some(Ok(shared)) if *shared.interrupted.borrow())
}

/// Gives `work` a deadline. `what` completes the sentence "could not ...".
pub(crate) async fn within<T>(
    limit: Duration,
    what: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Environment(format!("could not {what} within {}", HumanDuration(limit)));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
