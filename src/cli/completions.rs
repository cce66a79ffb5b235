//! `chipless completions` prints a completion script for a shell.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Chipless, output::print};

#[derive(Args)]
pub struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Chipless::command(), "chipless", &mut script);
        print(String::from_utf8_lossy(&script))
    }
}
