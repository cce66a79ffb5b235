//! A folder for each cluster that chipless made. It touches no cluster that has none.

use std::{fs, io, path::PathBuf};

use clap::ValueEnum;

use super::Engine;
use crate::backend::{Attempt, Error, kubernetes::Address, own_folder, runtime};

pub struct Record {
    pub name: String,
    pub engine: Engine,
    pub(super) folder: PathBuf,
}

impl Record {
    /// Written before the cluster is made, so that `down` can clear what a crash leaves.
    pub(super) fn create(name: &str, engine: Engine) -> Result<Self, Error> {
        let (clusters, what) = (clusters_folder()?, "record the cluster");
        let folder = clusters.join(name);
        fs::create_dir_all(&clusters).trying_to(what)?;
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::Refused(format!(
                    "there is a cluster `{name}` already: `chipless down --name {name}` deletes it"
                )));
            }
            made => made.trying_to(what)?,
        }
        fs::write(folder.join("engine"), engine.name())
            .inspect_err(|_| _ = fs::remove_dir_all(&folder))
            .trying_to(what)?;
        Ok(Self { name: name.into(), engine, folder })
    }

    pub fn all() -> Result<Vec<Self>, Error> {
        let entries = match fs::read_dir(clusters_folder()?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.trying_to("list the clusters")?,
        };
        let read = |entry: fs::DirEntry| {
            let engine =
                Engine::from_str(&fs::read_to_string(entry.path().join("engine")).ok()?, false)
                    .ok()?;
            Some(Self { name: entry.file_name().into_string().ok()?, engine, folder: entry.path() })
        };
        let mut records: Vec<_> = entries.flatten().filter_map(read).collect();
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(records)
    }

    pub fn named(name: &str) -> Result<Option<Self>, Error> {
        Ok(Self::all()?.into_iter().find(|record| record.name == name))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn address(&self) -> Address {
        Address { kubeconfig: Some(self.kubeconfig()), context: None }
    }

    /// Deletes the cluster, and then its record.
    pub fn delete(&self) -> Result<(), Error> {
        tracing::info!("deleting the cluster {}", self.name);
        let delete = self
            .engine
            .kind()
            .args(["delete", "cluster", "--name", &self.name, "--kubeconfig"])
            .arg(self.kubeconfig());
        runtime::to_the_end(delete.run())?;
        fs::remove_dir_all(&self.folder).trying_to(format!("remove {}", self.folder.display()))
    }
}

fn clusters_folder() -> Result<PathBuf, Error> {
    Ok(own_folder("XDG_STATE_HOME", ".local/state")?.join("clusters"))
}
