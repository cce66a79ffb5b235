//! A folder for each cluster that chipless made. It touches no cluster that has none.

use std::{fs, fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use chipless_core::driver::{Attempt, Error};
use clap::ValueEnum;

use crate::{container_engine::ContainerEngine, kubernetes::KubeconfigRef, own_folder};

#[derive(Clone)]
pub struct ClusterEntry {
    pub name: String,
    pub provisioner: Provisioner,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provisioner {
    Kind(ContainerEngine),
    Hollow,
}

impl Provisioner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kind(engine) => engine.name(),
            Self::Hollow => "hollow",
        }
    }

    fn named(name: &str) -> Option<Self> {
        let all = ContainerEngine::value_variants().iter().copied().map(Self::Kind);
        all.chain([Self::Hollow]).find(|provisioner| provisioner.name() == name)
    }
}

impl ClusterEntry {
    /// Written before the cluster is made, so that `down` can clear what a crash leaves.
    pub fn create(name: &str, provisioner: Provisioner) -> Result<Self, Error> {
        let (clusters, what) = (clusters_folder()?, "record the cluster");
        let folder = clusters.join(name);
        fs::create_dir_all(&clusters).trying_to(what)?;
        // It will hold credentials.
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::Refused(format!(
                    "there is a cluster `{name}` already: `chipless down --name {name}` deletes it"
                )));
            }
            made => made.trying_to(what)?,
        }
        fs::write(folder.join("engine"), provisioner.name())
            .inspect_err(|_| _ = fs::remove_dir_all(&folder))
            .trying_to(what)?;
        Ok(Self { name: name.into(), provisioner, folder })
    }

    pub fn all() -> Result<Vec<Self>, Error> {
        let entries = match fs::read_dir(clusters_folder()?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.trying_to("list the clusters")?,
        };
        let read = |entry: fs::DirEntry| {
            let provisioner =
                Provisioner::named(&fs::read_to_string(entry.path().join("engine")).ok()?)?;
            Some(Self {
                name: entry.file_name().into_string().ok()?,
                provisioner,
                folder: entry.path(),
            })
        };
        let mut entries: Vec<_> = entries.flatten().filter_map(read).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn named(name: &str) -> Result<Option<Self>, Error> {
        Ok(Self::all()?.into_iter().find(|entry| entry.name == name))
    }

    /// The one whose kubeconfig that is.
    pub fn at(address: &KubeconfigRef) -> Result<Option<Self>, Error> {
        let Some(Ok(file)) = address.kubeconfig.as_ref().map(fs::canonicalize) else {
            return Ok(None);
        };
        Ok(Self::all()?
            .into_iter()
            .find(|entry| entry.kubeconfig().canonicalize().is_ok_and(|own| own == file)))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn address(&self) -> KubeconfigRef {
        KubeconfigRef { kubeconfig: Some(self.kubeconfig()), context: None }
    }

    /// Once its cluster has gone.
    pub fn remove(&self) -> Result<(), Error> {
        fs::remove_dir_all(&self.folder).trying_to(format!("remove {}", self.folder.display()))
    }
}

fn clusters_folder() -> Result<PathBuf, Error> {
    Ok(own_folder("XDG_STATE_HOME", ".local/state")?.join("clusters"))
}
