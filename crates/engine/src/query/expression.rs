//! CEL, the expression language of Kubernetes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, IdedExpr,
    common::ast::{EntryExpr, Expr, LiteralValue, operators},
    parser::PrattParser,
};
use itertools::Itertools;
use serde_json::Value;

const MAX_LENGTH: usize = 1000;
/// Parsing and evaluation both recurse, and must fit the stack of any thread.
const MAX_DEPTH: u16 = 32;
/// Stands for a value that is made on the way, whose fields cannot be traced to an object's.
const UNTRACED: &str = "?";

/// A test of one variable, which is an object or a list of them.
#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    variable: &'static str,
    program: Arc<IdedExpr>,
    /// The dotted paths that it reads in an object, with lists left out of them.
    pub fields: BTreeSet<String>,
}

impl Expression {
    pub fn compile(text: &str, variable: &'static str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("an expression has {MAX_LENGTH} characters at most"));
        }
        let program = PrattParser::new().max_recursion_depth(MAX_DEPTH).parse(text);
        let program = program.map_err(|errors| format!("this is not CEL: {errors}"))?;
        let mut trace = Trace::default();
        trace.path(&program, &[(variable, Some(String::new()))].into());
        if trace.deepest > MAX_DEPTH {
            return Err(format!("an expression has {MAX_DEPTH} levels of operators at most"));
        }
        if let Some(name) = trace.unknown_variables.first() {
            return Err(format!("there is no variable `{name}` here, only `{variable}`"));
        }
        Ok(Self {
            text: text.trim().into(),
            variable,
            program: program.into(),
            fields: trace.fields,
        })
    }

    /// Those of its `fields` whose way from the object is known.
    pub fn traced_fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str).filter(|path| !path.starts_with(UNTRACED))
    }

    /// Whether it is `objects.all(...)`, or several of those, which say nothing of an empty list.
    pub fn is_about_each(&self) -> bool {
        fn is_all(node: &IdedExpr) -> bool {
            match &node.expr {
                Expr::Call(call)
                    if [operators::LOGICAL_AND, operators::LOGICAL_OR]
                        .contains(&&*call.func_name) =>
                {
                    call.args.iter().all(is_all)
                }
                Expr::Comprehension(fold) => {
                    matches!(&fold.accu_init.expr, Expr::Literal(LiteralValue::Boolean(start)) if *start.inner())
                }
                _ => false,
            }
        }
        is_all(&self.program)
    }

    /// An error if a field is absent, as in Kubernetes' own use of CEL.
    pub fn is_true_of(&self, subject: cel::Value) -> Result<bool, String> {
        static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());
        let mut context = Context::with_env(STANDARD.clone());
        context.add_variable_from_value(self.variable, subject);
        match context.resolve(&self.program) {
            Ok(cel::Value::Bool(answer)) => Ok(answer),
            Ok(other) => {
                Err(format!("`{self}` gives a {}, and not true or false", other.type_of()))
            }
            Err(error) => Err(format!("`{self}` cannot be evaluated: {error}")),
        }
    }
}

/// Whole numbers become CEL's `int`, as they do in Kubernetes, and not its `uint`.
pub(super) fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect_vec().into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.clone(), to_cel(value)));
            fields.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.text.split_whitespace().format(" "))
    }
}

/// Follows values from the variable through selections and macros.
#[derive(Default)]
struct Trace {
    fields: BTreeSet<String>,
    unknown_variables: Vec<String>,
    depth: u16,
    deepest: u16,
}

type Scope<'a> = BTreeMap<&'a str, Option<String>>;

impl Trace {
    /// Where in an object the value of `node` comes from, if it does.
    fn path<'a>(&mut self, node: &'a IdedExpr, scope: &Scope<'a>) -> Option<String> {
        let path = self.follow(node, scope);
        self.fields.extend(path.clone().filter(|path| !path.is_empty()));
        path
    }

    fn follow<'a>(&mut self, node: &'a IdedExpr, scope: &Scope<'a>) -> Option<String> {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let path = self.descend(&node.expr, scope);
        self.depth -= 1;
        path
    }

    fn descend<'a>(&mut self, node: &'a Expr, scope: &Scope<'a>) -> Option<String> {
        const TYPES: &str = "bool bytes double int list map null_type string type uint";
        match node {
            Expr::Ident(name) => scope.get(name.as_str()).cloned().unwrap_or_else(|| {
                self.unknown_variables
                    .extend((!TYPES.split(' ').contains(name.as_str())).then(|| name.clone()));
                None
            }),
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
                    self.first(branches, scope)
                }
                _ => self.first(call.target.as_deref().into_iter().chain(&call.args), scope),
            },
            Expr::List(list) => self.first(&list.elements, scope),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.first([&entry.key, &entry.value], scope);
                    }
                }
                None
            }
            Expr::Comprehension(fold) => {
                let mut inner = scope.clone();
                inner.insert(&fold.iter_var, self.path(&fold.iter_range, scope));
                inner.insert(&fold.accu_var, None);
                self.path(&fold.loop_step, &inner)
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => None,
        }
    }

    fn field<'a>(&mut self, parent: &'a IdedExpr, name: &str, scope: &Scope<'a>) -> Option<String> {
        let parent = self.follow(parent, scope).unwrap_or_else(|| UNTRACED.into());
        Some(if parent.is_empty() { name.into() } else { format!("{parent}.{name}") })
    }

    fn first<'a>(
        &mut self,
        nodes: impl IntoIterator<Item = &'a IdedExpr>,
        scope: &Scope<'a>,
    ) -> Option<String> {
        nodes.into_iter().map(|node| self.path(node, scope)).fold(None, Option::or)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_traced_through_macros_and_indices() {
        let text = "objects.filter(o, has(o.status.ready)).map(o, o.spec).all(s, s['a'][0].b > 1)";
        let fields = Expression::compile(text, "objects").unwrap().fields;
        assert_eq!(fields.iter().join(" "), "spec spec.a spec.a.b status.ready");
    }

    #[test]
    fn what_is_not_a_plain_answer_is_an_error() {
        let ask = |text| Expression::compile(text, "self")?.is_true_of(to_cel(&json!({"n": 2})));
        assert_eq!(ask("self.n + 1 == 3 && !has(self.m)"), Ok(true));
        for (text, why) in [
            ("self.m == 0", "No such key: m"),
            ("self.n", "not true or false"),
            ("object.n == 2", "no variable `object`"),
            ("self.n ==", "not CEL"),
        ] {
            assert!(ask(text).unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let shapes = [("(", ")"), ("[", "]"), ("!", ""), ("1+", ""), ("", ".a"), ("", ".map(a,a)")];
        for (open, close) in shapes {
            for depth in (1..40).chain([(MAX_LENGTH - 4) / (open.len() + close.len())]) {
                let text = format!("{}self{}", open.repeat(depth), close.repeat(depth));
                let answer = Expression::compile(&text, "self")
                    .and_then(|it| it.is_true_of(cel::Value::Null));
                assert!(answer.is_err(), "{text}");
            }
        }
    }
}
