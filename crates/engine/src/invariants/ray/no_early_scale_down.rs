//! `no-early-scale-down`: no host is removed for idleness before its time-out.

use chipless_core::{
    observation::{Change, PodGroup},
    units::{HumanDuration, Time},
};

use super::removals::SIBLINGS_FOLLOW_WITHIN;
use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "no-early-scale-down", new: || Box::new(NoEarlyScaleDown::default()) };

#[derive(Default)]
struct NoEarlyScaleDown {
    /// Early removals are held back for a while. If the same replica then loses a busy host, only
    /// `busy-hosts-kept` is blamed.
    held_back: Vec<EarlyRemoval>,
}

struct EarlyRemoval {
    replica: PodGroup,
    at: Time,
    breach: Breach,
}

impl Check for NoEarlyScaleDown {
    fn observe(&mut self, context: &Context<'_>, _: &Change, judgements: &mut Judgements) {
        self.report_due(context.now, judgements);
        let Some(removal) = &context.ray.idle_removal else { return };
        judgements.judge(None);
        if removal.took_a_busy_host {
            self.held_back.retain(|early| early.replica != removal.replica);
        } else if context.world.ray.node(&removal.pod).is_some()
            && let Some(idle) = context.ray.idleness.at_most(&removal.pod, context.now)
            && idle + context.lag < removal.idle_timeout
            // The hosts of one replica go together, so they make one breach.
            && !self.held_back.iter().any(|early| early.replica == removal.replica)
        {
            let breach = Breach {
                objects: vec![removal.pod.clone()],
                expected: format!(
                    "a host to be idle for {} before it is removed",
                    HumanDuration(removal.idle_timeout)
                ),
                seen: format!(
                    "after {} of idleness, {} {}",
                    HumanDuration(idle),
                    removal.pod,
                    removal.how()
                ),
            };
            let replica = removal.replica.clone();
            self.held_back.push(EarlyRemoval { replica, at: context.now, breach });
        }
    }

    fn conclude(&mut self, judgements: &mut Judgements) {
        self.report_due(Time::MAX, judgements);
    }
}

impl NoEarlyScaleDown {
    fn report_due(&mut self, now: Time, judgements: &mut Judgements) {
        for early in self.held_back.extract_if(.., |early| early.at + SIBLINGS_FOLLOW_WITHIN <= now)
        {
            judgements.judge_at(early.at, Some(early.breach));
        }
    }
}
