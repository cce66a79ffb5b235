//! Whether a cluster that is up still answers. A watch cannot tell a quiet one from one that hangs.

use std::time::{Duration, Instant};

use chipless_core::driver::Error;
use kube::Client;

use crate::{
    hollow::kept::Remote,
    kubernetes::{KubeconfigRef, check_it_answers},
    registry::ClusterEntry,
    runtime,
};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct HealthCheck {
    client: Client,
    /// That of a hollow cluster, whose own server must answer too.
    hollow: Option<ClusterEntry>,
    last: Instant,
}

impl HealthCheck {
    /// Fails unless the API server answers now.
    pub fn of(address: &KubeconfigRef, hollow: Option<ClusterEntry>) -> Result<Self, Error> {
        let client = runtime::block_on(address.client())?;
        let mut health_check = Self { client, hollow, last: Instant::now() };
        health_check.ask_the_api_server().map(|()| health_check)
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
        runtime::block_on_uninterruptibly(check_it_answers(&self.client))?;
        self.last = Instant::now();
        Ok(())
    }
}
