//! Compiles and evaluates the CEL expression of a StreamPolicy's custom rule, with limits on time and memory.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr, IdedExpr};
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, RuntimeOptions, Value};

use crate::domain::text::truncate_text;

pub const MAX_EXPRESSION_BYTES: usize = 2048;
pub const MAX_ITERATIONS: u64 = 10_000;
const MAX_NESTING: u16 = 24;
/// The maximum size of a value that an expression may build, as a multiple of its input's size.
const MAX_SIZE_FACTOR: u64 = 1_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // This fails only if a name is declared twice. A test calls the extension's functions.
    let _ = env.add_extension(cel::extensions::strings);
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A parsed CEL expression that is within the limits on length, depth and result size.
#[derive(Clone, Debug)]
pub struct CelExpression(Arc<IdedExpr>);

/// An object converted to a CEL value once, for any number of expressions.
pub struct CelInput(Value);

impl CelInput {
    pub fn new(object: &serde_json::Value) -> Self {
        Self(to_cel(object))
    }
}

/// The `cel` crate's own conversion turns a positive number into a `uint`, for which `partitions % 3` is a type error.
fn to_cel(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Json::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

impl CelExpression {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_EXPRESSION_BYTES {
            return Err(format!("its length of {} bytes exceeds the limit of {MAX_EXPRESSION_BYTES}", source.len()));
        }
        let expression = PrattParser::new().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| {
            let first_error = errors.errors.first();
            first_error.map_or_else(String::new, |error| {
                format!("{} at column {}", truncate_text(&error.msg, 160), error.pos.1)
            })
        })?;
        estimate_size_factor(&expression, &mut vec![("object", 1)], 1)?;
        Ok(Self(Arc::new(expression)))
    }

    pub fn evaluate(&self, input: &CelInput) -> Result<bool, String> {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("object", input.0.clone());
        match context.resolve(&self.0) {
            Ok(Value::Bool(result)) => Ok(result),
            Ok(_) => Err("its result is not a boolean".to_owned()),
            Err(ExecutionError::IterationBudgetExceeded { .. }) => {
                Err(format!("it exceeds the limit of {MAX_ITERATIONS} iterations"))
            }
            Err(error @ ExecutionError::NoSuchKey(_)) => {
                Err(format!("{}; guard an optional field with `has()`", truncate_text(&error.to_string(), 200)))
            }
            Err(error) => Err(truncate_text(&error.to_string(), 200)),
        }
    }
}

