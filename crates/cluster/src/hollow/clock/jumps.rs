//! [`Jumps`] decides how far the clock jumps.
//!
//! chipless cannot see the programs' timers, so a timer fires at the end of the jump that passes
//! it. Jumps are short after a change, when most timers are short too, and grow while nothing
//! happens.

use std::time::Duration;

use chipless_core::units::Time;

const SHORTEST: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);
/// After a long silence, a jump is this many times shorter than the silence.
const JUMPS_PER_SILENCE: u32 = 20;

#[derive(Default)]
pub struct Jumps {
    /// The time of the last step, or of the last change that was observed.
    pub last_change: Time,
    /// CronJobs are due on whole minutes, and may refuse to start late.
    pub stops_every_minute: bool,
}

impl Jumps {
    /// Returns how late a timer that is due now may fire.
    pub fn lateness(&self, now: Time) -> Duration {
        let silence = now.saturating_sub(self.last_change);
        silence.clamp(SHORTEST, SECOND).max(silence / JUMPS_PER_SILENCE)
    }

    /// Returns the end of the next jump. `deadline` is when the current step ends.
    pub fn next_stop(&self, now: Time, deadline: Time, has_seen_traffic: bool) -> Time {
        let jump = if has_seen_traffic {
            // A request may be waiting for a brief timer, and a long jump would make it time out.
            SHORTEST
        } else {
            // A timer that is due just before the deadline must leave time for what it sets off.
            self.lateness(now).min((deadline.saturating_sub(now) / 2).max(SHORTEST))
        };
        let next_minute = Time::from_mins(now.as_secs() / 60 + 1);
        let latest = if self.stops_every_minute { deadline.min(next_minute) } else { deadline };
        latest.min(now + jump)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn stops_until(jumps: &Jumps, deadline: Time) -> Vec<Time> {
        let next = |&now: &Time| (now < deadline).then(|| jumps.next_stop(now, deadline, false));
        std::iter::successors(Some(Time::ZERO), next).collect()
    }

    #[test]
    fn a_timer_is_late_by_a_second_or_five_percent_and_by_less_near_a_deadline() {
        let day = Time::from_hours(24);
        let stops = stops_until(&Jumps::default(), day);
        for (&from, &to) in stops.iter().tuple_windows() {
            assert!(to - from <= (from / 20).max(SECOND), "{from:?}");
            assert!(to - from <= SHORTEST.max(day - to + Duration::from_nanos(1)), "{from:?}");
        }
        assert!(stops.len() < 250, "{}", stops.len());
    }

    #[test]
    fn a_cron_job_is_never_late() {
        let jumps = Jumps { stops_every_minute: true, ..Jumps::default() };
        let stops = stops_until(&jumps, Time::from_secs(3 * 3600 + 30));
        assert!((0..=180).all(|minute| stops.contains(&Time::from_mins(minute))));
    }
}
