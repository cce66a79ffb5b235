//! The real programs that chipless runs itself: where they are, and how to get them.

use std::{
    fs, path,
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::{Attempt, Error},
    ray::RayVersion,
    stack::{Controller, KUBERAY},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{command::ExternalCommand, own_folder};

pub const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";

/// The folder that holds the program, the CRDs and the webhooks of a controller.
pub struct Installed(PathBuf);

/// What the user has, in place of what `chipless setup` installs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Toolchain {
    pub bin_dir: Option<PathBuf>,
    pub operator: Option<PathBuf>,
    pub no_operator: bool,
    pub crds: Option<PathBuf>,
    pub python: Option<PathBuf>,
}

impl Toolchain {
    /// etcd, or a part of Kubernetes.
    pub fn program(&self, name: &str) -> Result<PathBuf, Error> {
        find(
            self.bin_dir.as_ref().map(|folder| folder.join(name)),
            kubernetes()?.join("bin").join(name),
            "",
        )
    }

    pub fn operator(&self) -> Result<Option<PathBuf>, Error> {
        (!self.no_operator)
            .then(|| find(self.operator.clone(), Installed::folder(&KUBERAY)?.program(), ""))
            .transpose()
    }

    pub fn crds(&self) -> Result<Option<PathBuf>, Error> {
        let is_wanted = self.crds.is_some() || !self.no_operator;
        is_wanted
            .then(|| find(self.crds.clone(), Installed::folder(&KUBERAY)?.crds(), ""))
            .transpose()
    }

    pub fn python(&self, version: &RayVersion) -> Result<PathBuf, Error> {
        find(
            self.python.clone(),
            ray(version)?.join("bin/python"),
            &format!(" --ray-version {version}"),
        )
    }
}

impl Installed {
    /// `setup_flags` are those that would install it.
    pub fn find(controller: &Controller, setup_flags: &str) -> Result<Installed, Error> {
        find(None, Self::folder(controller)?.0, setup_flags).map(Installed)
    }

    pub async fn install(controller: &Controller) -> Result<(), Error> {
        once(&Self::folder(controller)?.0, async |folder| {
            let (Controller { module, version, package, .. }, installed) =
                (controller, Installed(folder.into()));
            let go = || {
                ExternalCommand::new("go")
                    .with_long_timeout()
                    .env("CGO_ENABLED", "0")
                    .env("GOBIN", folder.join("bin"))
            };
            go().args([
                "install",
                "-trimpath",
                "-ldflags=-s -w",
                &format!("{module}{package}@{version}"),
            ])
            .run()
            .await?;
            let download = go()
                .args(["mod", "download", "-json", &format!("{module}@{version}")])
                .run()
                .await?;
            let download: Value = serde_json::from_str(&download).trying_to("read go's answer")?;
            let source = Path::new(download["Dir"].as_str().unwrap_or_default());
            let gather = || {
                fs::read_dir(folder.join("bin"))?
                    .try_for_each(|built| fs::rename(built?.path(), installed.program()))?;
                fs::create_dir(installed.crds())?;
                for crd in fs::read_dir(source.join(controller.crds))? {
                    let crd = crd?;
                    fs::copy(crd.path(), installed.crds().join(crd.file_name()))?;
                }
                controller.webhooks.iter().try_for_each(|file| {
                    fs::copy(source.join(file), installed.webhooks()).map(drop)
                })
            };
            gather().trying_to(format!("copy the files of {}", controller.title))
        })
        .await
    }

    fn folder(controller: &Controller) -> Result<Installed, Error> {
        cached(&format!("{}-{}-go", controller.title.to_lowercase(), controller.version))
            .map(Installed)
    }

    pub fn program(&self) -> PathBuf {
        self.0.join("controller")
    }

    pub fn crds(&self) -> PathBuf {
        self.0.join("crds")
    }

    /// Absent for one that has none.
    pub fn webhooks(&self) -> PathBuf {
        self.0.join("webhooks.yaml")
    }
}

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

/// Installs whatever is not there yet.
pub async fn install(rays: &[RayVersion]) -> Result<(), Error> {
    once(&kubernetes()?, async |folder| {
        conda(folder, &[&format!("kubernetes-server={KUBERNETES}"), &format!("etcd={ETCD}")]).await
    })
    .await?;
    Installed::install(&KUBERAY).await?;
    for version in rays {
        once(&ray(version)?, async |folder| {
            conda(folder, &["python=3.11", "pip"]).await?;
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

async fn conda(folder: &Path, packages: &[&str]) -> Result<(), Error> {
    let create = ExternalCommand::new("micromamba").with_long_timeout().args([
        "create",
        "--yes",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    create.arg(folder).args(packages).run().await.map(drop)
}

/// An installation that was cut short is started afresh.
async fn once(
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
    fs::write(folder.join(".chipless-installed"), "")
        .trying_to(format!("write in {}", folder.display()))
}

fn is_complete(folder: &Path) -> bool {
    folder.join(".chipless-installed").exists()
}

fn kubernetes() -> Result<PathBuf, Error> {
    cached(&format!("kubernetes-{KUBERNETES}"))
}

fn ray(version: &RayVersion) -> Result<PathBuf, Error> {
    cached(&format!("ray-{version}"))
}

fn cached(name: &str) -> Result<PathBuf, Error> {
    Ok(own_folder("XDG_CACHE_HOME", ".cache")?.join("hollow").join(name))
}
