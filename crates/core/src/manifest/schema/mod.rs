//! Checks objects against the fields and types that an API server publishes.

mod fields;
mod openapi;

use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};
use smol_str::format_smolstr;

use self::fields::Fields;
use super::Kind;
use crate::{
    input::{Document, InputError},
    units::Name,
};

/// The fields of each type of object, by the type's name, such as `batch/v1 Job` or `PodSpec`.
///
/// The type of a field is such a name, `[]TYPE` for a list, `{}TYPE` for a map, `string`,
/// `integer`, `number`, `boolean`, `intOrString`, `quantity` or `any`.
#[derive(Debug, Default, PartialEq)]
pub struct Schema(IndexMap<Name, Fields>);

/// Something in an object that an API server would refuse.
pub struct SchemaError {
    pub kind: SchemaErrorKind,
    pub error: InputError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchemaErrorKind {
    Misspelt,
    WrongType,
    /// The field belongs one level up or down.
    Misplaced,
    /// Only a newer Kubernetes than the pinned one has the field.
    Newer,
    /// The field resembles no known one.
    Unknown,
}

impl Schema {
    /// Returns the schema of the pinned releases. A test compares it with the real API server's.
    pub fn bundled() -> &'static Self {
        static BUNDLED: LazyLock<Schema> = LazyLock::new(|| {
            // With the number of lines known, the map is allocated once.
            let lines = include_str!("fields.txt").lines().collect_vec();
            let types = lines.iter().map(|line| line.split_once('\t').expect("a line has a tab"));
            Schema(types.map(|(name, json)| (name.into(), Fields::from_json(json))).collect())
        });
        &BUNDLED
    }

    /// Returns the schema in the form that is bundled. Each line has the name of a type, a tab, and
    /// its fields as JSON.
    pub fn to_text(&self) -> String {
        self.0
            .iter()
            .map(|(name, fields)| format!("{name}\t{}\n", json!(**fields)))
            .sorted()
            .collect()
    }

    pub fn knows(&self, object: &Document) -> bool {
        self.0.contains_key(&type_of(object))
    }

    /// Returns all the errors in an object. If its kind is not known, only its `apiVersion` and
    /// `kind` can be checked.
    pub fn schema_errors(&self, object: &Document) -> Vec<SchemaError> {
        let name = type_of(object);
        let mut schema_errors = Vec::new();
        if self.0.contains_key(&name) {
            // The API server ignores the status of an object that is applied.
            let applied = object.map(|key, value| (key != "status").then(|| value.clone()));
            self.visit(&applied, &name, None, &mut schema_errors);
        } else if let Some(error) = self.error_in_type_meta(object) {
            schema_errors.push(error);
        }
        schema_errors
    }

    fn error_in_type_meta(&self, object: &Document) -> Option<SchemaError> {
        let api_version = object.text("apiVersion")?;
        let kind = object.text("kind")?;
        let known = || self.0.keys().filter_map(|name| name.split_once(' '));
        let of_its_api = known().filter(|(api, _)| *api == api_version).map(|(_, kind)| kind);
        if let Some(meant) = misspelling_of(kind, of_its_api) {
            let error = object
                .get_or_ancestor("kind")
                .error(format!("unknown kind: did you mean `{meant}`?"));
            return Some(SchemaError { kind: SchemaErrorKind::Misspelt, error });
        }
        let (served, _) = known().find(|(_, known)| *known == kind)?;
        let error = object
            .get_or_ancestor("apiVersion")
            .error(format!("unknown apiVersion: a {kind} has `{served}`"));
        match api_version.split_once('/') {
            // Only a group with a dot can belong to a CRD. A newer release of the same CRD may have
            // other versions, and another group may have a kind of the same name.
            Some((group, _)) if group.contains('.') => served
                .starts_with(&format!("{group}/"))
                .then_some(SchemaError { kind: SchemaErrorKind::Unknown, error }),
            _ => Some(SchemaError { kind: SchemaErrorKind::Misspelt, error }),
        }
    }

    pub fn errors_in_pod_spec(&self, spec: &Document) -> Vec<SchemaError> {
        let mut schema_errors = Vec::new();
        self.visit(spec, "PodSpec", None, &mut schema_errors);
        schema_errors
    }

