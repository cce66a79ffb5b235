//! Finds the fields of an object that a CEL expression reads, without evaluating it.

use std::collections::{BTreeMap, BTreeSet};

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, LiteralValue, operators},
};

/// This begins the path of a computed value, whose fields cannot be traced to an object.
pub const UNTRACED: &str = "?";
/// This stands for the fields of an object that is itself measured or iterated.
pub const EVERY_FIELD: &str = "*";
/// This variable holds a list of objects, and any other holds one.
const LIST_VARIABLE: &str = "objects";
/// These names look like variables, but CEL defines them.
const CEL_TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// Follows values from the variable through selections and macros.
#[derive(Default)]
pub struct FieldTracer {
    pub fields: BTreeSet<String>,
    pub whole_fields: BTreeSet<(String, Reading)>,
    pub unknown_variables: Vec<String>,
    depth: u16,
    pub deepest: u16,
}

/// How much of a map or a list an expression depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// It is measured or iterated.
    Keys,
    /// It is compared.
    Values,
}

/// Maps each variable in scope to the path that its value comes from, if any.
type VariablePaths<'a> = BTreeMap<&'a str, Option<String>>;

impl FieldTracer {
    pub fn trace(program: &IdedExpr, variable: &str) -> Self {
        let mut tracer = Self::default();
        tracer.path(program, &[(variable, Some(String::new()))].into());
        tracer
    }

    /// Records and returns the path in the object that the value of `node` comes from, if any.
    fn path<'a>(&mut self, node: &'a IdedExpr, scope: &VariablePaths<'a>) -> Option<String> {
        let path = self.follow(node, scope);
        self.fields.extend(path.clone().filter(|path| !path.is_empty()));
        path
    }

    /// Does what [`Self::path`] does, and also records that the value is read as a whole.
    fn whole<'a>(
        &mut self,
        node: &'a IdedExpr,
        reading: Reading,
        scope: &VariablePaths<'a>,
    ) -> Option<String> {
        let path = self.path(node, scope)?;
        let is_one_object = match &node.expr {
            Expr::Ident(name) => name != LIST_VARIABLE,
            Expr::Call(call) => call.func_name == operators::INDEX,
            _ => false,
        };
        if path.is_empty() && is_one_object && reading == Reading::Keys {
            self.fields.insert(EVERY_FIELD.into());
        }
        // An item has the path of its list, so reading its keys counts as reading all of the list.
        let reading = match &node.expr {
            Expr::Select(select) if !select.test => reading,
            Expr::Call(call) if call.func_name == operators::INDEX => Reading::Values,
            Expr::Ident(_) => Reading::Values,
            _ => return Some(path),
        };
        self.whole_fields.insert((path.clone(), reading));
        Some(path)
    }

    fn follow<'a>(&mut self, node: &'a IdedExpr, scope: &VariablePaths<'a>) -> Option<String> {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let path = self.descend(&node.expr, scope);
        self.depth -= 1;
        path
    }

    fn descend<'a>(&mut self, node: &'a Expr, scope: &VariablePaths<'a>) -> Option<String> {
        match node {
            Expr::Ident(name) => {
                if let Some(path) = scope.get(name.as_str()) {
                    return path.clone();
                }
                if !CEL_TYPES.contains(&name.as_str()) {
                    self.unknown_variables.push(name.clone());
                }
                None
            }
            Expr::Select(select) => self.field(&select.operand, &select.field, scope),
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                (
                    operators::INDEX,
                    [map, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }],
                )
                | (
                    operators::IN,
                    [IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }, map],
                ) => self.field(map, key.inner(), scope),
                (operators::CONDITIONAL, [test, branches @ ..]) => {
                    self.path(test, scope);
                    self.first_path(branches, scope)
                }
                (
                    name @ (operators::EQUALS | operators::NOT_EQUALS | operators::IN | "size"),
                    args,
                ) if !args.iter().any(is_null) => {
                    let reading = if name == "size" { Reading::Keys } else { Reading::Values };
                    let operands = call.target.as_deref().into_iter().chain(args);
                    operands.map(|it| self.whole(it, reading, scope)).reduce(Option::or)?
                }
                _ => self.first_path(call.target.as_deref().into_iter().chain(&call.args), scope),
            },
            Expr::List(list) => self.first_path(&list.elements, scope),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.first_path([&entry.key, &entry.value], scope);
                    }
                }
                None
            }
            Expr::Comprehension(fold) => {
                let mut inner = scope.clone();
                inner.insert(&fold.iter_var, self.whole(&fold.iter_range, Reading::Keys, scope));
                inner.insert(&fold.accu_var, None);
                self.path(&fold.loop_step, &inner)
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => None,
        }
    }

    fn field<'a>(
        &mut self,
        parent: &'a IdedExpr,
        name: &str,
        scope: &VariablePaths<'a>,
    ) -> Option<String> {
        let parent = self.follow(parent, scope).unwrap_or_else(|| UNTRACED.into());
        Some(if parent.is_empty() { name.into() } else { format!("{parent}.{name}") })
    }

    /// Records the paths of all `nodes`, and returns the first.
    fn first_path<'a>(
        &mut self,
        nodes: impl IntoIterator<Item = &'a IdedExpr>,
        scope: &VariablePaths<'a>,
    ) -> Option<String> {
        let mut first = None;
        for node in nodes {
            first = first.or(self.path(node, scope));
        }
        first
    }
}

fn is_null(node: &IdedExpr) -> bool {
    matches!(node.expr, Expr::Literal(LiteralValue::Null))
}
