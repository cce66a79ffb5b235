//! This module installs the real programs that chipless runs itself, and finds them again.

use std::{
    fs, io, path,
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::{Attempt, Error},
    ray::RayVersion,
    stack::{Controller, KUBERAY},
};
use serde::{Deserialize, Serialize};

use crate::{command::ExternalCommand, xdg_folder};

pub(crate) const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
/// This file is written last, so a folder that has it holds a complete installation.
const INSTALLED_MARKER: &str = ".chipless-installed";

/// The folder that holds the program, the CRDs and the webhooks of a controller.
pub struct InstalledController(PathBuf);

/// The user's own programs, which replace those that `chipless setup` installs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Toolchain {
    pub bin_dir: Option<PathBuf>,
    pub operator: Option<PathBuf>,
    pub no_operator: bool,
    pub crds: Option<PathBuf>,
    pub python: Option<PathBuf>,
}

/// The answer of `go mod download -json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoModule {
    dir: PathBuf,
}

impl Toolchain {
    /// Returns the path of etcd, or of a Kubernetes component.
    pub(crate) fn program(&self, name: &str) -> Result<PathBuf, Error> {
        find(
            self.bin_dir.as_ref().map(|folder| folder.join(name)),
            kubernetes_folder()?.join("bin").join(name),
            "",
        )
    }

    pub(crate) fn operator(&self) -> Result<Option<PathBuf>, Error> {
        if self.no_operator {
            return Ok(None);
        }
        find(self.operator.clone(), InstalledController::folder(&KUBERAY)?.program(), "").map(Some)
    }

    pub(crate) fn crds(&self) -> Result<Option<PathBuf>, Error> {
        if self.no_operator && self.crds.is_none() {
            return Ok(None);
        }
        find(self.crds.clone(), InstalledController::folder(&KUBERAY)?.crds(), "").map(Some)
    }

    pub(crate) fn python(&self, version: &RayVersion) -> Result<PathBuf, Error> {
        find(
            self.python.clone(),
            ray_folder(version)?.join("bin/python"),
            &format!(" --ray-version {version}"),
        )
    }
}

impl InstalledController {
    /// Finds an installed controller. If it is missing, the error suggests `setup_flags`.
    pub(crate) fn find(
        controller: &Controller,
        setup_flags: &str,
    ) -> Result<InstalledController, Error> {
        find(None, Self::folder(controller)?.0, setup_flags).map(InstalledController)
    }

    pub async fn install(controller: &Controller) -> Result<(), Error> {
        install_once(&Self::folder(controller)?.0, async |folder| {
            let Controller { module, version, package, title, .. } = controller;
            let go = || {
                ExternalCommand::new("go")
                    .with_long_timeout()
                    .env("CGO_ENABLED", "0")
                    .env("GOBIN", folder.join("bin"))
            };
            let main_package = format!("{module}{package}@{version}");
            go().args(["install", "-trimpath", "-ldflags=-s -w", &main_package]).run().await?;
            let download = go().args(["mod", "download", "-json", &format!("{module}@{version}")]);
            let downloaded: GoModule =
                serde_json::from_str(&download.run().await?).trying_to("read go's answer")?;
            InstalledController(folder.into())
                .copy_files(controller, &downloaded.dir)
                .trying_to(format!("copy the files of {title}"))
        })
        .await
    }

    /// Moves the built program into place, and copies the manifests from the module's `source`.
    fn copy_files(&self, controller: &Controller, source: &Path) -> io::Result<()> {
        for built in fs::read_dir(self.0.join("bin"))? {
            fs::rename(built?.path(), self.program())?;
        }
        fs::create_dir(self.crds())?;
        for crd in fs::read_dir(source.join(controller.crds))? {
            let crd = crd?;
            fs::copy(crd.path(), self.crds().join(crd.file_name()))?;
        }
        if let Some(file) = controller.webhooks {
            fs::copy(source.join(file), self.webhooks())?;
        }
        Ok(())
    }

    fn folder(controller: &Controller) -> Result<InstalledController, Error> {
        cache_folder(&format!("{}-{}-go", controller.title.to_lowercase(), controller.version))
            .map(InstalledController)
    }

    pub(crate) fn program(&self) -> PathBuf {
        self.0.join("controller")
    }

    pub(crate) fn crds(&self) -> PathBuf {
        self.0.join("crds")
    }

    /// The file does not exist if the controller has no webhooks.
    pub(crate) fn webhooks(&self) -> PathBuf {
        self.0.join("webhooks.yaml")
    }
}

/// Returns the user's own path if there is one, or else the installed one.
fn find(own: Option<PathBuf>, installed: PathBuf, setup_flags: &str) -> Result<PathBuf, Error> {
    match own {
        Some(own) if own.exists() => path::absolute(own).trying_to("find the current folder"),
        Some(own) => Err(Error::Refused(format!("{} does not exist", own.display()))),
        None if installed.ancestors().any(is_complete) => Ok(installed),
        None => Err(Error::Environment(format!(
            "{} is missing: run `chipless setup{setup_flags}`",
            installed.display()
        ))),
    }
}

/// Installs Kubernetes, KubeRay and the given versions of Ray, unless they are there already.
pub async fn install(ray_versions: &[RayVersion]) -> Result<(), Error> {
    install_once(&kubernetes_folder()?, async |folder| {
        create_conda_environment(
            folder,
            &[&format!("kubernetes-server={KUBERNETES}"), &format!("etcd={ETCD}")],
        )
        .await
    })
    .await?;
    InstalledController::install(&KUBERAY).await?;
    for version in ray_versions {
        install_once(&ray_folder(version)?, async |folder| {
            create_conda_environment(folder, &["python=3.11", "pip"]).await?;
            // Older releases of Ray break on newer ones of click.
            let packages = [&format!("ray[default]=={version}"), "click<8.2"];
            ExternalCommand::new(folder.join("bin/python"))
                .with_long_timeout()
                .args(["-m", "pip", "install"])
                .args(packages)
                .run()
                .await
                .map(drop)
        })
        .await?;
    }
    Ok(())
}

async fn create_conda_environment(folder: &Path, packages: &[&str]) -> Result<(), Error> {
    ExternalCommand::new("micromamba")
        .with_long_timeout()
        .args(["create", "--yes", "--channel", "conda-forge", "--prefix"])
        .arg(folder)
        .args(packages)
        .run()
        .await
        .map(drop)
}

/// Runs `install` unless it has finished before. An interrupted installation starts again.
async fn install_once(
    folder: &Path,
    install: impl AsyncFnOnce(&Path) -> Result<(), Error>,
) -> Result<(), Error> {
    if is_complete(folder) {
        return Ok(());
    }
    tracing::info!("installing {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(folder).trying_to(format!("clear {}", folder.display()))?;
    }
    install(folder).await?;
    fs::write(folder.join(INSTALLED_MARKER), "").trying_to(format!("write in {}", folder.display()))
}

fn is_complete(folder: &Path) -> bool {
    folder.join(INSTALLED_MARKER).exists()
}

fn kubernetes_folder() -> Result<PathBuf, Error> {
    cache_folder(&format!("kubernetes-{KUBERNETES}"))
}

fn ray_folder(version: &RayVersion) -> Result<PathBuf, Error> {
    cache_folder(&format!("ray-{version}"))
}

fn cache_folder(name: &str) -> Result<PathBuf, Error> {
    Ok(xdg_folder("XDG_CACHE_HOME", ".cache")?.join("hollow").join(name))
}
