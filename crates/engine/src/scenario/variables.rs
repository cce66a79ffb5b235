//! A scenario's variables are put into the text of a manifest before that text is parsed.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    input,
    input::{Document, InputError, Place, placeholders},
    manifest::Manifest,
    units::short_list,
};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, JsonSchema)]
pub struct Variables(BTreeMap<String, Variable>);

#[derive(Clone, Debug)]
enum Variable {
    Text(String),
    Fact(NodeFact, Place),
}

/// A number that is read from the cluster's nodes when the manifest is applied.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NodeFact {
    /// What to count.
    nodes: NodeMeasure,
    /// Counts only the nodes of this type. It is needed if the nodes are of several types.
    instance_type: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum NodeMeasure {
    Count,
    Gpus,
    GpusPerNode,
    TpusPerNode,
    EfaPerNode,
}

impl JsonSchema for Variable {
    fn schema_name() -> Cow<'static, str> {
        "Variable".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let fact = generator.subschema_for::<NodeFact>();
        json_schema!({"anyOf": [{"type": ["string", "number", "boolean"]}, fact]})
    }
}

/// The text of a file of manifests, whose placeholders are not filled in yet.
#[derive(Clone, Debug)]
pub struct ManifestText {
    path: PathBuf,
    text: String,
    variables: Variables,
}

/// A list of nodes, each with the number of nodes that it stands for.
type CountedNodes<'a> = [(&'a Node, u64)];

impl Variables {
    /// Returns these variables and those in `document`, which take precedence.
    pub fn overridden_by(&self, document: Option<&Document>) -> Result<Self, InputError> {
        let Some(document) = document else { return Ok(self.clone()) };
        document.parse::<BTreeMap<String, Value>>()?;
        let mut variables = self.clone();
        for (name, value) in document.entries() {
            if name.is_empty() || !name.chars().all(placeholders::is_name_character) {
                return Err(value.error("a variable's name is letters, digits and underscores"));
            }
            let variable = match value.value() {
                Value::Object(_) => Variable::Fact(value.parse()?, value.place().clone()),
                Value::String(text) if !text.contains(['\n', '\r']) => Variable::Text(text),
                scalar @ (Value::Number(_) | Value::Bool(_)) => Variable::Text(scalar.to_string()),
                _ => {
                    return Err(value.error(
                        "a variable is one line of text, or a fact such as {nodes: count}",
                    ));
                }
            };
            variables.0.insert(name.clone(), variable);
        }
        Ok(variables)
    }
}

impl ManifestText {
    pub fn read(path: PathBuf, variables: Variables) -> Result<Self, InputError> {
        Ok(Self { text: input::read_text(&path)?, path, variables })
    }

    pub fn needs_facts(&self) -> bool {
        self.used_variables().any(|(_, variable)| matches!(variable, Variable::Fact(..)))
    }

    pub fn fill(&self, nodes: &CountedNodes<'_>) -> Result<Vec<Manifest>, InputError> {
        let mut values = BTreeMap::new();
        for (name, variable) in self.used_variables() {
            let value = match variable {
                Variable::Text(text) => text.clone(),
                Variable::Fact(fact, place) => {
                    fact.measure(nodes).map_err(|why| place.error(why))?.to_string()
                }
            };
            values.insert(name, value);
        }
        let filled = placeholders::fill(&self.text, |name| values.get(name).cloned());
        input::parse(&self.path, filled)?.into_iter().map(Manifest::new).collect()
    }

    /// Returns the variables that the text uses. Other placeholders are left alone, since a shell
    /// in a container may read them.
    fn used_variables(&self) -> impl Iterator<Item = (&str, &Variable)> {
        placeholders::find(&self.text)
            .filter_map(|(_, name)| Some((name, self.variables.0.get(name)?)))
    }
}

impl NodeFact {
    fn measure(&self, nodes: &CountedNodes<'_>) -> Result<u64, String> {
        let type_of =
            |node: &Node| node.labels.get(keys::INSTANCE_TYPE).cloned().unwrap_or_default();
        let nodes = nodes.iter().filter(|(node, _)| {
            !node.host.pool.is_system()
                && self.instance_type.as_ref().is_none_or(|named| **named == *type_of(node))
        });
        let types = nodes.clone().map(|(node, _)| type_of(node)).unique().collect_vec();
        match (types.len(), &self.instance_type) {
            (1, _) => {}
            (0, Some(named)) => {
                return Err(format!("there is no node of the type {named} to read this from"));
            }
            (0, None) => return Err("there is no node to read this from".into()),
            _ => {
                return Err(format!(
                    "the nodes are of mixed types ({}): name one with `instanceType`",
                    short_list(types)
                ));
            }
        }
        let count = nodes.clone().map(|(_, count)| count).sum();
        let per_node = |resource| {
            let amounts = nodes
                .clone()
                .map(|(node, _)| node.allocatable.get(resource).whole_rounded_up().unsigned_abs());
            amounts.unique().exactly_one().map_err(|amounts| {
                format!("the nodes differ in their {resource}: some offer {}", short_list(amounts))
            })
        };
        match self.nodes {
            NodeMeasure::Count => Ok(count),
            NodeMeasure::Gpus => Ok(count * per_node(keys::GPU)?),
            NodeMeasure::GpusPerNode => per_node(keys::GPU),
            NodeMeasure::TpusPerNode => per_node(keys::TPU),
            NodeMeasure::EfaPerNode => per_node(keys::EFA),
        }
    }
}
