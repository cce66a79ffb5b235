//! The kubelet's part in handing out devices.

use crate::{
    catalogue::{Refusal, keys},
    fleet::{FaultKind, Node},
    manifest::Needs,
    units::Name,
};

/// The devices that a pod gets on `node`, where `in_use` are taken, or its plugin's refusal.
pub fn admit(node: &Node, needs: &Needs, in_use: &[&Name]) -> Result<Vec<Name>, Refusal> {
    let mut granted = Vec::new();
    for set in node.host.devices() {
        let all = set
            .devices
            .iter()
            .take(set.good(node.plight.bad_chips()))
            .map(|device| device.id.clone());
        let mut free: Vec<String> =
            all.filter(|id| !in_use.iter().any(|used| ***used == **id)).collect();
        // The plugin is asked once for each container, which matters only to the TPU plugin.
        let shares = match set.resource {
            keys::TPU => needs.tpu_containers.iter().map(|&chips| chips as usize).collect(),
            resource => vec![needs.requests.get(resource).units() as usize],
        };
        for count in shares.into_iter().filter(|&count| count > 0) {
            if node.plight.has(FaultKind::AllocateFails) {
                return Err(Refusal::Fault);
            }
            let ids = set.prefer(&free, &[], count);
            set.share(&ids)?;
            free.retain(|id| !ids.contains(id));
            granted.extend(ids.into_iter().map(Name::from));
        }
    }
    Ok(granted)
}
