//! A query asks a question about the Kubernetes objects of one kind. Steps such as `expect`, and
//! the invariants that users write, are queries.

mod device_selector;
mod expression;
mod field_tracer;
mod tracker;

use std::fmt;

use chipless_core::{
    input::Place,
    manifest::{Kind, Schema, SchemaError, SchemaErrorKind},
    units::{Name, counted},
};
pub use expression::Expression;
use itertools::Itertools;
pub use tracker::{Answer, QueryTracker};
use wildmatch::WildMatch;

/// Selects objects by `kind`, `name` and `filter`. The other fields test the selected objects.
#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    pub name: Option<WildMatch>,
    pub filter: Option<Expression>,
    pub count: Option<usize>,
    pub condition: Option<Name>,
    pub each: Option<Expression>,
    pub that: Option<Expression>,
    pub place: Place,
}

impl Query {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.filter, &self.each, &self.that].into_iter().flatten()
    }

    /// Returns an error for the first field that the query reads and its kind does not have.
    pub fn schema_error_under(&self, schema: &Schema) -> Option<SchemaError> {
        let mut paths = self.expressions().flat_map(|expression| expression.traced_fields());
        let (path, (field, meant)) =
            paths.find_map(|path| Some((path, schema.missing_field(&self.kind, path)?)))?;
        let message = format!("a {} has no field `{path}`", self.kind);
        Some(match meant {
            Some(meant) => SchemaError {
                kind: SchemaErrorKind::Misspelt,
                error: self
                    .place
                    .error(format!("{message}: did you mean `{meant}` for `{field}`?")),
            },
            None => {
                SchemaError { kind: SchemaErrorKind::Unknown, error: self.place.error(message) }
            }
        })
    }

    fn asks_of_each(&self) -> bool {
        self.each.is_some()
            || self.condition.is_some()
            || self.that.iter().all(Expression::is_about_each)
    }
}

/// Describes what the query expects.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = [
            Some(self.count.map_or(self.kind.to_string(), |count| counted(count, &self.kind.name))),
            self.name.as_ref().map(ToString::to_string),
            self.filter.as_ref().map(|filter| format!("where `{filter}`")),
        ];
        let tests = [
            Some(subject.into_iter().flatten().join(" ")),
            self.condition.as_ref().map(|condition| format!("with the condition {condition}")),
            self.each.as_ref().map(|each| format!("each with `{each}`")),
            self.that.as_ref().map(|that| format!("such that `{that}`")),
        ];
        write!(f, "{}", tests.into_iter().flatten().format(", "))
    }
}
