//! Clusters that are up already, whatever made them.

use super::{
    Driver, Error, hollow, kind,
    kubernetes::{Address, Cluster},
    pulse::Pulse,
    record::{Maker, Record},
};
use crate::fleet::Fleet;

/// A view of every namespace of a cluster.
pub struct Attached {
    pub backend: &'static str,
    pub fleet: Fleet,
    pub driver: Box<dyn Driver>,
    pub pulse: Pulse,
}

/// Following Ray on real nodes takes an agent in each head, so it is done only on request.
pub fn attach(address: &Address, follows_ray: bool) -> Result<Attached, Error> {
    match Record::at(address)? {
        Some(record) if record.maker == Maker::Hollow => {
            let remote = hollow::kept::Remote::attach(&record)?;
            Ok(Attached {
                backend: "hollow",
                fleet: remote.fleet.clone(),
                driver: Box::new(remote),
                pulse: Pulse::of(address, Some(record))?,
            })
        }
        _ => {
            let cluster = connect(address)?;
            let driver = Box::new(cluster.attach(follows_ray)?);
            Ok(Attached {
                backend: "kind",
                fleet: cluster.installation.fleet,
                driver,
                pulse: Pulse::of(address, None)?,
            })
        }
    }
}

/// A cluster of real nodes that chipless is installed on.
pub fn connect(address: &Address) -> Result<Cluster, Error> {
    match Record::at(address)?.map(|record| record.maker) {
        Some(Maker::Hollow) => Err(Error::Refused(
            "a hollow cluster that is kept plays no scenario: use `run --backend hollow`".into(),
        )),
        Some(Maker::Kind(engine)) => Cluster::connect(address, Some(engine)),
        None => Cluster::connect(address, None),
    }
}

pub fn delete(record: &Record) -> Result<(), Error> {
    match record.maker {
        Maker::Kind(engine) => kind::delete(record, engine),
        Maker::Hollow => {
            tracing::info!("deleting the cluster {}", record.name);
            hollow::kept::delete(record)
        }
    }
}
