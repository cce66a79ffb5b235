//! How long work is getting on, on standard error.

use std::{
    fmt::Display,
    io::{IsTerminal, Write, stderr},
    time::{Duration, Instant},
};

/// A terminal has one line that changes, and a log gets a line now and then.
pub struct Progress {
    is_terminal: bool,
    last: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: stderr().is_terminal(), last: Instant::now() }
    }

    pub fn show(&mut self, text: impl Display) {
        if self.is_terminal {
            _ = write!(stderr(), "\r\x1b[K{text}");
        } else if self.last.elapsed() >= Duration::from_secs(30) {
            self.last = Instant::now();
            tracing::info!("{text}");
        }
    }

    pub fn clear(&mut self) {
        if self.is_terminal {
            self.show("");
        }
    }
}
