//! The real programs that hollow runs: where they are, and how to get them.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use serde_json::Value;

use crate::{
    backend::{Attempt, Error, own_folder, tool::Tool},
    scenario::{RayVersion, Stack},
};

pub const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const OPERATOR: &str = "github.com/ray-project/kuberay/ray-operator";

/// What the user has, in place of what `chipless setup` installs.
#[derive(Clone, Default)]
pub struct Tools {
    pub bin_dir: Option<PathBuf>,
    pub operator: Option<PathBuf>,
    pub crds: Option<PathBuf>,
    pub python: Option<PathBuf>,
}

impl Tools {
    /// etcd, or a part of Kubernetes.
    pub fn program(&self, name: &str) -> Result<PathBuf, Error> {
        find(
            self.bin_dir.as_ref().map(|folder| folder.join(name)),
            kubernetes()?.join("bin").join(name),
            "",
        )
    }

    pub fn operator(&self) -> Result<PathBuf, Error> {
        find(self.operator.clone(), kuberay()?.join("ray-operator"), "")
    }

    pub fn crds(&self) -> Result<PathBuf, Error> {
        find(self.crds.clone(), kuberay()?.join("crds"), "")
    }

    pub fn python(&self, version: &RayVersion) -> Result<PathBuf, Error> {
        find(
            self.python.clone(),
            ray(version)?.join("bin/python"),
            &format!(" --ray-version {version}"),
        )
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
    once(&kuberay()?, install_kuberay).await?;
    for version in rays {
        once(&ray(version)?, async |folder| {
            conda(folder, &["python=3.11", "pip"]).await?;
            // Older releases of Ray break on newer ones of click.
            let packages = [&format!("ray[default]=={version}"), "click<8.2"];
            Tool::new(folder.join("bin/python"))
                .patiently()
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

async fn install_kuberay(folder: &Path) -> Result<(), Error> {
    let module = format!("{OPERATOR}@{}", Stack::KUBERAY);
    let go = || Tool::new("go").patiently().env("CGO_ENABLED", "0").env("GOBIN", folder);
    go().args(["install", "-trimpath", "-ldflags=-s -w", &module]).run().await?;
    let download: Value =
        serde_json::from_str(&go().args(["mod", "download", "-json", &module]).run().await?)
            .trying_to("read go's answer")?;
    let copy = || {
        fs::create_dir(folder.join("crds"))?;
        let source =
            Path::new(download["Dir"].as_str().unwrap_or_default()).join("config/crd/bases");
        fs::read_dir(source)?.try_for_each(|crd| {
            crd.and_then(|crd| fs::copy(crd.path(), folder.join("crds").join(crd.file_name())))
                .map(drop)
        })
    };
    copy().trying_to("copy KubeRay's CRDs")
}

async fn conda(folder: &Path, packages: &[&str]) -> Result<(), Error> {
    let create = Tool::new("micromamba").patiently().args([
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

fn kuberay() -> Result<PathBuf, Error> {
    cached(&format!("kuberay-{}", Stack::KUBERAY))
}

fn ray(version: &RayVersion) -> Result<PathBuf, Error> {
    cached(&format!("ray-{version}"))
}

fn cached(name: &str) -> Result<PathBuf, Error> {
    Ok(own_folder("XDG_CACHE_HOME", ".cache")?.join("hollow").join(name))
}
