//! A mark is the word, such as PASS or FAIL, that begins a result in the terminal.

use std::fmt;

use clap::builder::styling::{AnsiColor, Style};

/// A mark is coloured in the alternate form, `{:#}`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Pass,
    Known,
    Warn,
    Unchecked,
    Skip,
    Fail,
    Bad,
    Error,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = match self {
            _ if !f.alternate() => Style::new(),
            Self::Pass => AnsiColor::Green.on_default().bold(),
            Self::Known | Self::Warn | Self::Unchecked => AnsiColor::Yellow.on_default().bold(),
            Self::Skip => Style::new().dimmed(),
            Self::Fail | Self::Bad | Self::Error => AnsiColor::Red.on_default().bold(),
        };
        write!(f, "{style}{:<5} {style:#}", format!("{self:?}").to_uppercase())
    }
}
