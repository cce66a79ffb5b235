//! The `expect` and `hold` steps check a condition, which is a set of counts or a query.

use chipless_core::{
    input::{Document, InputError},
    units::HumanDuration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{
    Condition, Instruction,
    count_fields::CountFields,
    fields::{field_names, refuse_unknown_fields},
    query_fields::QueryFields,
    reader::StepReader,
};

pub(super) const EXPECT: StepType =
    StepType { verb: "expect", schema: WithCondition::<Expect>::json_schema, read: read_expect };

pub(super) const HOLD: StepType =
    StepType { verb: "hold", schema: WithCondition::<Hold>::json_schema, read: read_hold };

/// Waits until some counts, or a query about objects of a `kind`, are true.
#[derive(Deserialize, JsonSchema)]
struct Expect {
    /// How long to wait before the step fails. The default is 10m, or 15m on kind and 30m on VMs.
    within: Option<HumanDuration>,
}

/// Checks that some counts, or a query about objects of a `kind`, are true now and stay true.
#[derive(Deserialize, JsonSchema)]
struct Hold {
    /// How long they must stay true.
    #[serde(rename = "for")]
    #[schemars(required)]
    duration: Option<HumanDuration>,
}

// The whole body of either step. A doc comment here would replace the step's own description.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the parts are parsed one by one: `flatten` loses an error's line")]
struct WithCondition<T> {
    #[serde(flatten)]
    step: T,
    #[serde(flatten)]
    counts: CountFields,
    #[serde(flatten)]
    query: QueryFields,
}

fn read_expect(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let condition = read_condition(reader, body)?;
    let Expect { within } = body.parse()?;
    if body.parse::<Hold>()?.duration.is_some() {
        let message = "`expect` takes `within`; `for` belongs to `hold`";
        return Err(body.get_or_ancestor("for").error(message).into());
    }
    Ok(Instruction::Expect { condition, within: within.map(|within| within.0) })
}

fn read_hold(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let condition = read_condition(reader, body)?;
    let Expect { within } = body.parse()?;
    let Hold { duration } = body.parse()?;
    match (duration, within) {
        (Some(HumanDuration(duration)), None) => Ok(Instruction::Hold { condition, duration }),
        _ => Err(body
            .get_or_ancestor("within")
            .error("`hold` needs `for`, and takes no `within`")
            .into()),
    }
}

fn read_condition(reader: &mut StepReader, body: &Document) -> Result<Condition, InputError> {
    // Both steps accept both time fields here, so that each can then explain the wrong one.
    let time_fields = field_names::<Expect>().chain(field_names::<Hold>());

    if body.get("kind").is_some() {
        refuse_unknown_fields(body, field_names::<QueryFields>().chain(time_fields))?;
        Ok(Condition::Objects(QueryFields::read(&reader.objects, body)?.into()))
    } else {
        // The author may have meant a query, so `kind` is among the suggestions.
        let known = field_names::<CountFields>().chain(["kind"]).chain(time_fields);
        refuse_unknown_fields(body, known)?;
        Ok(Condition::Counts(CountFields::read(reader, body)?))
    }
}
