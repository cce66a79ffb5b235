//! Shows the progress of long work on standard error.

use std::{
    fmt::Display,
    io::{IsTerminal, Write, stderr},
    time::{Duration, Instant},
};

const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Rewrites one line on a terminal. Elsewhere, it logs a line at intervals.
pub struct Progress {
    is_terminal: bool,
    last_logged: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: stderr().is_terminal(), last_logged: Instant::now() }
    }

    pub fn show(&mut self, text: impl Display) {
        if self.is_terminal {
            _ = write!(stderr(), "\r\x1b[K{text}");
        } else if self.last_logged.elapsed() >= LOG_INTERVAL {
            self.last_logged = Instant::now();
            tracing::info!("{text}");
        }
    }
}

impl Drop for Progress {
    /// Clears the line, so that the results start on an empty one.
    fn drop(&mut self) {
        if self.is_terminal {
            self.show("");
        }
    }
}
