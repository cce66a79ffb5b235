//! Keeps the answer to a query up to date. A change costs one look at the object that changed.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use chipless_core::{
    observation::{Change, Object, World},
    units::{Name, counted, short_list},
};
use itertools::Itertools;

use super::{Expression, Query, expression::to_cel};

pub struct QueryTracker {
    pub query: Query,
    /// Each object whose name matches.
    candidates: BTreeSet<Name>,
    /// Why the filter has no answer, for each candidate for which it has none.
    filter_errors: BTreeMap<Name, String>,
    /// Each selected object, which is kept only if the query has a `that`.
    selected: BTreeMap<Name, Option<cel::Value>>,
    /// Why each selected object that fails its tests does so.
    failures: BTreeMap<Name, String>,
    /// This is worked out only when an object has changed, because `that` reads them all.
    pub answer: Answer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Holds,
    /// The query is true without looking at any object, as `count: 0` can be.
    HoldsOfNothing,
    /// The query tests each object, and there are none.
    NoObjectsToTest,
    Fails,
}

impl QueryTracker {
    pub fn new(query: &Query, world: &World) -> Self {
        let mut tracker = Self {
            query: query.clone(),
            candidates: BTreeSet::new(),
            filter_errors: BTreeMap::new(),
            selected: BTreeMap::new(),
            failures: BTreeMap::new(),
            answer: Answer::Fails,
        };
        for object in world.objects.of_kind(&query.kind) {
            tracker.add(object);
        }
        tracker.answer = tracker.work_out_answer();
        tracker
    }

    /// Returns whether the change is to an object of the query's kind.
    pub fn observe(&mut self, change: &Change) -> bool {
        match change {
            Change::Object(object) if object.kind == self.query.kind => {
                self.remove(&object.name);
                self.add(object);
            }
            Change::ObjectGone(kind, name) if *kind == self.query.kind => self.remove(name),
            _ => return false,
        }
        self.answer = self.work_out_answer();
        true
    }

    /// Returns what was seen instead of what the query expects, and the objects concerned.
    pub fn seen(&self) -> (String, Vec<Name>) {
        let kind = &self.query.kind;
        let title = |name: &Name| Name::from(format!("{kind} {name}"));
        let of_one =
            |(name, why): (&Name, &String)| (format!("for {name}, {why}"), vec![title(name)]);
        let of_all = |seen| (seen, self.selected.keys().map(title).collect());
        let count = counted(self.selected.len(), &kind.name);

        if let Some(error) = self.filter_errors.first_key_value() {
            of_one(error)
        } else if self.is_miscounted() {
            of_all(count)
        } else if let Some(failure) = self.failures.first_key_value() {
            of_one(failure)
        } else if let Some(why) = self.why_that_fails() {
            of_all(format!("of {count}, {why}"))
        } else {
            (format!("there is no such {kind}"), Vec::new())
        }
    }

    fn add(&mut self, object: &Object) {
        let Query { name, filter, each, that, .. } = &self.query;
        if name.as_ref().is_some_and(|name| !name.matches(&object.name)) {
            return;
        }
        let name = &object.name;
        let value = LazyCell::new(|| to_cel(&object.json));
        self.candidates.insert(name.clone());
        match filter.as_ref().map_or(Ok(true), |it| it.is_true_of(value.clone())) {
            Ok(true) => {
                self.selected.insert(name.clone(), that.as_ref().map(|_| value.clone()));
                let failure = self
                    .why_condition_fails(object)
                    .or_else(|| why_not_true(each.as_ref()?, value.clone()));
                self.failures.extend(failure.map(|why| (name.clone(), why)));
            }
            Ok(false) => {}
            Err(why) => _ = self.filter_errors.insert(name.clone(), why),
        }
    }

    fn remove(&mut self, name: &Name) {
        self.candidates.remove(name);
        self.filter_errors.remove(name);
        self.selected.remove(name);
        self.failures.remove(name);
    }

    fn work_out_answer(&self) -> Answer {
        let has_a_count = self.query.count.is_some();
        if !self.filter_errors.is_empty()
            || self.is_miscounted()
            || !self.failures.is_empty()
            || self.why_that_fails().is_some()
        {
            Answer::Fails
        // With `count: 0`, it is the filter that tests each object.
        } else if !self.selected.is_empty() || (has_a_count && !self.candidates.is_empty()) {
            Answer::Holds
        } else if !has_a_count && self.query.asks_of_each() {
            Answer::NoObjectsToTest
        } else {
            Answer::HoldsOfNothing
        }
    }

    fn is_miscounted(&self) -> bool {
        self.query.count.is_some_and(|count| count != self.selected.len())
    }

    fn why_condition_fails(&self, object: &Object) -> Option<String> {
        let wanted = self.query.condition.as_ref()?;
        (!object.conditions().contains(&**wanted))
            .then(|| format!("the true conditions are [{}]", short_list(object.conditions())))
    }

    fn why_that_fails(&self) -> Option<String> {
        let that = self.query.that.as_ref()?;
        why_not_true(that, self.selected.values().flatten().cloned().collect_vec().into())
    }
}

fn why_not_true(expression: &Expression, subject: cel::Value) -> Option<String> {
    match expression.is_true_of(subject) {
        Ok(true) => None,
        Ok(false) => Some(format!("`{expression}` is false")),
        Err(why) => Some(why),
    }
}
