//! Reads and writes the file format of recordings.
//!
//! A file has one JSON value on each line: a header, and then entries. A change is stored as a
//! merge patch on the last change of its kind, because most of them are nearly the same.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
};

use chipless_core::{
    driver::{Attempt, Crash, Error},
    observation::{Change, Observation},
    output::write_whole,
    ray::AllocationKind,
    units::Time,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    header::{Header, is_blank},
    system_node_faults,
};

/// A line after the header. Its time is in milliseconds.
#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Entry {
    Seen { ms: u64, seen: Map<String, Value> },
    Acted { acted: u64 },
    Crashed { crashed: Crash },
    End { end: u64 },
}

/// Collects the entries of a run, and writes the file when the run ends.
#[derive(Default)]
pub struct RecordingWriter {
    entries: Vec<Entry>,
    last_of_kind: Map<String, Value>,
}

impl RecordingWriter {
    pub fn add_observation(&mut self, observation: &Observation) {
        let Value::Object(mut seen) = json!(observation.change) else { return };
        for (kind, whole) in &mut seen {
            let last = self.last_of_kind.insert(kind.clone(), whole.clone());
            *whole = merge_patch(&last.unwrap_or(Value::Null), whole);
        }
        self.entries.push(Entry::Seen { ms: millis(observation.at), seen });
    }

    pub fn add_action(&mut self, done_at: Time) {
        self.entries.push(Entry::Acted { acted: millis(done_at) });
    }

    pub fn add_crash(&mut self, crash: &Crash) {
        self.entries.push(Entry::Crashed { crashed: crash.clone() });
    }

    pub fn write(&self, file: &Path, header: &Header, end: Time) -> Result<(), Error> {
        let end = Entry::End { end: millis(end) };
        let mut text = format!("{}\n", json!(header));
        for entry in self.entries.iter().chain([&end]) {
            text += &format!("{}\n", json!(entry));
        }
        write_whole(file, &text).trying_to(format!("write {}", file.display()))
    }
}

/// The contents of a file, with every change made whole again.
pub struct Recording {
    pub header: Header,
    pub events: VecDeque<RecordedEvent>,
    pub end: Time,
    /// The crash that ended the run, if one did.
    pub crash: Option<Crash>,
}

pub enum RecordedEvent {
    Observed(Observation),
    /// The driver finished an action at this time.
    Acted(Time),
}

pub struct FormatError {
    pub line: usize,
    pub why: String,
}

impl Recording {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let mut lines = (1..).zip(text.lines()).filter(|(_, text)| !is_blank(text));
        let (line, first) = lines.next().unwrap_or((1, ""));
        let header = Header::parse(first).map_err(|why| FormatError { line, why })?;

        let mut last_of_kind = BTreeMap::<String, Value>::new();
        let mut events = VecDeque::new();
        let mut crash = None;
        for (line, entry) in lines {
            let bad_entry = |error: serde_json::Error| FormatError {
                line,
                why: format!("this is no entry of a recording: {error}"),
            };
            match serde_json::from_str(entry).map_err(bad_entry)? {
                Entry::Seen { ms, mut seen } => {
                    for (kind, patch) in &mut seen {
                        let whole = last_of_kind.entry(kind.clone()).or_default();
                        json_patch::merge(whole, patch);
                        *patch = whole.clone();
                    }
                    let mut change = Change::deserialize(Value::Object(seen)).map_err(bad_entry)?;
                    // In older recordings, only its placement group tells a bundle from an actor.
                    if let Change::RayAllocation(allocation) = &mut change
                        && allocation.placement_group.is_some()
                    {
                        std::sync::Arc::make_mut(allocation).kind = AllocationKind::Bundle;
                    }
                    let at = Time::from_millis(ms);
                    events.push_back(RecordedEvent::Observed(Observation { at, change }));
                }
                Entry::Acted { acted } => {
                    events.push_back(RecordedEvent::Acted(Time::from_millis(acted)));
                }
                Entry::Crashed { crashed } => crash = Some(crashed),
                Entry::End { end } => {
                    let events = system_node_faults::migrate(events);
                    return Ok(Self { header, events, end: Time::from_millis(end), crash });
                }
            }
        }
        Err(FormatError { line: text.lines().count(), why: "the recording is cut short".into() })
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.events.iter().filter_map(|event| match event {
            RecordedEvent::Observed(observation) => Some(&observation.change),
            RecordedEvent::Acted(_) => None,
        })
    }
}

/// Returns the JSON merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let mut patch = Map::new();
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        patch.insert(key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value));
    }
    patch.into()
}

fn millis(time: Time) -> u64 {
    time.as_millis() as u64
}
