//! KubeRay makes up the name of the RayCluster that a RayJob or a RayService owns. This module
//! finds it.

use crate::{
    manifest::Kind,
    observation::{GroupId, Object, World},
    units::Name,
};

/// The kinds that own RayClusters.
pub const OWNER_KINDS: [&str; 2] = ["RayJob", "RayService"];

/// A RayService names the cluster that serves, and otherwise the one that is being prepared.
const CLUSTER_FIELDS: [&str; 3] = [
    "/status/rayClusterName",
    "/status/activeServiceStatus/rayClusterName",
    "/status/pendingServiceStatus/rayClusterName",
];

/// Returns the RayCluster that a RayJob or a RayService uses now.
pub fn cluster_of(owner: &Object) -> Option<Name> {
    let mut names = CLUSTER_FIELDS.iter().filter_map(|field| owner.json.pointer(field)?.as_str());
    let cluster = names.find(|name| !name.is_empty())?;
    Some(match owner.name.split_once('/') {
        Some((namespace, _)) => format!("{namespace}/{cluster}").into(),
        None => cluster.into(),
    })
}

/// KubeRay names a cluster as its owner, with a dash and five random characters after that.
pub fn owner_name_in(cluster: &str) -> Option<&str> {
    let (owner, suffix) = cluster.rsplit_once('-')?;
    (suffix.len() == 5).then_some(owner)
}

impl World {
    /// Returns the RayCluster that a step means by `name`, which may be the name of its owner.
    pub fn ray_cluster_named(&self, name: &Name) -> Name {
        if self.ray.cluster(name).is_some() {
            return name.clone();
        }
        let owned = |kind| cluster_of(self.objects.get(&Kind::named(kind), name)?);
        OWNER_KINDS.into_iter().find_map(owned).unwrap_or_else(|| name.clone())
    }

    /// Returns the name by which a scenario knows a RayCluster: its owner's, if it has one.
    pub fn scenario_name_of<'a>(&self, cluster: &'a str) -> &'a str {
        let is_an_owner = |name: &&str| {
            OWNER_KINDS.iter().any(|kind| self.objects.get(&Kind::named(kind), name).is_some())
        };
        owner_name_in(cluster).filter(is_an_owner).unwrap_or(cluster)
    }

    /// Returns the worker group that a step means by `id`.
    pub fn ray_group_named(&self, id: &GroupId) -> GroupId {
        GroupId { cluster: self.ray_cluster_named(&id.cluster), group: id.group.clone() }
    }
}
