//! Builds a [`Schema`] from an API server's OpenAPI v3 documents.

use serde_json::{Map, Value};

use super::{Fields, Schema, type_name};
use crate::manifest::Kind;

impl Schema {
    /// Adds a kind, if the OpenAPI `document` of its API group describes all its fields.
    pub fn learn(&mut self, kind: &Kind, document: &Value) {
        let Some(definitions) = document["components"]["schemas"].as_object() else { return };
        let version = last_segment(&kind.api_version);
        let is_meant = |gvk: &Value| {
            gvk["group"] == kind.group() && gvk["version"] == version && gvk["kind"] == *kind.name
        };
        let root = definitions.values().find(|definition| {
            definition["x-kubernetes-group-version-kind"]
                .as_array()
                .is_some_and(|all| all.iter().any(is_meant))
        });
        let mut reader = OpenApiReader { schema: self, definitions, open: Vec::new() };
        if let Some(fields) = root.and_then(|root| reader.fields(root, &kind.name)) {
            self.0.insert(type_name(&kind.api_version, &kind.name), fields);
        }
    }
}

struct OpenApiReader<'a> {
    schema: &'a mut Schema,
    definitions: &'a Map<String, Value>,
    /// The definitions that are being read, outermost first.
    open: Vec<&'a str>,
}

impl<'a> OpenApiReader<'a> {
    /// Returns the name of a node's type. `name` is used if the type is a new one.
    fn type_of(&mut self, node: &'a Value, name: &str) -> String {
        if let Some(reference) = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str()) {
            return self.definition(last_segment(reference));
        }
        if node["x-kubernetes-int-or-string"] == true || node["format"] == "int-or-string" {
            return "intOrString".into();
        }
        match node["type"].as_str() {
            Some(scalar @ ("string" | "integer" | "number" | "boolean")) => scalar.into(),
            Some("array") => format!("[]{}", self.type_of(&node["items"], name)),
            _ if node["additionalProperties"].is_object() => {
                format!("{{}}{}", self.type_of(&node["additionalProperties"], name))
            }
            _ => self.fields(node, name).map_or("any".into(), |fields| self.register(fields, name)),
        }
    }

    fn definition(&mut self, key: &'a str) -> String {
        match (key.rsplit('.').next(), self.definitions.get(key)) {
            (Some("Quantity"), _) => "quantity".into(),
            (Some(name), Some(node)) if !self.open.contains(&key) => {
                self.open.push(key);
                let found = self.type_of(node, name);
                self.open.pop();
                found
            }
            _ => "any".into(),
        }
    }

    /// Returns the fields of an object, or `None` if it may have any fields.
    fn fields(&mut self, node: &'a Value, name: &str) -> Option<Fields> {
        let is_closed = node["x-kubernetes-preserve-unknown-fields"] != true;
        let properties = node["properties"].as_object().filter(|_| is_closed)?;
        let typed = properties.iter().map(|(field, inner)| {
            let owner = name.rsplit('.').next().unwrap_or(name);
            (field.into(), self.type_of(inner, &format!("{owner}.{field}")).into())
        });
        Some(typed.collect())
    }

    /// Adds a type and returns its name. A CRD repeats each type wherever it is used, so types with
    /// the same fields share one name.
    fn register(&mut self, fields: Fields, name: &str) -> String {
        let types = &mut self.schema.0;
        if let Some((known, _)) = types.iter().find(|(_, known)| **known == fields) {
            return known.to_string();
        }
        let mut name = name.to_owned();
        while types.contains_key(name.as_str()) {
            name.push('\'');
        }
        types.insert(name.as_str().into(), fields);
        name
    }
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}
