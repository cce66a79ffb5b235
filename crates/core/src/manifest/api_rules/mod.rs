//! Applies the API server's commonest rules for `pods` and `workloads`, which the types of their
//! fields do not express.

mod pods;
mod workloads;

use std::ops::RangeInclusive;

use super::{Schema, pod_templates_in, workload_kinds::WorkloadKind};
use crate::input::{Document, InputError};

#[derive(Default)]
pub struct Refusals {
    pub of_empty_fields: Vec<InputError>,
    pub others: Vec<InputError>,
}

impl Refusals {
    pub fn of(object: &Document) -> Self {
        let mut refusals = Self::default();
        // The controller of any other kind may add to its pods what seems to be missing.
        if WorkloadKind::of(object).is_some() || Schema::bundled().knows(object) {
            workloads::check(object, &mut refusals);
            for pods in pod_templates_in(object) {
                pods::check(object, &pods, &mut refusals);
            }
        }
        refusals
    }

    fn add(&mut self, at: &Document, why: impl std::fmt::Display) {
        let is_empty = at.is_null() || at.as_str() == Some("");
        let list = if is_empty { &mut self.of_empty_fields } else { &mut self.others };
        list.push(at.error(why));
    }

    /// Refuses the string at a path if it is not `is_valid`. A placeholder may stand for anything.
    fn unless_text(
        &mut self,
        holder: &Document,
        path: &str,
        is_valid: impl Fn(&str) -> bool,
        why: &str,
    ) {
        if let Some(at) = holder.get(path)
            && at.as_str().is_some_and(|text| !text.contains(['$', '{']) && !is_valid(text))
        {
            self.add(at, why);
        }
    }

    /// An empty string takes the default.
    fn unless_among(&mut self, holder: &Document, path: &str, values: &[&str]) {
        let why = format!("`{path}` must be {}", values.join(" or "));
        self.unless_text(holder, path, |text| text.is_empty() || values.contains(&text), &why);
    }

    /// Refuses the number at a path if it is outside `range`.
    fn unless_within(&mut self, holder: &Document, path: &str, range: RangeInclusive<i64>) {
        if let Some(at) = holder.get(path)
            && at.value().as_i64().is_some_and(|number| !range.contains(&number))
        {
            let (least, most) = range.into_inner();
            let allowed =
                if least == most { least.to_string() } else { format!("from {least} to {most}") };
            self.add(at, format!("`{path}` must be {allowed}"));
        }
    }
}
