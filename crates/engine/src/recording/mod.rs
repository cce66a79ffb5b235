//! What a backend observed, kept in a file, and played back with no cluster.
//!
//! A file has one JSON value to a line: a header, and then entries. A change is stored as a merge
//! patch on the last change of its kind, since most say nearly the same.

mod header;
mod system_node_faults;
mod unnamed_inputs;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use chipless_core::{
    action::Action,
    driver::{Attempt, BackendName, Driver, DriverInfo, Error, Evidence, WaitFor},
    observation::{Change, Observation},
    output::write_whole,
    units::Time,
};
use header::{Header, MANIFESTS, is_blank};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    backend::{Backend, check_listed, check_playable},
    scenario::Scenario,
};

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Entry {
    Seen {
        ms: u64,
        seen: Map<String, Value>,
    },
    /// An action has been carried out.
    Acted {
        acted: u64,
    },
    End {
        end: u64,
    },
}

/// Another backend, with each run of it written to a folder.
pub struct Recorder {
    pub backend: Box<dyn Backend>,
    pub folder: PathBuf,
}

/// Plays back the recordings in a folder.
pub struct Replay {
    pub folder: PathBuf,
}

struct Taping<'a> {
    driver: Box<dyn Driver + 'a>,
    header: Header,
    file: PathBuf,
    last: Map<String, Value>,
    entries: Vec<Entry>,
}

struct Tape {
    info: DriverInfo,
    now: Time,
    /// Each with its time. There is no change where an action or the end is.
    events: VecDeque<(Time, Option<Change>)>,
    /// How many more actions may write manifests, and the error for the one after those.
    writes_left: Option<(usize, Error)>,
}

impl Backend for Recorder {
    fn name(&self) -> &'static str {
        self.backend.name()
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let header =
            Header::new(self.name(), scenario, &self.folder).trying_to("find the scenario")?;
        let file = header.file_to_write(scenario, &self.folder);
        match self.backend.start(scenario, seed) {
            Ok(driver) => {
                Ok(Box::new(Taping { driver, header, file, last: Map::new(), entries: Vec::new() }))
            }
            // A replay needs to know the backend, to skip the scenario as well.
            Err(skip @ Error::NotListed(_)) if !file.exists() => {
                write(&file, &header, &[Entry::End { end: 0 }]).and(Err(skip))
            }
            Err(error) => Err(error),
        }
    }
}

impl Driver for Taping<'_> {
    fn info(&self) -> &DriverInfo {
        self.driver.info()
    }

    fn now(&self) -> Time {
        self.driver.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.driver.act(action)?;
        self.entries.push(Entry::Acted { acted: millis(self.now()) });
        Ok(())
    }

    fn observe(&mut self, deadline: Time, wait: WaitFor) -> Result<Option<Observation>, Error> {
        let observation = self.driver.observe(deadline, wait)?;
        if let Some(Observation { at, change }) = &observation
            && let Value::Object(mut seen) = json!(change)
        {
            for (kind, whole) in &mut seen {
                let last = self.last.insert(kind.clone(), whole.clone());
                *whole = difference(&last.unwrap_or_default(), whole);
            }
            self.entries.push(Entry::Seen { ms: millis(*at), seen });
        }
        Ok(observation)
    }

    fn evidence(&mut self) -> Evidence {
        self.driver.evidence()
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.entries.push(Entry::End { end: millis(self.now()) });
        self.header.info = self.info().clone();
        write(&self.file, &self.header, &self.entries)?;
        self.driver.finish()
    }
}

