//! Limits on how much one file may hold.
//!
//! An alias counts as all that it expands to, so that a short file cannot take long to read.

use std::{cell::Cell, rc::Rc};

use serde_saphyr::{
    DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy, Options, alias_limits, budget,
    budget::BudgetBreach, options,
};

pub const MAX_FILE_MIB: usize = 16;
pub const MAX_DOCUMENTS: usize = 10_000;
const MAX_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = (4 * MAX_FILE_MIB) << 20;
const MAX_DEPTH: usize = 100;

/// The part of the limits that is left for the remaining documents of a file.
#[derive(Clone)]
pub struct FileBudget(Rc<Cell<Remaining>>);

#[derive(Clone, Copy)]
struct Remaining {
    values: usize,
    text: usize,
    is_too_deep: bool,
}

impl FileBudget {
    pub fn new() -> Self {
        Self(
            Cell::new(Remaining { values: MAX_VALUES, text: MAX_TEXT_BYTES, is_too_deep: false })
                .into(),
        )
    }

    /// Returns the parser's options for one document. The parser then subtracts what it has used
    /// from this budget.
    pub fn options(&self) -> Options {
        let shared = self.0.clone();
        let Remaining { values, text, .. } = self.0.get();
        let budget = budget! {
            max_nodes: values,
            max_total_scalar_bytes: text,
            max_depth: MAX_DEPTH,
            max_events: 3 * MAX_VALUES,
            max_recorded_anchor_events: 3 * MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_anchors: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        };
        let aliases = alias_limits! { max_total_replayed_events: 3 * MAX_VALUES };
        // Keys and plain scalars are interpreted afterwards, in the way that kubectl does it.
        let options = options! {
            budget: budget,
            alias_limits: aliases,
            emit_comments: false,
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            merge_keys: MergeKeyPolicy::AsOrdinary,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        };
        options.with_budget_report(move |used| {
            shared.set(Remaining {
                values: values.saturating_sub(used.nodes.max(used.recorded_anchor_events / 3)),
                text: text.saturating_sub(used.total_scalar_bytes),
                is_too_deep: used.max_depth > MAX_DEPTH
                    || matches!(used.breached, Some(BudgetBreach::Depth { .. })),
            });
        })
    }

    /// Returns a message if the file has exceeded a limit.
    pub fn exceeded_limit(&self) -> Option<String> {
        let limit = match self.0.get() {
            Remaining { is_too_deep: true, .. } => format!("{MAX_DEPTH} levels of nesting"),
            Remaining { values: 0, .. } => {
                format!("{MAX_VALUES} values, with its aliases expanded")
            }
            Remaining { text: 0, .. } => {
                format!("{} MiB, with its aliases expanded", MAX_TEXT_BYTES >> 20)
            }
            _ => return None,
        };
        Some(format!("this file is over the limit of {limit}"))
    }
}
