//! Resizes, faults and repairs are checked against a fleet, both as steps and as commands.

use chipless_core::{
    fleet::{Fleet, Host},
    units::short_list,
};

pub use super::steps::{fault::FaultSpec, repair::Repair, resize::Resize};

/// An error in one field of a step, or in one flag of a command.
pub struct FieldError {
    pub field: &'static str,
    pub message: String,
}

pub(super) fn field_error(field: &'static str, message: impl Into<String>) -> FieldError {
    FieldError { field, message: message.into() }
}

/// Returns the host that a `host` field names.
pub(super) fn find_host(fleet: &Fleet, name: &str) -> Result<Host, FieldError> {
    fleet.host(name).ok_or_else(|| {
        let hosts = fleet.pools.iter().flat_map(|pool| Host::of_unit(pool.clone(), 0).take(2));
        let examples = short_list(hosts.map(|host| host.name));
        let message = format!("no host is named `{name}`: the fleet's are named like [{examples}]");
        field_error("host", message)
    })
}