impl Backend for Replay {
    fn name(&self) -> &'static str {
        "a recording"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let Some(file) = Header::file_to_read(scenario, &self.folder) else {
            let file = self.folder.join(scenario.file_stem()).with_extension("jsonl");
            return Err(Error::Unsupported(format!("there is no recording {}", file.display())));
        };
        let refuse = |(line, why)| Error::Refused(format!("{}:{line}: {why}", file.display()));
        let text = fs::read_to_string(&file)
            .map_err(|error| Error::Refused(format!("cannot read {}: {error}", file.display())))?;
        let (header, mut tape) = Tape::read(&text).map_err(refuse)?;
        let backend = BackendName::named(&header.backend);
        backend.map_or(Ok(()), |backend| check_listed(backend, scenario))?;
        let out_of_date = |what| {
            let why =
                format!("the scenario's {what} changed since this was recorded: record it again");
            refuse((1, why))
        };
        if let Some(what) = header.change_to(scenario) {
            return Err(out_of_date(what));
        }
        tape.info.notes.push(format!("recorded on {}", header.backend));
        if !header.names_its_inputs() {
            let changes =
                tape.events.iter().filter_map(|(_, change)| change.as_ref()).collect_vec();
            if let Some(what) = unnamed_inputs::change_to(scenario, &header.info.parts, &changes) {
                return Err(out_of_date(what));
            }
            tape.writes_left = unnamed_inputs::first_unseen_write(scenario, &changes)
                .map(|writes| (writes, out_of_date(MANIFESTS)));
            tape.info.notes.push(unnamed_inputs::NOTE.into());
        }
        // What that backend is now known to get wrong was no less wrong then.
        backend.map_or(Ok(()), |backend| check_playable(backend, scenario))?;
        Ok(Box::new(tape))
    }
}

impl Tape {
    /// An error has the number of the line at fault.
    fn read(text: &str) -> Result<(Header, Self), (usize, String)> {
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !is_blank(line));
        let (number, first) = lines.next().unwrap_or((1, ""));
        let header = Header::parse(first).map_err(|why| (number, why))?;

        let (mut last, mut events) = (BTreeMap::<String, Value>::new(), VecDeque::new());
        for (number, line) in lines {
            let fault = |error: serde_json::Error| {
                (number, format!("this is no entry of a recording: {error}"))
            };
            let (ms, change) = match serde_json::from_str(line).map_err(fault)? {
                Entry::Seen { ms, mut seen } => {
                    for (kind, patch) in &mut seen {
                        let whole = last.entry(kind.clone()).or_default();
                        json_patch::merge(whole, patch);
                        *patch = whole.clone();
                    }
                    (ms, Some(Change::deserialize(Value::Object(seen)).map_err(fault)?))
                }
                Entry::Acted { acted } => (acted, None),
                Entry::End { end } => {
                    events.push_back((Time::from_millis(end), None));
                    let events = system_node_faults::migrate(events);
                    let tape = Self {
                        info: header.info.clone(),
                        now: Time::ZERO,
                        events,
                        writes_left: None,
                    };
                    return Ok((header, tape));
                }
            };
            events.push_back((Time::from_millis(ms), change));
        }
        Err((text.lines().count(), "the recording is cut short".into()))
    }

    fn ran_out() -> Error {
        Error::Environment("the recording ends before the scenario does".into())
    }
}

impl Driver for Tape {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.now
    }

    /// What was seen before the action, and has not been asked for yet, stays ahead of its effects.
    fn act(&mut self, action: &Action) -> Result<(), Error> {
        if !action.manifests().is_empty() {
            match self.writes_left.take() {
                Some((0, refusal)) => return Err(refusal),
                Some((writes, refusal)) => self.writes_left = Some((writes - 1, refusal)),
                None => {}
            }
        }
        let mark = self.events.iter().position(|(_, change)| change.is_none());
        let mark = mark
            .filter(|mark| mark + 1 < self.events.len())
            .and_then(|mark| self.events.remove(mark));
        self.now = self.now.max(mark.ok_or_else(Self::ran_out)?.0);
        Ok(())
    }

    fn observe(&mut self, deadline: Time, _: WaitFor) -> Result<Option<Observation>, Error> {
        if let Some((at, Some(change))) =
            self.events.pop_front_if(|(at, change)| change.is_some() && *at <= deadline)
        {
            self.now = self.now.max(at);
            return Ok(Some(Observation { at, change }));
        }
        // Times are cut to milliseconds, and a real clock runs on between two calls.
        let slack = self.info.lag + Time::from_millis(1);
        if self.events.back().is_none_or(|(end, _)| deadline > end.saturating_add(slack)) {
            return Err(Self::ran_out());
        }
        self.now = self.now.max(deadline);
        Ok(None)
    }
}

fn write(file: &Path, header: &Header, entries: &[Entry]) -> Result<(), Error> {
    let lines = std::iter::once(json!(header)).chain(entries.iter().map(|entry| json!(entry)));
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    write_whole(file, &text).trying_to(format!("write {}", file.display()))
}

/// The merge patch that turns `old` into `new`.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed
        .map(|(key, value)| (key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect()
}

fn millis(time: Time) -> u64 {
    time.as_millis() as u64
}
