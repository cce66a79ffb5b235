use clap::Args;

use crate::{
    backend::{hollow, record::Record},
    input::InputError,
};

/// The process behind a hollow cluster that `up` made
#[derive(Args)]
pub struct Serve {
    #[arg(long)]
    name: String,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let record =
            Record::named(&self.name)?.ok_or_else(|| InputError::new("`chipless up` runs this"))?;
        Ok(hollow::kept::serve(&record)?)
    }
}
