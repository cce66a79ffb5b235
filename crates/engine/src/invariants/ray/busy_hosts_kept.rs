//! `busy-hosts-kept`: no host with a live actor or a placed bundle is removed for idleness.

use chipless_core::{observation::Change, units::short_list};
use itertools::Itertools;

use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn = BuiltIn { name: "busy-hosts-kept", new: || Box::new(BusyHostsKept) };

struct BusyHostsKept;

impl Check for BusyHostsKept {
    fn observe(&mut self, context: &Context<'_>, _: &Change, judgements: &mut Judgements) {
        let Some(removal) = &context.ray.idle_removal else { return };
        let work = context
            .world
            .ray
            .allocations_on(&removal.pod)
            .map(|allocation| allocation.name.clone())
            .collect_vec();
        judgements.judge((!work.is_empty()).then(|| Breach {
            expected: "no host with a live actor to be removed for idleness".into(),
            seen: format!("{}, which runs {}, {}", removal.pod, short_list(&work), removal.how()),
            objects: std::iter::once(removal.pod.clone()).chain(work).collect(),
        }));
    }
}
