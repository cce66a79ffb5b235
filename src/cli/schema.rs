//! `chipless schema` prints the JSON Schema that editors use to check files.

use chipless_engine::scenario;
use clap::Args;

use super::output::print;

#[derive(Args)]
pub struct SchemaArgs;

impl SchemaArgs {
    pub fn run(self) -> anyhow::Result<()> {
        print(format_args!("{:#}\n", scenario::schema()))
    }
}
