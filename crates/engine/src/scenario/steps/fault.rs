//! The `fault` step and `chipless fault` inject a fault.

use chipless_core::{
    fleet::{Fault, FaultKind, Fleet},
    input::Document,
    units::{HumanDuration, Name},
};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{ReadError, StepType};
use crate::scenario::{
    DeferredAction, Instruction,
    cloud::{FieldError, field_error, find_host},
    deferred::{FaultTarget, PodSelector, check_fault_is_possible},
    reader::StepReader,
};

pub(super) const FAULT: StepType = StepType { verb: "fault", schema: FaultSpec::json_schema, read };

// Doc comments in this type are also help texts of the command line.
#[derive(Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "Breaks a host, a pod or a part of the cluster.")]
pub struct FaultSpec {
    #[schemars(description = "What goes wrong.")]
    pub kind: FaultKind,

    /// The host to break, as `chipless status` names it
    #[arg(long)]
    pub host: Option<Name>,

    /// The first pod with such a name, or that pod's host. `*` matches anything
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,

    /// The pool that a stock-out is of
    #[arg(long)]
    pool: Option<Name>,

    /// How much slower a slow start is
    #[arg(long, value_name = "DURATION")]
    by: Option<HumanDuration>,

    /// Let it pass by itself after this long, unless a repair comes first
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    duration: Option<HumanDuration>,

    #[arg(skip)]
    #[serde(rename = "optional")]
    #[schemars(description = "If true, it is not a failure when there is nothing to break.")]
    _optional: Option<bool>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let fault: FaultSpec = body.parse()?;
    reader.check_against_fleet(body, |fleet| fault.validate(fleet)).map(Instruction::Deferred)
}

impl FaultSpec {
    /// Checks the fault against the fleet, and returns what to do.
    pub fn validate(&self, fleet: &Fleet) -> Result<DeferredAction, FieldError> {
        let kind = self.kind;
        self.check_fields()?;
        if let Some(pool) = &self.pool {
            fleet.pool(pool).map_err(|why| field_error("pool", why))?;
        }
        let pod = self.pod.as_deref().map(WildMatch::new);
        if kind == FaultKind::PodKilled {
            let pods = PodSelector { name: pod, count: Some(1), group: None };
            return Ok(DeferredAction::DeletePods { pods, force: true });
        }
        let target = if let Some(pod) = pod {
            FaultTarget::HostOfPod(pod)
        } else if let Some(name) = &self.host {
            let host = find_host(fleet, name)?;
            check_fault_is_possible(kind, &host).map_err(|why| field_error("host", why))?;
            FaultTarget::Host(name.clone())
        } else {
            FaultTarget::Cluster
        };
        let fault = Fault { kind, by: self.by, pool: self.pool.clone() };
        let duration = self.duration.map(|duration| duration.0);
        Ok(DeferredAction::InjectFault { target, fault, duration })
    }

    /// Checks that the fault has the fields that its kind needs, and no others.
    fn check_fields(&self) -> Result<(), FieldError> {
        let kind = self.kind;
        let unwanted =
            |field| Err(field_error(field, format!("`{field}` has no meaning for {kind} here")));
        let missing = |what| Err(field_error("kind", format!("{kind} needs {what}")));

        let affects_a_host = !kind.is_cluster_wide() && kind != FaultKind::PodKilled;
        if self.host.is_some() && !affects_a_host {
            return unwanted("host");
        }
        if affects_a_host && self.host.is_none() && self.pod.is_none() {
            return missing("a `host` or a `pod`");
        }
        if self.pod.is_some() && (kind.is_cluster_wide() || self.host.is_some()) {
            return unwanted("pod");
        }
        if self.pod.is_none() && kind == FaultKind::PodKilled {
            return missing("`pod`");
        }
        if self.pool.is_some() && kind != FaultKind::StockOut {
            return unwanted("pool");
        }
        if self.pool.is_none() && kind == FaultKind::StockOut {
            return missing("`pool`");
        }
        if self.by.is_some() && kind != FaultKind::SlowStart {
            return unwanted("by");
        }
        if self.by.is_none() && kind == FaultKind::SlowStart {
            return missing("`by`");
        }
        if self.duration.is_some() && kind.is_transient() {
            return unwanted("for");
        }
        Ok(())
    }
}
