//! What helps with typing: `schema` and `completions`.

use chipless_engine::scenario;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Chipless, output::print};

/// Print the JSON Schema of scenario and fleet files, for your editor
#[derive(Args)]
pub struct Schema;

/// Print completions for a shell
#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Schema {
    pub fn run(self) -> anyhow::Result<()> {
        print(format_args!("{:#}\n", scenario::schema()))
    }
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Chipless::command(), "chipless", &mut script);
        print(String::from_utf8_lossy(&script))
    }
}