    /// Follows a dotted path, without list indices, to the first field that a kind lacks. Returns
    /// that field, and the one that was probably meant.
    pub fn missing_field<'a>(&self, kind: &Kind, path: &'a str) -> Option<(&'a str, Option<&str>)> {
        let mut fields = self.0.get(&type_name(&kind.api_version, &kind.name))?;
        for name in path.split('.') {
            match fields.get(name) {
                Some(inner) => fields = self.fields_of(inner)?,
                None => {
                    return Some((name, misspelling_of(name, fields.keys().map(Name::as_str))));
                }
            }
        }
        None
    }

    /// Returns the fields of a type, or of its items if it is a list.
    fn fields_of(&self, name: &str) -> Option<&Fields> {
        self.0.get(name.trim_start_matches("[]"))
    }

    fn visit(
        &self,
        value: &Document,
        expected: &str,
        parent: Option<&Fields>,
        schema_errors: &mut Vec<SchemaError>,
    ) {
        if value.is_null() {
            return;
        }
        if let Err(error) = check_type(value, expected) {
            schema_errors.push(SchemaError { kind: SchemaErrorKind::WrongType, error });
            return;
        }
        if let Some(inner) = expected.strip_prefix("[]") {
            for item in value.items() {
                self.visit(item, inner, parent, schema_errors);
            }
        } else if let Some(inner) = expected.strip_prefix("{}") {
            for (_, item) in value.entries() {
                self.visit(item, inner, None, schema_errors);
            }
        } else if let Some(fields) = self.0.get(expected) {
            for (name, child) in value.entries() {
                if let Some(inner) = fields.get(name.as_str()) {
                    self.visit(child, inner, Some(fields), schema_errors);
                    continue;
                }
                let (kind, advice) = self.explain_unknown_field(name, fields, parent);
                // The API server drops a null field unread. A misspelt one is still reported,
                // because other fields may have been meant to go under it.
                if !child.is_null() || kind == SchemaErrorKind::Misspelt {
                    let error = child.error(format!("unknown field `{name}`{advice}"));
                    schema_errors.push(SchemaError { kind, error });
                }
            }
        }
    }

    fn explain_unknown_field(
        &self,
        name: &str,
        fields: &Fields,
        parent: Option<&Fields>,
    ) -> (SchemaErrorKind, String) {
        let has_the_field =
            |inner: &str| self.fields_of(inner).is_some_and(|fields| fields.contains_key(name));
        // KubeRay's CRDs hold the pod spec of a newer Kubernetes.
        let is_a_pod_spec = |fields: &Fields| fields.contains_key("containers");
        let is_newer = |other: &Fields| is_a_pod_spec(other) && other.contains_key(name);
        if is_a_pod_spec(fields) && self.0.values().any(is_newer) {
            (SchemaErrorKind::Newer, ": only a newer Kubernetes has it".into())
        } else if parent.is_some_and(|parent| parent.contains_key(name)) {
            (SchemaErrorKind::Misplaced, ": it belongs one level up".into())
        } else if let Some(meant) = misspelling_of(name, fields.keys().map(Name::as_str)) {
            (SchemaErrorKind::Misspelt, format!(": did you mean `{meant}`?"))
        } else if let Some((owner, _)) = fields.iter().find(|(_, inner)| has_the_field(inner)) {
            (SchemaErrorKind::Misplaced, format!(": it belongs under `{owner}`"))
        } else {
            (SchemaErrorKind::Unknown, String::new())
        }
    }
}

fn type_of(object: &Document) -> Name {
    let text = |field| object.text(field).unwrap_or_default();
    type_name(text("apiVersion"), text("kind"))
}

fn type_name(api_version: &str, kind: &str) -> Name {
    format_smolstr!("{api_version} {kind}")
}

/// Checks a value's type. A wrong value is parsed only to get the parser's error message.
fn check_type(value: &Document, expected: &str) -> Result<(), InputError> {
    match expected {
        "any" => Ok(()),
        "string" | "intOrString" | "quantity" if value.as_str().is_some() => Ok(()),
        "intOrString" if value.value().is_i64() => Ok(()),
        "quantity" if value.value().is_number() => Ok(()),
        "string" | "intOrString" | "quantity" => value.parse::<String>().map(drop),
        "integer" => value.parse::<i64>().map(drop),
        "number" => value.parse::<f64>().map(drop),
        "boolean" => value.parse::<bool>().map(drop),
        _ if expected.starts_with("[]") && value.is_list() => Ok(()),
        _ if expected.starts_with("[]") => value.parse::<Vec<Value>>().map(drop),
        _ if value.is_map() => Ok(()),
        _ => value.parse::<Map<String, Value>>().map(drop),
    }
}

/// Returns the option that is one edit away from `word`, or two if the option is long.
fn misspelling_of<'a>(word: &str, options: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let edits =
        |option: &str| strsim::damerau_levenshtein(&word.to_lowercase(), &option.to_lowercase());
    let near = options.filter(|option| option.len().abs_diff(word.len()) <= 2);
    near.filter(|option| edits(option) <= 1 + usize::from(option.len() > 8))
        .min_by_key(|option| edits(option))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_type_is_read_whole() {
        assert!(Schema::bundled().to_text().lines().eq(include_str!("fields.txt").lines()));
    }
}
