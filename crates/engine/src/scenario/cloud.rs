//! Resizes, faults and repairs, as both a step and the command line give them.

use chipless_core::{
    action::Intervention,
    fleet::{Fault, FaultKind, Fleet, Host, MAX_HOSTS},
    units::{HumanDuration, Name, short_list},
};
use clap::Args;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    DeferredAction,
    deferred::{Pick, Target, check_fit},
};

/// The field or flag at fault, and what is wrong with it.
pub type Complaint = (&'static str, String);

#[derive(Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    pub pool: Name,

    /// How many nodes it is to have: for multi-host slices, a whole number of those
    #[arg(long, value_name = "N", required_unless_present = "slices")]
    nodes: Option<u32>,

    /// How many TPU slices it is to have
    #[arg(long, value_name = "N", conflicts_with = "nodes")]
    slices: Option<u32>,
}

#[derive(Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Break {
    pub kind: FaultKind,

    /// The host that it befalls, as `chipless status` names it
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

    /// Let it pass by itself after this long, with no host replaced
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    duration: Option<HumanDuration>,

    #[arg(skip)]
    #[serde(rename = "optional")]
    _optional: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repair {
    pub kind: Option<FaultKind>,
    pub host: Option<Name>,
}

impl Resize {
    pub fn on(&self, fleet: &Fleet) -> Result<Intervention, Complaint> {
        let pool = fleet.pool(&self.pool).map_err(|why| ("pool", why))?;
        let hosts = pool.hardware.hosts_per_slice();
        let (field, size) = match (self.nodes, self.slices) {
            (Some(nodes), None) if nodes % hosts == 0 => ("nodes", nodes / hosts),
            (Some(_), None) => {
                return Err((
                    "nodes",
                    format!("a slice of this pool has {hosts} nodes, and comes whole"),
                ));
            }
            (None, Some(slices)) if pool.hardware.shape.is_some() => ("slices", slices),
            (None, Some(_)) => {
                return Err(("slices", "this pool has no TPUs: give `nodes`".into()));
            }
            _ => return Err(("pool", "give either `nodes` or `slices`".into())),
        };
        if pool.hosts_at(size) > MAX_HOSTS {
            return Err((field, format!("this is past the limit of {MAX_HOSTS} hosts")));
        }
        Ok(Intervention::Resize { pool: self.pool.clone(), size })
    }
}

impl Break {
    pub fn on(&self, fleet: &Fleet) -> Result<DeferredAction, Complaint> {
        let kind = self.kind;
        let is_of_a_host = !kind.is_cluster_wide() && kind != FaultKind::PodKilled;
        // Each field, whether it is given, and whether it may be and must be.
        for (field, is_given, may, must) in [
            ("host", self.host.is_some(), is_of_a_host, is_of_a_host && self.pod.is_none()),
            (
                "pod",
                self.pod.is_some(),
                !kind.is_cluster_wide() && self.host.is_none(),
                kind == FaultKind::PodKilled,
            ),
            ("pool", self.pool.is_some(), kind == FaultKind::StockOut, kind == FaultKind::StockOut),
            ("by", self.by.is_some(), kind == FaultKind::SlowStart, kind == FaultKind::SlowStart),
            ("for", self.duration.is_some(), !kind.is_transient(), false),
        ] {
            match is_given {
                true if !may => {
                    return Err((field, format!("`{field}` has no meaning for {kind} here")));
                }
                false if must && field == "host" => {
                    return Err(("kind", format!("{kind} needs a `host` or a `pod`")));
                }
                false if must => return Err(("kind", format!("{kind} needs `{field}`"))),
                _ => {}
            }
        }
        if let Some(pool) = &self.pool {
            fleet.pool(pool).map_err(|why| ("pool", why))?;
        }
        let target = match (&self.host, self.pod.as_deref().map(WildMatch::new)) {
            (_, name @ Some(_)) if kind == FaultKind::PodKilled => {
                return Ok(DeferredAction::DeletePods {
                    pick: Pick { name, count: Some(1), group: None },
                    force: true,
                });
            }
            (_, Some(name)) => Target::Under(name),
            (Some(name), _) => {
                check_fit(kind, &host(fleet, name)?).map_err(|why| ("host", why))?;
                Target::Host(name.clone())
            }
            (None, None) => Target::Cluster,
        };
        let fault = Fault { kind, by: self.by, pool: self.pool.clone() };
        Ok(DeferredAction::Break { target, fault, duration: self.duration.map(|span| span.0) })
    }
}

impl Repair {
    pub fn on(self, fleet: &Fleet) -> Result<DeferredAction, Complaint> {
        if let Some(kind) = self.kind.filter(|kind| kind.is_transient()) {
            return Err(("kind", format!("{kind} passes by itself")));
        }
        self.host.iter().try_for_each(|name| host(fleet, name).map(drop))?;
        Ok(DeferredAction::Repair { kind: self.kind, host: self.host })
    }
}

fn host(fleet: &Fleet, name: &str) -> Result<Host, Complaint> {
    let firsts = fleet.pools.iter().flat_map(|pool| Host::of_unit(pool.clone(), 0).take(2));
    let examples = short_list(firsts.map(|host| host.name));
    fleet.host(name).ok_or((
        "host",
        format!("no host is named `{name}`: the fleet's are named like [{examples}]"),
    ))
}
