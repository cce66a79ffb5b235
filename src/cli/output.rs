//! Prints results and tables for people to read.

use std::{
    fmt::Display,
    io,
    io::{IsTerminal, Write},
};

use anyhow::Context;
use itertools::Itertools;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Prints `text`. Unlike `print!`, it does not panic if a reader like `head` closes the pipe.
    pub fn print(self, text: impl Display) -> anyhow::Result<()> {
        let written = match self {
            Self::Stdout => write!(io::stdout().lock(), "{text}"),
            Self::Stderr => write!(io::stderr().lock(), "{text}"),
        };
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("could not print the results"),
        }
    }

    /// Prints `result` in colour, if the stream is a terminal and `NO_COLOR` is not set.
    pub fn print_coloured(self, result: impl Display) -> anyhow::Result<()> {
        let is_terminal = match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stderr => io::stderr().is_terminal(),
        };
        let allows_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if is_terminal && allows_colour {
            self.print(format_args!("{result:#}"))
        } else {
            self.print(result)
        }
    }
}

pub fn print(text: impl Display) -> anyhow::Result<()> {
    Stream::Stdout.print(text)
}

/// Lays out rows in aligned columns, as kubectl does.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = std::iter::once(header.map(String::from)).chain(rows).collect_vec();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
