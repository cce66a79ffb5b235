//! The registry has a folder for each cluster that chipless made. chipless deletes only clusters
//! that are in the registry.

use std::{fs, fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use chipless_core::driver::{Attempt, Error};
use clap::ValueEnum;

use crate::{container_engine::ContainerEngine, kubernetes::KubeconfigRef, xdg_folder};

const PROVISIONER_FILE: &str = "engine";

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
    /// Registers a cluster before it is made, so that `down` can clear what a crash leaves.
    pub(crate) fn create(name: &str, provisioner: Provisioner) -> Result<Self, Error> {
        let what = "record the cluster";
        let clusters = clusters_folder()?;
        let folder = clusters.join(name);
        fs::create_dir_all(&clusters).trying_to(what)?;
        // The folder will hold credentials.
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::Refused(format!(
                    "there is a cluster `{name}` already: `chipless down --name {name}` deletes it"
                )));
            }
            made => made.trying_to(what)?,
        }
        if let Err(error) = fs::write(folder.join(PROVISIONER_FILE), provisioner.name()) {
            _ = fs::remove_dir_all(&folder);
            return Err(error).trying_to(what);
        }
        Ok(Self { name: name.into(), provisioner, folder })
    }

    pub fn all() -> Result<Vec<Self>, Error> {
        let entries = match fs::read_dir(clusters_folder()?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.trying_to("list the clusters")?,
        };
        let read = |entry: fs::DirEntry| {
            let provisioner =
                Provisioner::named(&fs::read_to_string(entry.path().join(PROVISIONER_FILE)).ok()?)?;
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

    /// Returns the entry that owns the kubeconfig file of `address`.
    pub(crate) fn at(address: &KubeconfigRef) -> Result<Option<Self>, Error> {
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

    pub fn kubeconfig_ref(&self) -> KubeconfigRef {
        KubeconfigRef { kubeconfig: Some(self.kubeconfig()), context: None }
    }

    /// Removes the entry. The caller must have deleted the cluster first.
    pub(crate) fn remove(&self) -> Result<(), Error> {
        fs::remove_dir_all(&self.folder).trying_to(format!("remove {}", self.folder.display()))
    }
}

fn clusters_folder() -> Result<PathBuf, Error> {
    Ok(xdg_folder("XDG_STATE_HOME", ".local/state")?.join("clusters"))
}
