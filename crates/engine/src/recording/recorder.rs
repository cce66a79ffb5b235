//! Records the runs of another backend.

use std::path::PathBuf;

use chipless_core::{
    action::Action,
    driver::{Attempt, Driver, DriverInfo, Error, Evidence},
    observation::Observation,
    units::Time,
};

use super::{files, format::RecordingWriter, header::Header};
use crate::{backend::Backend, scenario::Scenario};

/// Plays scenarios on `backend`, and writes a recording of each run to `folder`.
pub struct Recorder {
    pub backend: Box<dyn Backend>,
    pub folder: PathBuf,
}

impl Backend for Recorder {
    fn name(&self) -> &'static str {
        self.backend.name()
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let header =
            Header::new(self.name(), scenario, &self.folder).trying_to("find the scenario")?;
        let file = files::to_write(scenario, &self.folder, &header);
        let writer = RecordingWriter::default();
        match self.backend.start(scenario, seed) {
            Ok(driver) => Ok(Box::new(RecordingDriver { driver, header, file, writer })),
            // A replay needs to know the backend, so that it can skip the scenario as well.
            Err(skip @ Error::NotListed(_)) if !file.exists() => {
                writer.write(&file, &header, Time::ZERO)?;
                Err(skip)
            }
            Err(error) => Err(error),
        }
    }
}

/// Passes every call on to `driver`, and records the results.
struct RecordingDriver<'a> {
    driver: Box<dyn Driver + 'a>,
    header: Header,
    file: PathBuf,
    writer: RecordingWriter,
}

impl RecordingDriver<'_> {
    fn record_if_crash(&mut self, error: &Error) {
        if let Error::Crashed(crash) = error {
            self.writer.add_crash(crash);
        }
    }
}

impl Driver for RecordingDriver<'_> {
    fn info(&self) -> &DriverInfo {
        self.driver.info()
    }

    fn now(&self) -> Time {
        self.driver.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.driver.act(action).inspect_err(|error| self.record_if_crash(error))?;
        self.writer.add_action(self.driver.now());
        Ok(())
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        let observation =
            self.driver.observe(deadline).inspect_err(|error| self.record_if_crash(error))?;
        if let Some(observation) = &observation {
            self.writer.add_observation(observation);
        }
        Ok(observation)
    }

    fn evidence(&mut self) -> Evidence {
        self.driver.evidence()
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.header.info = self.info().clone();
        self.writer.write(&self.file, &self.header, self.now())?;
        self.driver.finish()
    }
}
