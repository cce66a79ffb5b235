//! Draws a run as an SVG chart, with time from left to right and one lane for each host.

use std::{
    fmt,
    fmt::{Formatter, Write},
};

use chipless_core::{
    observation::{Author, VmState},
    units::{HumanDuration, Name, Time, clock},
};
use html_escape::encode_safe as escaped;
use itertools::Itertools;

use super::{
    Failure, Outcome, lanes,
    lanes::{ChartLane, DrawnState, Stretch},
};
use crate::timeline::{Event, TimelineEntry, VmEvent};

const WIDTH: f64 = 1100.0;
const LABEL_WIDTH: f64 = 130.0;
const TRACK_HEIGHT: usize = 18;
const MAX_LANES: usize = 300;
const MAX_TRACKS: usize = 16;
/// Each entry is a CSS class and its meaning.
const LEGEND: [(&str, &str); 7] = [
    ("starting", "starting"),
    ("up", "up"),
    ("busy", "with actors"),
    ("ending", "ending"),
    ("failed", "failed"),
    ("fault", "fault"),
    ("decision", "autoscaler decision"),
];

/// Writes the chart and its legend.
pub fn write(outcome: &Outcome, f: &mut Formatter<'_>) -> fmt::Result {
    let mut chart =
        Chart { end: outcome.elapsed.max(Time::from_secs(1)), height: 24, body: String::new() };
    chart.draw_time_axis()?;
    chart.draw_events(&outcome.timeline)?;
    chart.draw_lanes(outcome)?;
    for failure in outcome.failures() {
        chart.draw_failure(failure)?;
    }
    writeln!(
        f,
        "<svg viewBox='0 0 {WIDTH} {}' role=img aria-label='Hosts over time'>{}</svg>",
        chart.height + 22,
        chart.body
    )?;
    let legend = LEGEND.iter().map(|(class, words)| format!("<i class={class}></i>{words}"));
    writeln!(f, "<p>{}</p>", legend.format(""))
}

struct Chart {
    end: Time,
    height: usize,
    body: String,
}

impl Chart {
    fn x(&self, at: Time) -> f64 {
        LABEL_WIDTH + (WIDTH - LABEL_WIDTH - 20.0) * at.div_duration_f64(self.end).min(1.0)
    }

    fn draw_time_axis(&mut self) -> fmt::Result {
        let units =
            [1, 5, 15, 30, 60, 300, 900, 3600, 6 * 3600, 86_400, 30 * 86_400].map(Time::from_secs);
        let unit = units.into_iter().find(|&unit| unit * 14 >= self.end).unwrap_or(self.end);
        for at in (0..).map(|n| unit * n).take_while(|&at| at <= self.end).collect_vec() {
            write!(
                self.body,
                "<text x={:.1} y=11 text-anchor=middle>{}</text>",
                self.x(at),
                HumanDuration(at)
            )?;
        }
        Ok(())
    }

    fn draw_events(&mut self, timeline: &[TimelineEntry]) -> fmt::Result {
        let steps = timeline.iter().filter(|entry| matches!(entry.event, Event::StepBegan(_)));
        self.draw_marks("steps", "step", steps)?;
        let decisions = timeline.iter().filter(|entry| {
            matches!(
                entry.event,
                Event::RayClusterEdited { author: Author::Autoscaler, .. }
                    | Event::Vm(_, VmEvent::State(VmState::Creating | VmState::Deleting))
            )
        });
        self.draw_marks("autoscaler", "decision", decisions)
    }

    fn draw_lanes(&mut self, outcome: &Outcome) -> fmt::Result {
        let lanes = lanes::of(&outcome.history, self.end);

        let mut last_unit = None;
        for (lane, stretches) in lanes.iter().take(MAX_LANES) {
            let (unit, label) = match lane {
                ChartLane::Cluster => (None, "cluster"),
                ChartLane::Waiting => (None, "no node yet"),
                ChartLane::Host { unit, name, .. } => (Some(unit), &**name),
            };
            if std::mem::replace(&mut last_unit, unit) != unit {
                write!(self.body, "<line x1=0 x2={WIDTH} y1={0} y2={0} />", self.height + 4)?;
                self.height += 9;
            }
            self.draw_lane(label, stretches)?;
        }
        if lanes.len() > MAX_LANES {
            self.draw_lane(&format!("and {} more hosts", lanes.len() - MAX_LANES), &[])?;
        }
        Ok(())
    }

