//! Whether a cluster that is up still answers. A watch cannot tell a quiet one from one that hangs.

use std::time::{Duration, Instant};

use kube::Client;

use super::{
    Error,
    hollow::kept::Remote,
    kubernetes::{Address, check_it_answers},
    record::Record,
    runtime,
};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Pulse {
    client: Client,
    /// That of a hollow cluster, whose own server must answer too.
    hollow: Option<Record>,
    last: Instant,
}

impl Pulse {
    /// Fails unless the API server answers now.
    pub fn of(address: &Address, hollow: Option<Record>) -> Result<Self, Error> {
        let client = runtime::interruptibly(address.client())?;
        let mut pulse = Self { client, hollow, last: Instant::now() };
        pulse.ask_the_api_server().map(|()| pulse)
    }

    pub fn check_now_and_then(&mut self) -> Result<(), Error> {
        if self.last.elapsed() < INTERVAL { Ok(()) } else { self.ask_the_api_server() }
    }

    /// For the end of a watch, which Ctrl-C may have brought about.
    pub fn check(&mut self) -> Result<(), Error> {
        self.ask_the_api_server()?;
        self.hollow.iter().try_for_each(Remote::check_it_answers)
    }

    fn ask_the_api_server(&mut self) -> Result<(), Error> {
        runtime::to_the_end(check_it_answers(&self.client))?;
        self.last = Instant::now();
        Ok(())
    }
}
