//! Compiles and evaluates CEL, the expression language of Kubernetes.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, IdedExpr,
    common::ast::{Expr, LiteralValue, operators},
    parser::PrattParser,
};
use itertools::Itertools;
use serde_json::Value;

use super::field_tracer::{EVERY_FIELD, FieldTracer, Reading, UNTRACED};

const MAX_LENGTH: usize = 1000;
/// Parsing and evaluation both recurse, and must fit the stack of any thread.
const MAX_DEPTH: u16 = 32;

/// A test of one variable, which is an object or a list of them.
#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    variable: &'static str,
    program: Arc<IdedExpr>,
    /// These are the dotted paths that the expression reads in an object, without list indices.
    pub fields: BTreeSet<String>,
    whole_fields: BTreeSet<(String, Reading)>,
}

impl Expression {
    pub fn compile(text: &str, variable: &'static str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("an expression has {MAX_LENGTH} characters at most"));
        }
        let program = PrattParser::new().max_recursion_depth(MAX_DEPTH).parse(text);
        let program = program.map_err(|errors| format!("this is not CEL: {errors}"))?;
        let tracer = FieldTracer::trace(&program, variable);
        if tracer.deepest > MAX_DEPTH {
            return Err(format!("an expression has {MAX_DEPTH} levels of operators at most"));
        }
        if let Some(name) = tracer.unknown_variables.first() {
            return Err(format!("there is no variable `{name}` here, only `{variable}`"));
        }
        Ok(Self {
            text: text.trim().into(),
            variable,
            program: program.into(),
            fields: tracer.fields,
            whole_fields: tracer.whole_fields,
        })
    }

    /// Returns those of the `fields` whose whole path from the object is known.
    pub(super) fn traced_fields(&self) -> impl Iterator<Item = &str> {
        let paths = self.fields.iter().map(String::as_str);
        paths.filter(|&path| !path.starts_with(UNTRACED) && path != EVERY_FIELD)
    }

    /// Returns whether the expression depends on every field under a path, and not only on those
    /// that it names. To count or iterate a list does not.
    pub fn reads_all_of(&self, path: &str, is_a_list: bool) -> bool {
        let reads = |reading| self.whole_fields.contains(&(path.into(), reading));
        reads(Reading::Values) || (!is_a_list && reads(Reading::Keys))
    }

    /// Returns whether this is `objects.all(...)`, or several of those. Such a test says nothing
    /// about an empty list.
    pub(super) fn is_about_each(&self) -> bool {
        fn is_all(node: &IdedExpr) -> bool {
            match &node.expr {
                Expr::Call(call)
                    if [operators::LOGICAL_AND, operators::LOGICAL_OR]
                        .contains(&&*call.func_name) =>
                {
                    call.args.iter().all(is_all)
                }
                // Of the macros, only `all` starts its fold from `true`.
                Expr::Comprehension(fold) => match &fold.accu_init.expr {
                    Expr::Literal(LiteralValue::Boolean(start)) => *start.inner(),
                    _ => false,
                },
                _ => false,
            }
        }
        is_all(&self.program)
    }

    /// Evaluates the expression. An absent field is an error, as it is in Kubernetes.
    pub(super) fn is_true_of(&self, subject: cel::Value) -> Result<bool, String> {
        static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());
        self.evaluate(Context::with_env(STANDARD.clone()), subject)
    }

    pub(super) fn evaluate(
        &self,
        mut context: Context<'_, '_>,
        subject: cel::Value,
    ) -> Result<bool, String> {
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
                    .and_then(|expression| expression.is_true_of(cel::Value::Null));
                assert!(answer.is_err(), "{text}");
            }
        }
    }
}
