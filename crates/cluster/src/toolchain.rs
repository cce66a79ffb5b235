//! This module installs the real programs that chipless runs itself, and finds them again.

use std::{
    fs, io, path,
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::{Attempt, Error},
    ray::RayVersion,
    stack::{KUBERAY, PinnedController},
};
use serde::{Deserialize, Serialize};

use crate::{command::ExternalCommand, prerequisites, xdg_folder};

pub(crate) const KUBERNETES: &str = "1.34.3";
const ETCD_MODULE: &str = "go.etcd.io/etcd/server/v3";
const ETCD: &str = "v3.6.17";
/// Ray's provider for GCP needs these, and does not depend on them.
const GOOGLE_PACKAGES: [&str; 2] = ["google-api-python-client==2.204.1", "cryptography==51.0.1"];
const GO_BUILD_FLAGS: [&str; 2] = ["-trimpath", "-ldflags=-s -w"];
/// This file is written last, so a folder that has it holds a complete installation.
const INSTALLED_MARKER: &str = ".chipless-installed";

/// The folder that holds the program, the CRDs and the webhooks of a controller.
pub struct InstalledController(PathBuf);

/// The user's own programs, which replace those that `chipless setup` installs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Toolchain {
    pub bin_dir: Option<PathBuf>,
    pub operator: Option<PathBuf>,
    pub crds: Option<PathBuf>,
    pub python: Option<PathBuf>,
    /// Whether to leave the programs on the real clock.
    pub real_time: bool,
}

/// The answer of `go mod download -json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoModule {
    dir: PathBuf,
}

impl Toolchain {
    /// Returns the path of a Kubernetes component.
    pub(crate) fn program(&self, name: &str) -> Result<PathBuf, Error> {
        find(self.own_program(name), kubernetes_folder()?.join("bin").join(name), "")
    }

    pub(crate) fn etcd(&self) -> Result<PathBuf, Error> {
        find(self.own_program("etcd"), etcd_folder()?.join("etcd"), "")
    }

    pub(crate) fn operator(&self) -> Result<PathBuf, Error> {
        find(self.operator.clone(), InstalledController::folder(&KUBERAY)?.program(), "")
    }

    pub(crate) fn crds(&self) -> Result<PathBuf, Error> {
        find(self.crds.clone(), InstalledController::folder(&KUBERAY)?.crds(), "")
    }

    pub(crate) fn python(&self, version: &RayVersion) -> Result<PathBuf, Error> {
        find(
            self.python.clone(),
            ray_folder(version)?.join("bin/python"),
            &format!(" --ray-version {version}"),
        )
    }

    fn own_program(&self, name: &str) -> Option<PathBuf> {
        self.bin_dir.as_ref().map(|folder| folder.join(name))
    }
}

impl InstalledController {
    /// Finds an installed controller. If it is missing, the error suggests `setup_flags`.
    pub(crate) fn find(
        controller: &PinnedController,
        setup_flags: &str,
    ) -> Result<InstalledController, Error> {
        find(None, Self::folder(controller)?.0, setup_flags).map(InstalledController)
    }

