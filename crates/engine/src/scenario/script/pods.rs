//! The steps that act on pods, whatever made them.

use std::num::NonZeroU32;

use chipless_core::{
    action::Action,
    input::{Document, InputError},
    manifest::ScriptedExit,
    units::{HumanDuration, Name},
};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::Script;
use crate::scenario::{DeferredAction, deferred::Pick};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeletePods {
    name: Option<String>,
    group: Option<Name>,
    cluster: Option<Name>,
    count: Option<NonZeroU32>,
    #[serde(rename = "optional")]
    _optional: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Scripted {
    pods: String,
    run_for: Option<HumanDuration>,
    exit_code: Option<u8>,
    #[serde(rename = "optional")]
    _optional: Option<bool>,
}

impl Script<'_> {
    pub(super) fn delete_pods(&self, body: &Document) -> Result<DeferredAction, InputError> {
        let DeletePods { name, group, cluster, count, .. } = body.parse()?;
        let is_of_a_group = name.is_none() || group.is_some() || cluster.is_some();
        let pick = Pick {
            group: is_of_a_group
                .then(|| self.group(cluster.as_ref(), group.as_ref(), body))
                .transpose()?,
            name: name.as_deref().map(WildMatch::new),
            count: count.map(|count| count.get() as usize),
        };
        Ok(DeferredAction::DeletePods { pick, force: false })
    }
}

pub(super) fn script(body: &Document) -> Result<Action, InputError> {
    let Scripted { pods, run_for, exit_code, .. } = body.parse()?;
    if exit_code.is_some() && run_for.is_none() {
        return Err(body.near("exitCode").error("`exitCode` needs `runFor`"));
    }
    let exit =
        run_for.map(|HumanDuration(after)| ScriptedExit { after, code: exit_code.unwrap_or(0) });
    Ok(Action::Script(WildMatch::new(&pods), exit))
}