    fn draw_failure(&mut self, failure: &Failure) -> fmt::Result {
        let name =
            failure.invariant.as_ref().map_or("the step failed", |invariant| invariant.name());
        let x = self.x(failure.at);
        let anchor = if x > WIDTH / 2.0 { "end" } else { "start" };
        write!(
            self.body,
            "<g class=breach><line x1={x:.1} x2={x:.1} y1=16 y2={} />\
             <text x={x:.1} y={} text-anchor={anchor}>{}</text></g>",
            self.height + 4,
            self.height + 16,
            escaped(name)
        )
    }

    fn draw_marks<'a>(
        &mut self,
        label: &str,
        class: &str,
        marks: impl Iterator<Item = &'a TimelineEntry>,
    ) -> fmt::Result {
        for &TimelineEntry { at, ref event } in marks {
            write!(
                self.body,
                "<path class={class} d='M{:.1} {} l6 7 -6 7 -6 -7z'><title>{} {}</title></path>",
                self.x(at),
                self.height,
                clock(at),
                escaped(&event.to_string())
            )?;
        }
        self.draw_lane(label, &[])
    }

    fn draw_lane(&mut self, label: &str, stretches: &[Stretch]) -> fmt::Result {
        let tracks = tracks(stretches);
        let top = self.height;
        let height = TRACK_HEIGHT * tracks.len().max(1);
        write!(self.body, "<text x=0 y={}>{}</text>", top + 12, escaped(label))?;
        // The host is drawn first, so that its pods are on top of it.
        let host_first = stretches.iter().sorted_by_key(|stretch| stretch.pod.is_some());
        for Stretch { pod, appearance, from, to } in host_first {
            let track =
                tracks.iter().position(|pods| pod.as_ref().is_some_and(|pod| pods.contains(&pod)));
            let (y, height) = track.map_or((top, height - 1), |track| {
                (top + TRACK_HEIGHT * track + 2, TRACK_HEIGHT - 5)
            });
            let x = self.x(*from);
            let caption = escaped(&appearance.caption);
            let place =
                format!("x={x:.1} y={y} width={:.1} height={height}", (self.x(*to) - x).max(1.0));
            write!(
                self.body,
                "<g class={}><title>{caption}, {} to {}</title><rect {place} />",
                appearance.state.css_class(),
                clock(*from),
                clock(*to)
            )?;
            // A nested `svg` clips the caption to the size of the stretch.
            if matches!(appearance.state, DrawnState::Busy | DrawnState::Up)
                && self.x(*to) - x > 60.0
            {
                write!(self.body, "<svg {place}><text x=4 y=10>{caption}</text></svg>")?;
            }
            self.body += "</g>\n";
        }
        self.height += height;
        Ok(())
    }
}

/// Returns the pods on each track of a lane. Pods that overlap in time go on different tracks.
fn tracks(stretches: &[Stretch]) -> Vec<Vec<&Name>> {
    let stays = stretches
        .iter()
        .filter_map(|stretch| Some((stretch.pod.as_ref()?, (stretch.from, stretch.to))));
    let stays = stays
        .into_grouping_map()
        .reduce(|(from, to), _, (other_from, other_to)| (from.min(other_from), to.max(other_to)));
    let mut tracks: Vec<(Time, Vec<&Name>)> = Vec::new();
    for (pod, (from, to)) in stays.into_iter().sorted_by_key(|&(pod, stay)| (stay, pod)) {
        let is_full = tracks.len() >= MAX_TRACKS;
        let free = tracks.iter().position(|(until, _)| *until <= from);
        match free.or(is_full.then_some(0)) {
            Some(track) => {
                tracks[track].0 = to;
                tracks[track].1.push(pod);
            }
            None => tracks.push((to, vec![pod])),
        }
    }
    tracks.into_iter().map(|(_, pods)| pods).collect()
}
