//! `expect`, `hold`, and a scenario's own invariants.

use chipless_core::{
    input::{Document, InputError, unknown},
    manifest::{Schema, SchemaError, SchemaErrorKind, is_dns_label},
    units::{HumanDuration, Name},
};
use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};
use wildmatch::WildMatch;

use super::Script;
use crate::{
    invariants::{Invariant, Rule},
    query::{Expression, Query},
    scenario::{
        Condition, Verb,
        condition::{Count, Counts},
    },
};

const TIMES: [&str; 2] = ["within", "for"];
const SUBJECTS: [&str; 6] = ["group", "cluster", "actors", "placementGroup", "pool", "kind"];
const QUERY: [&str; 8] =
    ["apiVersion", "kind", "name", "where", "count", "condition", "each", "that"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnInvariant {
    name: Name,
    always: Option<IgnoredAny>,
    settled: Option<IgnoredAny>,
}

impl Script<'_> {
    pub(super) fn check(&mut self, verb: &str, body: &Document) -> Result<Verb, InputError> {
        let condition = match body.get("kind") {
            Some(_) => Condition::Objects(self.query(body, &TIMES)?.into()),
            None => Condition::Counts(self.counts(body)?),
        };
        match (verb, body.optional::<HumanDuration>("within")?, body.optional("for")?) {
            ("expect", within, None) => {
                Ok(Verb::Expect { condition, within: within.map(|span| span.0) })
            }
            ("expect", ..) => {
                Err(body.near("for").error("`expect` takes `within`; `for` belongs to `hold`"))
            }
            (_, None, Some(HumanDuration(duration))) => Ok(Verb::Hold { condition, duration }),
            _ => Err(body.near("within").error("`hold` needs `for`, and takes no `within`")),
        }
    }

    pub fn rule(&self, document: &Document) -> Result<Rule, InputError> {
        let OwnInvariant { name, always, settled } = document.parse()?;
        if !is_dns_label(&name) || Invariant::named(&name).is_built_in() {
            let message = "give it a name of its own, of lower-case letters, digits and dashes";
            return Err(document.near("name").error(message));
        }
        if always.is_some() == settled.is_some() {
            return Err(document.error("an invariant holds either `always` or when `settled`"));
        }
        let body = document.near(if always.is_some() { "always" } else { "settled" });
        let query = self.query(body, &[])?;
        if query.count.is_none()
            && query.condition.is_none()
            && query.each.is_none()
            && query.that.is_none()
        {
            return Err(body.error("nothing to check: give `count`, `condition`, `each` or `that`"));
        }
        Ok(Rule { invariant: Invariant::Own(name), is_always: always.is_some(), query })
    }

    fn query(&self, body: &Document, other_fields: &[&str]) -> Result<Query, InputError> {
        refuse_others(body, QUERY.iter().chain(other_fields).copied())?;
        let expression = |field, variable| {
            let text = body.optional::<String>(field)?;
            let compiled = text.map(|text| Expression::compile(&text, variable)).transpose();
            compiled.map_err(|why| body.near(field).error(why))
        };
        let kind =
            body.optional("kind")?.ok_or_else(|| body.error("say which `kind` of object"))?;
        let query = Query {
            kind: self.kind(body.optional("apiVersion")?, kind, body)?,
            name: body.optional::<String>("name")?.as_deref().map(WildMatch::new),
            filter: expression("where", "self")?,
            count: body.optional::<u32>("count")?.map(|count| count as usize),
            condition: body.optional("condition")?,
            each: expression("each", "self")?,
            that: expression("that", "objects")?,
            place: body.place().clone(),
        };
        match query.schema_error_under(Schema::bundled()) {
            Some(SchemaError { kind: SchemaErrorKind::Misspelt, error }) => Err(error),
            _ => Ok(query),
        }
    }

    fn counts(&mut self, body: &Document) -> Result<Counts, InputError> {
        let fields = Count::FIELDS.map(|(field, _)| field);
        refuse_others(body, itertools::chain!(fields, SUBJECTS, TIMES))?;
        let mut wanted = Vec::new();
        for (field, count) in Count::FIELDS {
            wanted.extend(body.optional::<u32>(field)?.map(|number| (count, number as usize)));
        }
        if wanted.is_empty() {
            return Err(body.error(format!(
                "nothing to check: give a `kind`, or one of {}",
                fields.join(", ")
            )));
        }
        let [group, cluster, actors, placement_group, pool, _] =
            SUBJECTS.map(|field| body.optional::<Name>(field));
        let (group, cluster, pool) = (group?, cluster?, pool?);
        self.lacked_the_fleet |= pool.is_some() && self.fleet.is_none();
        if let Some((fleet, name)) = self.fleet.zip(pool.as_ref()) {
            fleet.pool(name).map_err(|why| body.near("pool").error(why))?;
        }
        let named = [(actors?, true, "actors"), (placement_group?, false, "placementGroup")]
            .into_iter()
            .filter_map(|(name, are_actors, field)| {
                Some(self.allocations_named(&name?, are_actors, body.near(field)))
            });
        let allocations: Vec<Name> = named.flatten_ok().try_collect()?;
        let needs_group = group.is_some() || wanted.iter().any(|(count, _)| count.is_of_a_group());
        Ok(Counts {
            group: needs_group
                .then(|| self.group(cluster.as_ref(), group.as_ref(), body))
                .transpose()?,
            cluster: cluster
                .map(|name| self.cluster(Some(&name), body).map(|_| name))
                .transpose()?,
            allocations: Some(allocations).filter(|allocations| !allocations.is_empty()),
            pool,
            wanted,
        })
    }
}

fn refuse_others<'a>(
    body: &Document,
    fields: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), InputError> {
    match body.entries().iter().find(|(field, _)| fields.clone().all(|known| known != field)) {
        Some((field, value)) => Err(value.error(unknown("field", field, fields))),
        None => Ok(()),
    }
}