    async fn install(controller: &PinnedController) -> Result<(), Error> {
        install_once(&Self::folder(controller)?.0, async |folder| {
            let PinnedController { module, version, package, title, .. } = controller;
            let main_package = format!("{module}{package}@{version}");
            let install = go().env("GOBIN", folder.join("bin")).arg("install").args(GO_BUILD_FLAGS);
            install.arg(main_package).run().await?;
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
    fn copy_files(&self, controller: &PinnedController, source: &Path) -> io::Result<()> {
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

    fn folder(controller: &PinnedController) -> Result<InstalledController, Error> {
        cache_folder(&format!("{}-{}-go", controller.title.to_lowercase(), controller.version))
            .map(InstalledController)
    }

    pub(crate) fn program(&self) -> PathBuf {
        self.0.join("controller")
    }

    pub(crate) fn crds(&self) -> PathBuf {
        self.0.join("crds")
    }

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

/// What `chipless setup` installs.
pub struct Setup {
    /// Whether hollow will be used. kind needs only the add-ons.
    pub is_for_hollow: bool,
    /// Whether hollow will need a control plane, and the user has none of their own.
    pub needs_control_plane: bool,
    pub ray_versions: Vec<RayVersion>,
    pub controllers: Vec<&'static PinnedController>,
}

impl Setup {
    /// Checks the machine, and then installs whatever is not there already.
    pub async fn install(&self) -> Result<(), Error> {
        if self.is_for_hollow {
            let needs_sandboxes = !self.controllers.is_empty() || !self.ray_versions.is_empty();
            prerequisites::check_linux()?;
            prerequisites::check_can_start_processes(needs_sandboxes)?;
        }
        if self.needs_control_plane || !self.ray_versions.is_empty() {
            prerequisites::check_micromamba()?;
        }
        if self.needs_control_plane || !self.controllers.is_empty() {
            prerequisites::check_go()?;
        }
        if self.needs_control_plane {
            let package = format!("kubernetes-server={KUBERNETES}");
            let install = async |folder: &Path| create_conda_environment(folder, &[&package]).await;
            let installed = install_once(&kubernetes_folder()?, install).await;
            installed.map_err(prerequisites::with_platform_advice)?;
            install_once(&etcd_folder()?, build_etcd).await?;
        }
        for controller in &self.controllers {
            InstalledController::install(controller).await?;
        }
        for version in &self.ray_versions {
            let ray = ray_folder(version)?;
            install_once(&ray, async |folder| install_ray(folder, version).await).await?;
            // This folder holds only the marker, so an installation that lacks these is completed.
            install_once(&ray.join("google-client"), async |folder| {
                pip_install(&ray, &GOOGLE_PACKAGES).await?;
                fs::create_dir(folder).trying_to(format!("make {}", folder.display()))
            })
            .await?;
        }
        Ok(())
    }
}

/// conda-forge's etcd is too old for this Kubernetes. `go install` refuses etcd's module for its
/// `replace` lines, so it is built as the dependency of an empty module.
async fn build_etcd(folder: &Path) -> Result<(), Error> {
    fs::create_dir_all(folder).trying_to(format!("make {}", folder.display()))?;
    let go = || go().arg("-C").arg(folder).env("GOWORK", "off");
    go().args(["mod", "init", "etcd"]).run().await?;
    go().args(["get", &format!("{ETCD_MODULE}@{ETCD}")]).run().await?;
    let build =
        go().arg("build").args(GO_BUILD_FLAGS).args(["-buildvcs=false", "-o=etcd", ETCD_MODULE]);
    build.run().await.map(drop)
}

async fn install_ray(folder: &Path, version: &RayVersion) -> Result<(), Error> {
    create_conda_environment(folder, &["python=3.11", "pip"]).await?;
    // Older releases of Ray break on newer ones of click.
    pip_install(folder, &[&format!("ray[default]=={version}"), "click<8.2"]).await
}

async fn pip_install(environment: &Path, packages: &[&str]) -> Result<(), Error> {
    let pip = ExternalCommand::new(environment.join("bin/python")).with_long_timeout();
    pip.args(["-m", "pip", "install"]).args(packages).run().await.map(drop)
}

fn go() -> ExternalCommand {
    ExternalCommand::new("go").with_long_timeout().env("CGO_ENABLED", "0")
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

fn etcd_folder() -> Result<PathBuf, Error> {
    cache_folder(&format!("etcd-{ETCD}-go"))
}

fn ray_folder(version: &RayVersion) -> Result<PathBuf, Error> {
    cache_folder(&format!("ray-{version}"))
}

fn cache_folder(name: &str) -> Result<PathBuf, Error> {
    Ok(xdg_folder("XDG_CACHE_HOME", ".cache")?.join("hollow").join(name))
}
