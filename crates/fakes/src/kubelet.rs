//! The kubelet's part in handing out devices.

use chipless_core::{
    catalogue::{AllocateError, keys},
    fleet::{FaultKind, Node},
    manifest::PodRequirements,
    units::Name,
};

/// The devices that a pod gets on `node`, where `in_use` are taken, or its plugin's refusal.
pub fn admit(
    node: &Node,
    requirements: &PodRequirements,
    in_use: &[&Name],
) -> Result<Vec<Name>, AllocateError> {
    let mut granted = Vec::new();
    for set in node.host.devices() {
        let all = set
            .devices
            .iter()
            .take(set.good(node.disruptions.bad_chips()))
            .map(|device| device.id.clone());
        let mut free: Vec<String> =
            all.filter(|id| !in_use.iter().any(|used| ***used == **id)).collect();
        // The plugin is asked once for each container, which matters only to the TPU plugin.
        let shares = match set.resource {
            keys::TPU => requirements.tpu_containers.iter().map(|&chips| chips as usize).collect(),
            resource => vec![requirements.requests.get(resource).units() as usize],
        };
        for count in shares.into_iter().filter(|&count| count > 0) {
            if node.disruptions.has(FaultKind::AllocateFails) {
                return Err(AllocateError::Fault);
            }
            let ids = set.prefer(&free, &[], count);
            set.share(&ids)?;
            free.retain(|id| !ids.contains(id));
            granted.extend(ids.into_iter().map(Name::from));
        }
    }
    Ok(granted)
}
