//! The fields that objects have, and their types, as an API server publishes them.

mod openapi;

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Kind;
use crate::input::{Document, InputError};

/// The fields of each type of object, by its name. That of a kind is as in `batch/v1 Job`.
///
/// The type of a field is such a name, `[]TYPE` for a list, `{}TYPE` for a map, `string`,
/// `integer`, `number`, `boolean`, `intOrString`, `quantity` or `any`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema(BTreeMap<String, Fields>);

type Fields = BTreeMap<String, String>;

/// Something in an object that an API server would refuse.
pub struct SchemaError {
    pub kind: SchemaErrorKind,
    pub error: InputError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchemaErrorKind {
    Misspelt,
    WrongType,
    /// A field of the level above or below.
    Misplaced,
    /// A field of a newer Kubernetes than the pinned one.
    Newer,
    /// Like no field that is known.
    Unknown,
}

impl Schema {
    /// That of the pinned releases. A test holds it to the real API server.
    pub fn bundled() -> &'static Self {
        static BUNDLED: LazyLock<Schema> = LazyLock::new(|| {
            serde_json::from_str(include_str!("fields.json")).expect("the bundled schema is valid")
        });
        &BUNDLED
    }

    pub fn knows(&self, object: &Document) -> bool {
        self.0.contains_key(&type_of(object))
    }

    /// Of an object of a kind that is not known, only a wrong heading can be told.
    pub fn schema_errors(&self, object: &Document) -> Vec<SchemaError> {
        let (name, mut schema_errors) = (type_of(object), Vec::new());
        if self.0.contains_key(&name) {
            // No status is ever applied.
            let applied = object.map(|key, value| (key != "status").then(|| value.clone()));
            self.visit(&applied, &name, None, &mut schema_errors);
        } else {
            schema_errors.extend(self.error_in_type_meta(object));
        }
        schema_errors
    }

    fn error_in_type_meta(&self, object: &Document) -> Option<SchemaError> {
        let (api_version, kind) = (object.text("apiVersion")?, object.text("kind")?);
        let known = || self.0.keys().filter_map(|name| name.split_once(' '));
        let of_its_api = known().filter(|(api, _)| *api == api_version).map(|(_, kind)| kind);
        if let Some(meant) = misspelling_of(kind, of_its_api) {
            let error = object.near("kind").error(format!("unknown kind: did you mean `{meant}`?"));
            return Some(SchemaError { kind: SchemaErrorKind::Misspelt, error });
        }
        let (served, _) = known().find(|(_, known)| *known == kind)?;
        let error =
            object.near("apiVersion").error(format!("unknown apiVersion: a {kind} has `{served}`"));
        // Only a group with a dot in it can be a CRD's, and a newer release of that may have other versions.
        match api_version.split_once('/').filter(|(group, _)| group.contains('.')) {
            None => Some(SchemaError { kind: SchemaErrorKind::Misspelt, error }),
            Some((group, _)) => served
                .starts_with(&format!("{group}/"))
                .then_some(SchemaError { kind: SchemaErrorKind::Unknown, error }),
        }
    }

    pub fn errors_in_pod_spec(&self, spec: &Document) -> Vec<SchemaError> {
        let mut schema_errors = Vec::new();
        self.visit(spec, "PodSpec", None, &mut schema_errors);
        schema_errors
    }

    /// Follows a dotted path, with lists left out of it, to the first field that a kind lacks.
    /// Returns that field, and the one that it may be meant as.
    pub fn missing_field<'a>(&self, kind: &Kind, path: &'a str) -> Option<(&'a str, Option<&str>)> {
        let mut fields = self.0.get(&format!("{} {}", kind.api_version, kind.name))?;
        for name in path.split('.') {
            match fields.get(name) {
                Some(inner) => fields = self.fields_of(inner)?,
                None => {
                    return Some((name, misspelling_of(name, fields.keys().map(String::as_str))));
                }
            }
        }
        None
    }

    /// Those of an object, or of the objects in a list.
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
            return schema_errors.push(SchemaError { kind: SchemaErrorKind::WrongType, error });
        }
        if let Some(inner) = expected.strip_prefix("[]") {
            value.items().iter().for_each(|item| self.visit(item, inner, parent, schema_errors));
        } else if let Some(inner) = expected.strip_prefix("{}") {
            value
                .entries()
                .iter()
                .for_each(|(_, item)| self.visit(item, inner, None, schema_errors));
        } else if let Some(fields) = self.0.get(expected) {
            for (name, child) in value.entries() {
                match fields.get(name) {
                    Some(inner) => self.visit(child, inner, Some(fields), schema_errors),
                    None => {
                        let (kind, advice) = self.explain(name, fields, parent);
                        let error = child.error(format!("unknown field `{name}`{advice}"));
                        // A null is dropped unread, but its key may be what fields were meant to go under.
                        if !child.is_null() || kind == SchemaErrorKind::Misspelt {
                            schema_errors.push(SchemaError { kind, error });
                        }
                    }
                }
            }
        }
    }

    fn explain(
        &self,
        name: &str,
        fields: &Fields,
        parent: Option<&Fields>,
    ) -> (SchemaErrorKind, String) {
        let has_it = |inner: &str| self.fields_of(inner).is_some_and(|it| it.contains_key(name));
        // KubeRay's CRDs hold the pod spec of a newer Kubernetes.
        let is_a_pod_spec = |fields: &Fields| fields.contains_key("containers");
        let is_newer = |other: &Fields| is_a_pod_spec(other) && other.contains_key(name);
        if is_a_pod_spec(fields) && self.0.values().any(is_newer) {
            (SchemaErrorKind::Newer, ": only a newer Kubernetes has it".into())
        } else if parent.is_some_and(|parent| parent.contains_key(name)) {
            (SchemaErrorKind::Misplaced, ": it belongs one level up".into())
        } else if let Some(meant) = misspelling_of(name, fields.keys().map(String::as_str)) {
            (SchemaErrorKind::Misspelt, format!(": did you mean `{meant}`?"))
        } else if let Some((owner, _)) = fields.iter().find(|(_, inner)| has_it(inner)) {
            (SchemaErrorKind::Misplaced, format!(": it belongs under `{owner}`"))
        } else {
            (SchemaErrorKind::Unknown, String::new())
        }
    }
}

fn type_of(object: &Document) -> String {
    ["apiVersion", "kind"].map(|field| object.text(field).unwrap_or_default()).join(" ")
}

/// Parsing is what words the error.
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

/// The option that is a slip of the finger away from `word`, or two if the word is long.
fn misspelling_of<'a>(word: &str, options: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let slips =
        |option: &str| strsim::damerau_levenshtein(&word.to_lowercase(), &option.to_lowercase());
    let near = options.filter(|option| option.len().abs_diff(word.len()) <= 2);
    near.filter(|option| slips(option) <= 1 + usize::from(option.len() > 8))
        .min_by_key(|it| slips(it))
}
