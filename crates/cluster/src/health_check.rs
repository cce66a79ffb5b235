//! A [`HealthCheck`] asks whether a running cluster still answers, because a watch cannot tell a
//! quiet cluster from one that hangs.

use std::time::{Duration, Instant};

use chipless_core::driver::Error;
use kube::Client;

use crate::{
    hollow::kept::RemoteDriver,
    kubernetes::{KubeconfigRef, check_responds},
    registry::ClusterEntry,
    runtime,
};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct HealthCheck {
    client: Client,
    /// This is set for a hollow cluster, whose server process must answer too.
    hollow: Option<ClusterEntry>,
    last_answer: Instant,
}

impl HealthCheck {
    /// Fails unless the API server answers now.
    pub(crate) fn of(address: &KubeconfigRef, hollow: Option<ClusterEntry>) -> Result<Self, Error> {
        let client = runtime::block_on(address.client())?;
        let mut health_check = Self { client, hollow, last_answer: Instant::now() };
        health_check.ping_api_server()?;
        Ok(health_check)
    }

    pub fn check_if_due(&mut self) -> Result<(), Error> {
        if self.last_answer.elapsed() < INTERVAL { Ok(()) } else { self.ping_api_server() }
    }

    /// Checks all parts of the cluster now. This works after Ctrl-C too, which may end a watch.
    pub fn check(&mut self) -> Result<(), Error> {
        self.ping_api_server()?;
        if let Some(entry) = &self.hollow {
            RemoteDriver::check_responds(entry)?;
        }
        Ok(())
    }

    fn ping_api_server(&mut self) -> Result<(), Error> {
        runtime::block_on_uninterruptibly(check_responds(&self.client))?;
        self.last_answer = Instant::now();
        Ok(())
    }
}
