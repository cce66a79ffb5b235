//! Finds the Ray objects that the API server accepts but that never start, because KubeRay or Serve
//! refuses them, or Ray's autoscaler raises an exception on them.

mod autoscaler;
mod cluster;
mod owner;
mod serve;

pub(crate) use autoscaler::check_autoscaler_can_read;
pub(super) use cluster::check_cluster;
pub use cluster::is_fault_tolerant;
pub(crate) use owner::check_owner;
pub(super) use serve::serve_refusal;

use crate::{
    input::{Document, InputError},
    manifest::is_dns_label,
};

pub(super) const LONGEST_CLUSTER_NAME: usize = 53;

pub(super) fn check_name(object: &Document, longest: usize) -> Result<(), InputError> {
    let name = object.get_or_ancestor("metadata.name");
    let is_valid = |name: &str| {
        is_dns_label(name)
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.len() <= longest
    };
    if name.as_str().is_some_and(is_valid) {
        return Ok(());
    }
    Err(name.error(format!(
        "KubeRay takes a name of a lower-case letter, then letters, digits and dashes, \
         {longest} at most"
    )))
}

/// Returns an error at `field`. `what` completes the sentence "KubeRay refuses ...".
fn refuse(field: &Document, what: &str) -> Result<(), InputError> {
    Err(field.error(format!("KubeRay refuses {what}")))
}
