//! This module connects to clusters that are already running, and deletes them, whatever made them.

use chipless_core::{
    driver::{BackendName, Driver, Error},
    fleet::Fleet,
};

use crate::{
    health_check::HealthCheck,
    hollow, kind,
    kubernetes::{InstalledCluster, KubeconfigRef},
    registry::{ClusterEntry, Provisioner},
};

/// A view of every namespace of a cluster.
pub struct AttachedCluster {
    pub backend: BackendName,
    pub fleet: Fleet,
    pub driver: Box<dyn Driver>,
    pub health_check: HealthCheck,
}

/// Starts watching a cluster. To follow Ray on real nodes, chipless must run an agent in each head
/// pod, so that is optional.
pub fn attach(address: &KubeconfigRef, follows_ray: bool) -> Result<AttachedCluster, Error> {
    match ClusterEntry::at(address)? {
        Some(entry) if entry.provisioner == Provisioner::Hollow => {
            let remote = hollow::kept::RemoteDriver::attach(&entry)?;
            Ok(AttachedCluster {
                backend: BackendName::Hollow,
                fleet: remote.fleet.clone(),
                driver: Box::new(remote),
                health_check: HealthCheck::of(address, Some(entry))?,
            })
        }
        _ => {
            let cluster = connect(address)?;
            let driver = Box::new(cluster.attach(follows_ray)?);
            Ok(AttachedCluster {
                backend: BackendName::Kind,
                fleet: cluster.installation.fleet,
                driver,
                health_check: HealthCheck::of(address, None)?,
            })
        }
    }
}

/// Connects to a cluster of real nodes that chipless is installed on.
pub fn connect(address: &KubeconfigRef) -> Result<InstalledCluster, Error> {
    match ClusterEntry::at(address)?.map(|entry| entry.provisioner) {
        Some(Provisioner::Hollow) => Err(Error::Refused(
            "`chipless run` cannot use a hollow cluster made by `chipless up`: use `run --backend hollow`".into(),
        )),
        Some(Provisioner::Kind(engine)) => InstalledCluster::connect(address, Some(engine)),
        None => InstalledCluster::connect(address, None),
    }
}

pub fn delete(entry: &ClusterEntry) -> Result<(), Error> {
    match entry.provisioner {
        Provisioner::Kind(engine) => kind::delete(entry, engine),
        Provisioner::Hollow => {
            tracing::info!("deleting the cluster {}", entry.name);
            hollow::kept::delete(entry)
        }
    }
}
