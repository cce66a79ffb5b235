//! Plays recordings back, in place of a cluster.

use std::{
    collections::VecDeque,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use chipless_core::{
    action::Action,
    driver::{BackendName, Crash, Driver, DriverInfo, Error},
    observation::Observation,
    units::Time,
};
use itertools::Itertools;

use super::{
    files, first_release,
    format::{RecordedEvent, Recording},
    header::ScenarioInput,
};
use crate::{
    backend::{Backend, check_listed, check_playable},
    scenario::Scenario,
};

/// A backend that plays back the recordings in `folder`.
pub struct Replay {
    pub folder: PathBuf,
}

impl Backend for Replay {
    fn name(&self) -> &'static str {
        "a recording"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let Some(file) = files::to_read(scenario, &self.folder) else {
            let file = self.folder.join(scenario.file_stem()).with_extension("jsonl");
            return Err(Error::Unsupported(format!(
                "there is no recording {}: `--record` makes one",
                file.display()
            )));
        };
        let text = fs::read_to_string(&file)
            .map_err(|error| Error::Refused(format!("cannot read {}: {error}", file.display())))?;
        let recording =
            Recording::parse(&text).map_err(|error| refusal(&file, error.line, error.why))?;
        let header = &recording.header;
        let backend = BackendName::named(&header.backend);
        if let Some(backend) = backend {
            check_listed(backend, scenario)?;
        }
        if let Some(input) = header.changed_input(scenario) {
            return Err(out_of_date(&file, input));
        }

        let mut info = header.info.clone();
        info.notes.push(format!("recorded on {}", header.backend));
        let mut writes_left = None;
        if !header.names_its_inputs() {
            let changes = recording.changes().collect_vec();
            if let Some(input) = first_release::changed_input(scenario, &info.parts, &changes) {
                return Err(out_of_date(&file, input));
            }
            writes_left = first_release::first_unseen_write(scenario, &changes);
            info.notes.push(first_release::NOTE.into());
        }
        // A gap that is known in the backend today was there when it was recorded, too.
        if let Some(backend) = backend {
            check_playable(backend, scenario)?;
        }
        let Recording { events, end, crash, .. } = recording;
        Ok(Box::new(ReplayDriver { file, info, now: Time::ZERO, events, end, crash, writes_left }))
    }
}

struct ReplayDriver {
    file: PathBuf,
    info: DriverInfo,
    now: Time,
    events: VecDeque<RecordedEvent>,
    end: Time,
    crash: Option<Crash>,
    /// If the manifests have changed, this many more actions may write those that have not.
    writes_left: Option<usize>,
}

impl ReplayDriver {
    /// Fails if the recorded run had ended in a crash by `time`.
    fn check_crash(&mut self, time: Time) -> Result<(), Error> {
        let Some(crash) = self.crash.take_if(|_| time >= self.end) else { return Ok(()) };
        self.now = self.now.max(self.end);
        Err(Error::Crashed(crash))
    }
}

impl Driver for ReplayDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        if !action.manifests().is_empty()
            && let Some(writes_left) = &mut self.writes_left
        {
            if *writes_left == 0 {
                return Err(out_of_date(&self.file, ScenarioInput::Manifests));
            }
            *writes_left -= 1;
        }
        // Unread observations from before the action stay in the queue, ahead of its effects.
        for (index, event) in self.events.iter().enumerate() {
            if let RecordedEvent::Acted(at) = *event {
                self.events.remove(index);
                self.now = self.now.max(at);
                return Ok(());
            }
        }
        self.check_crash(self.end)?;
        Err(ended_early())
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        let due = self.events.pop_front_if(
            |event| matches!(event, RecordedEvent::Observed(seen) if seen.at <= deadline),
        );
        if let Some(RecordedEvent::Observed(observation)) = due {
            self.now = self.now.max(observation.at);
            return Ok(Some(observation));
        }
        self.check_crash(deadline)?;
        // Times are cut to milliseconds, and a real clock runs on between two calls.
        let slack = self.info.lag + Time::from_millis(1);
        if deadline > self.end.saturating_add(slack) {
            return Err(ended_early());
        }
        self.now = self.now.max(deadline);
        Ok(None)
    }
}

fn refusal(file: &Path, line: usize, why: impl Display) -> Error {
    Error::Refused(format!("{}:{line}: {why}", file.display()))
}

fn out_of_date(file: &Path, changed: ScenarioInput) -> Error {
    let input_has = match changed {
        ScenarioInput::Steps => "steps have",
        ScenarioInput::Manifests => "manifests have",
        ScenarioInput::Fleet => "fleet has",
        ScenarioInput::Stack => "stack has",
        ScenarioInput::Invariants => "invariants have",
    };
    let why = format!("the scenario's {input_has} changed since this was recorded");
    refusal(file, 1, format!("{why}: record it again"))
}

fn ended_early() -> Error {
    Error::Environment("the recording ends before the scenario does".into())
}
