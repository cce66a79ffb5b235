//! One page that needs no other file, and runs no script.

use std::{
    fmt,
    fmt::{Formatter, Write},
};

use chipless_core::{
    observation::Author,
    units::{HumanDuration, Name, Time, clock},
};
use html_escape::encode_safe as escaped;
use itertools::Itertools;

use super::{
    Outcome, Report, Verdict, lanes,
    lanes::{Lane, Stretch},
};
use crate::timeline::{Event, TimelineEntry};

const WIDTH: f64 = 1100.0;
const LABELS: f64 = 130.0;
const TRACK: usize = 18;
const MOST_LANES: usize = 300;
const LEGEND: [(&str, &str); 7] = [
    ("starting", "pod starting"),
    ("up", "up"),
    ("busy", "with actors"),
    ("ending", "ending"),
    ("failed", "failed"),
    ("fault", "fault"),
    ("decision", "autoscaler decision"),
];

impl Report {
    pub fn html(&self) -> String {
        let summary = self.to_string();
        let (standings, headline) = summary.trim_end().rsplit_once('\n').unwrap_or(("", &summary));
        let worst_first =
            self.outcomes.iter().sorted_by_key(|it| std::cmp::Reverse(it.exit_status()));
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><title>chipless</title>\n<style>\n{}</style>\n<h1>{}</h1>\n{}<hr><pre>{}</pre>\n</html>\n",
            include_str!("page.css"),
            escaped(headline),
            worst_first.map(|outcome| fmt::from_fn(|f| section(outcome, f))).format(""),
            escaped(standings),
        )
    }
}

fn section(outcome: &Outcome, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "<h2><b class={0}>{0}</b>{1}</h2>", outcome.verdict, escaped(&outcome.name))?;
    let breaches =
        outcome.failure.iter().chain(outcome.known_failures.iter().map(|it| &it.failure));
    for failure in breaches.clone() {
        writeln!(f, "<p>{}: {}</p>", escaped(&failure.title()), escaped(&failure.seen))?;
    }
    if !outcome.history.is_empty() {
        let mut chart =
            Chart { end: outcome.elapsed.max(Time::from_secs(1)), height: 24, body: String::new() };
        chart.draw(outcome)?;
        for failure in breaches {
            let name =
                failure.invariant.as_ref().map_or("the step failed".into(), ToString::to_string);
            let (x, bottom) = (chart.x(failure.at), chart.height);
            let anchor = if x > WIDTH / 2.0 { "end" } else { "start" };
            write!(
                chart.body,
                "<g class=breach><line x1={x:.1} x2={x:.1} y1=16 y2={} /><text x={x:.1} y={} text-anchor={anchor}>{}</text></g>",
                bottom + 4,
                bottom + 16,
                escaped(&name)
            )?;
        }
        writeln!(
            f,
            "<svg viewBox='0 0 {WIDTH} {}' role=img aria-label='Hosts over time'>{}</svg>",
            chart.height + 22,
            chart.body
        )?;
        writeln!(
            f,
            "<p>{}</p>",
            LEGEND.iter().map(|(class, words)| format!("<i class={class}></i>{words}")).format("")
        )?;
    }
    let open = if outcome.verdict == Verdict::Skipped || outcome.history.is_empty() {
        " open"
    } else {
        ""
    };
    let summary =
        format!("{} on {}, with every event", HumanDuration(outcome.elapsed), outcome.backend);
    let text = format!("{}\n\n{}", outcome.details(), outcome.timeline.iter().format("\n"));
    writeln!(
        f,
        "<details{open}><summary>{summary}</summary><pre>{}</pre></details>",
        escaped(text.trim_matches('\n'))
    )
}

struct Chart {
    end: Time,
    height: usize,
    body: String,
}

impl Chart {
    fn x(&self, at: Time) -> f64 {
        LABELS + (WIDTH - LABELS - 20.0) * at.div_duration_f64(self.end).min(1.0)
    }

    fn draw(&mut self, outcome: &Outcome) -> fmt::Result {
        let lanes = lanes::of(&outcome.history, self.end);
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
        let steps =
            outcome.timeline.iter().filter(|entry| matches!(entry.event, Event::StepBegan(_)));
        self.marks("steps", "step", steps)?;
        let decisions = outcome.timeline.iter().filter(|entry| {
            matches!(entry.event, Event::RayClusterEdited { author: Author::Autoscaler, .. })
        });
        self.marks("autoscaler", "decision", decisions)?;

        let mut last_unit = None;
        for (lane, stretches) in lanes.iter().take(MOST_LANES) {
            let (unit, label) = match lane {
                Lane::Cluster => (None, "cluster"),
                Lane::Waiting => (None, "no node yet"),
                Lane::Host { unit, name, .. } => (Some(unit), &**name),
            };
            if std::mem::replace(&mut last_unit, unit) != unit {
                write!(self.body, "<line x1=0 x2={WIDTH} y1={0} y2={0} />", self.height + 4)?;
                self.height += 9;
            }
            self.lane(label, stretches)?;
        }
        match lanes.len().saturating_sub(MOST_LANES) {
            0 => Ok(()),
            more => self.lane(&format!("and {more} more hosts"), &[]),
        }
    }

    fn marks<'a>(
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
        self.lane(label, &[])
    }

    fn lane(&mut self, label: &str, stretches: &[Stretch]) -> fmt::Result {
        let (tracks, top) = (tracks(stretches), self.height);
        let height = TRACK * tracks.len().max(1);
        write!(self.body, "<text x=0 y={}>{}</text>", top + 12, escaped(label))?;
        for Stretch { pod, look, from, to } in stretches.iter().sorted_by_key(|it| it.pod.is_some())
        {
            let track =
                tracks.iter().position(|pods| pod.as_ref().is_some_and(|pod| pods.contains(&pod)));
            let (y, height) =
                track.map_or((top, height - 1), |track| (top + TRACK * track + 2, TRACK - 5));
            let (x, caption) = (self.x(*from), escaped(&look.caption));
            let place =
                format!("x={x:.1} y={y} width={:.1} height={height}", (self.x(*to) - x).max(1.0));
            write!(
                self.body,
                "<g class={}><title>{caption}, {} to {}</title><rect {place} />",
                look.state,
                clock(*from),
                clock(*to)
            )?;
            // An inner picture cuts its text off at its edge.
            if matches!(look.state, "busy" | "up") && self.x(*to) - x > 60.0 {
                write!(self.body, "<svg {place}><text x=4 y=10>{caption}</text></svg>")?;
            }
            self.body += "</g>\n";
        }
        self.height += height;
        Ok(())
    }
}

/// Pods that are on a host at the same time go on different tracks.
fn tracks(stretches: &[Stretch]) -> Vec<Vec<&Name>> {
    let stays = stretches.iter().filter_map(|it| Some((it.pod.as_ref()?, (it.from, it.to))));
    let stays = stays
        .into_grouping_map()
        .reduce(|(from, to), _, (other_from, other_to)| (from.min(other_from), to.max(other_to)));
    let mut tracks: Vec<(Time, Vec<&Name>)> = Vec::new();
    for (pod, (from, to)) in stays.into_iter().sorted_by_key(|&(pod, stay)| (stay, pod)) {
        let (is_full, free) =
            (tracks.len() >= 16, tracks.iter().position(|(until, _)| *until <= from));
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