const TYPE_NAMES: &[&str] = &["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// Estimates the size of the value of `node` as a multiple of the input's size. An iteration limit alone would let
/// `map(x, x + x)`, chained thirty times, exhaust memory in thirty iterations. Also rejects unknown variables and
/// functions at compile time.
fn estimate_size_factor<'a>(node: &'a IdedExpr, scope: &mut Vec<(&'a str, u64)>, depth: u16) -> Result<u64, String> {
    // The parser's depth limit doesn't count an operator chain such as `a + b + c`, but the interpreter recurses into
    // it.
    if depth > MAX_NESTING {
        return Err(format!("it exceeds the recursion limit of {MAX_NESTING}"));
    }
    let mut sum_factors = |nodes: Vec<&'a IdedExpr>| {
        nodes.into_iter().map(|node| estimate_size_factor(node, scope, depth + 1)).sum::<Result<u64, _>>()
    };
    let size_factor = match &node.expr {
        Expr::Ident(name) if TYPE_NAMES.contains(&name.as_str()) => 1,
        Expr::Ident(name) => {
            let binding = scope.iter().rev().find(|(variable, _)| variable == name);
            binding
                .ok_or_else(|| {
                    format!("variable `{}` is unknown; use `object` for the manifest", truncate_text(name, 60))
                })?
                .1
        }
        Expr::Select(select) => estimate_size_factor(&select.operand, scope, depth + 1)?,
        Expr::Call(call) => {
            let operand_factor = sum_factors(call.target.as_deref().into_iter().chain(&call.args).collect())?;
            let name = &call.func_name;
            // `replace`, `join` and `format` can grow a string quadratically or more in one call.
            let is_supported = ENV.function(name).is_some() && !["replace", "join", "format"].contains(&name.as_str());
            if name.starts_with(char::is_alphabetic) && !is_supported {
                return Err(format!("function `{}` is not supported", truncate_text(name, 60)));
            }
            let returns_boolean = ["_&&_", "_||_", "_==_", "_!=_", "@in", "!_"].contains(&call.func_name.as_str());
            if returns_boolean { 1 } else { operand_factor }
        }
        Expr::List(list) => sum_factors(list.elements.iter().collect())?,
        Expr::Map(map) => sum_factors(map.entries.iter().flat_map(list_entry_operands).collect())?,
        Expr::Struct(fields) => sum_factors(fields.entries.iter().flat_map(list_entry_operands).collect())?,
        Expr::Comprehension(comprehension) => {
            let (range_factor, outer_scope_length) =
                (estimate_size_factor(&comprehension.iter_range, scope, depth + 1)?, scope.len());
            scope.extend([(comprehension.iter_var.as_str(), range_factor), (comprehension.accu_var.as_str(), 0)]);
            scope.extend(comprehension.iter_var2.iter().map(|second| (second.as_str(), range_factor)));
            let step_factor = estimate_size_factor(&comprehension.loop_step, scope, depth + 1)?;
            scope.truncate(outer_scope_length);
            step_factor
        }
        Expr::Literal(_) | Expr::Unspecified => 1,
    };
    if size_factor > MAX_SIZE_FACTOR {
        Err(format!("it could build a value over {MAX_SIZE_FACTOR} times the size of its input"))
    } else {
        Ok(size_factor)
    }
}

fn list_entry_operands(entry: &IdedEntryExpr) -> Vec<&IdedExpr> {
    match &entry.expr {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate_source(source: &str) -> Result<bool, String> {
        let spec = json!({"partitions": 6, "topic": "orders.paid", "list": (0..400).collect::<Vec<_>>()});
        CelExpression::compile(source)?.evaluate(&CelInput::new(&json!({"spec": spec})))
    }

    #[test]
    fn valid_expressions_are_evaluated() {
        assert_eq!(evaluate_source(&format!("{}1 > 0", "1+".repeat(22))), Ok(true));
        assert_eq!(
            evaluate_source(
                "object.spec.topic.split('.')[0].upperAscii() == 'ORDERS' && object.spec.topic.startsWith('o')"
            ),
            Ok(true)
        );
        assert_eq!(
            evaluate_source("size(object.spec.list.filter(n, n < int('2'))) == 2 && duration('1h') > duration('1m')"),
            Ok(true)
        );
        assert_eq!(evaluate_source("has(object.spec.description)"), Ok(false));
        assert_eq!(evaluate_source("object.spec.partitions % 3 == 0 && object.spec.partitions + 1 <= 12"), Ok(true));
        assert_eq!(
            evaluate_source("object.spec.topic.matches('^orders[.]') && object.spec.list.all(n, n < 400)"),
            Ok(true)
        );
    }

    #[test]
    fn invalid_and_expensive_expressions_are_rejected() {
        for (source, expected) in [
            ("self.spec.pii".to_owned(), "`self` is unknown"),
            ("'a'.nothing()".to_owned(), "function `nothing` is not supported"),
            ("object.spec.".to_owned(), "at column"),
            ("object.spec.topic".to_owned(), "not a boolean"),
            ("object.spec.list.all(a, object.spec.list.all(b, a + b >= 0))".to_owned(), "10000 iterations"),
            (format!("size(['x']{}) > 0", ".map(x, x + x + x + x)".repeat(8)), "times the size of its input"),
            (format!("{}1 > 0", "1+".repeat(900)), "ecursion"),
            (format!("object{}", ".a".repeat(900)), "ecursion"),
            (format!("{}true", "true?true:".repeat(200)), "ecursion"),
            (format!("{}true{}", "[".repeat(900), "]".repeat(900)), "ecursion"),
        ] {
            let error = evaluate_source(&source).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
