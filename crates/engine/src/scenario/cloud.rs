//! Resizes, faults and repairs are checked against a fleet, both as steps and as commands.

use chipless_core::{
    fleet::{Fleet, Host},
    units::short_list,
};

pub use super::steps::{fault::Break, repair::Repair, resize::Resize};

/// The name of the field or flag that is wrong, and a message that says why.
pub type Complaint = (&'static str, String);

pub(super) fn field_error(field: &'static str, message: impl Into<String>) -> Complaint {
    (field, message.into())
}

/// Returns the host that a `host` field names.
pub(super) fn find_host(fleet: &Fleet, name: &str) -> Result<Host, Complaint> {
    fleet.host(name).ok_or_else(|| {
        let hosts = fleet.pools.iter().flat_map(|pool| Host::of_unit(pool.clone(), 0).take(2));
        let examples = short_list(hosts.map(|host| host.name));
        let message = format!("no host is named `{name}`: the fleet's are named like [{examples}]");
        field_error("host", message)
    })
}
