//! A [`ContainerEngine`] is Docker or Podman, which runs the nodes of a kind cluster.

use std::{fs::File, path::Path};

use chipless_core::driver::{Attempt, Error};

use crate::command::ExternalCommand;

/// The container engine under kind.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ContainerEngine {
    Docker,
    Podman,
}

impl ContainerEngine {
    /// Returns the `wanted` engine, or else the first one that answers.
    pub(crate) async fn find(wanted: Option<Self>) -> Result<Self, Error> {
        let mut errors = Vec::new();
        for engine in [Self::Docker, Self::Podman] {
            if wanted.is_some_and(|wanted| wanted != engine) {
                continue;
            }
            match engine.architecture().await {
                Ok(_) => return Ok(engine),
                Err(error) => errors.push(error.to_string()),
            }
        }
        Err(Error::Environment(format!(
            "the kind backend needs a running docker or podman\n{}",
            errors.join("\n")
        )))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub(crate) fn command(self) -> ExternalCommand {
        ExternalCommand::new(self.name())
    }

    pub(crate) fn kind(self) -> ExternalCommand {
        ExternalCommand::new("kind").env("KIND_EXPERIMENTAL_PROVIDER", self.name())
    }

    /// Returns the containers' architecture, such as `amd64`. On a Mac they run in a virtual
    /// machine.
    pub(crate) async fn architecture(self) -> Result<String, Error> {
        let query = match self {
            Self::Docker => ["version", "--format", "{{.Server.Arch}}"],
            Self::Podman => ["info", "--format", "{{.Host.Arch}}"],
        };
        self.command().args(query).run().await
    }

    pub(crate) async fn has_image(self, image: &str) -> bool {
        // Docker gives no platform for an image of which it has pulled only a foreign one.
        self.platform_of(image).await.is_ok_and(|platform| platform != "/")
    }

    async fn platform_of(self, image: &str) -> Result<String, Error> {
        let query = ["image", "inspect", "--format={{.Os}}/{{.Architecture}}", "--", image];
        self.command().args(query).run().await
    }

    pub(crate) async fn pull(self, image: &str) -> Result<(), Error> {
        let pull = self.command().with_long_timeout().args(["pull", "--", &with_registry(image)]);
        pull.run().await.map(drop)
    }

    /// Writes an image to a file. The engine is not told the path, because Docker from snap cannot
    /// see hidden or temporary folders.
    pub(crate) async fn save(self, image: &str, archive: &Path) -> Result<(), Error> {
        let mut save = self.command().with_long_timeout().arg("save");
        // That store would list every platform of an image, and kind then asks for all of them.
        if self.uses_containerd_store().await? {
            save = save.arg("--platform").arg(self.platform_of(image).await?);
        }
        let file = File::create(archive).trying_to(format!("create {}", archive.display()))?;
        save.args(["--", image]).output_to(file).run().await.map(drop)
    }

    pub(crate) async fn uses_containerd_store(self) -> Result<bool, Error> {
        if self == Self::Podman {
            return Ok(false);
        }
        let status = self.command().args(["info", "--format={{.DriverStatus}}"]).run().await?;
        Ok(status.contains("io.containerd.snapshotter"))
    }

    /// Returns the release of the kernel that the containers run on.
    pub(crate) async fn kernel(self) -> Result<String, Error> {
        let format = match self {
            Self::Docker => "--format={{.KernelVersion}}",
            Self::Podman => "--format={{.Host.Kernel}}",
        };
        self.command().args(["info", format]).run().await
    }
}

/// Names the registry that Kubernetes would assume. Podman would ask which one is meant.
fn with_registry(image: &str) -> String {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.into(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

#[test]
fn an_image_without_a_registry_is_on_docker_hub() {
    assert_eq!(with_registry("rayproject/ray:2.61.0"), "docker.io/rayproject/ray:2.61.0");
    assert_eq!(with_registry("python:3.12"), "docker.io/library/python:3.12");
    for named in ["quay.io/kuberay/operator:v1", "localhost/own", "registry:5000/own"] {
        assert_eq!(with_registry(named), named);
    }
}
