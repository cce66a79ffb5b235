//! How much one file may hold. Aliases count as what they stand for, so no short file is a long job.

use std::{cell::Cell, rc::Rc};

use serde_saphyr::{
    DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy, Options, alias_limits, budget,
    budget::BudgetBreach, options,
};

pub const MEBIBYTES: usize = 16;
pub const DOCUMENTS: usize = 10_000;
const VALUES: usize = 1_000_000;
const TEXT: usize = (4 * MEBIBYTES) << 20;
const DEPTH: usize = 100;

/// What is left for the rest of a file's documents.
#[derive(Clone)]
pub struct Allowance(Rc<Cell<Left>>);

#[derive(Clone, Copy)]
struct Left {
    values: usize,
    text: usize,
    is_too_deep: bool,
}

impl Allowance {
    pub fn new() -> Self {
        Self(Cell::new(Left { values: VALUES, text: TEXT, is_too_deep: false }).into())
    }

    /// For one document, whose parser then takes off what it has used.
    pub fn options(&self) -> Options {
        let (shared, Left { values, text, .. }) = (self.0.clone(), self.0.get());
        let budget = budget! {
            max_nodes: values,
            max_total_scalar_bytes: text,
            max_depth: DEPTH,
            max_events: 3 * VALUES,
            max_recorded_anchor_events: 3 * VALUES,
            max_aliases: VALUES,
            max_anchors: VALUES,
            enforce_alias_anchor_ratio: false,
        };
        let aliases = alias_limits! { max_total_replayed_events: 3 * VALUES };
        // What keys and plain scalars come to is decided afterwards, as kubectl would.
        let options = options! {
            budget: budget,
            alias_limits: aliases,
            emit_comments: false,
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            merge_keys: MergeKeyPolicy::AsOrdinary,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        };
        options.with_budget_report(move |used| {
            shared.set(Left {
                values: values.saturating_sub(used.nodes.max(used.recorded_anchor_events / 3)),
                text: text.saturating_sub(used.total_scalar_bytes),
                is_too_deep: used.max_depth > DEPTH
                    || matches!(used.breached, Some(BudgetBreach::Depth { .. })),
            });
        })
    }

    /// The limit that the file has passed, if it has.
    pub fn breach(&self) -> Option<String> {
        let limit = match self.0.get() {
            Left { is_too_deep: true, .. } => format!("{DEPTH} levels of nesting"),
            Left { values: 0, .. } => format!("{VALUES} values, with its aliases expanded"),
            Left { text: 0, .. } => format!("{} MiB, with its aliases expanded", TEXT >> 20),
            _ => return None,
        };
        Some(format!("this file is over the limit of {limit}"))
    }
}
