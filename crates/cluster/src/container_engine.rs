//! A [`ContainerEngine`] is Docker or Podman, which runs the nodes of a kind cluster.

use chipless_core::driver::Error;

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

    /// Returns the containers' architecture, as Rust spells it. On a Mac they run in a virtual
    /// machine.
    pub(crate) async fn architecture(self) -> Result<String, Error> {
        let query = match self {
            Self::Docker => ["version", "--format", "{{.Server.Arch}}"],
            Self::Podman => ["info", "--format", "{{.Host.Arch}}"],
        };
        let architecture = self.command().args(query).run().await?;
        Ok(architecture.replace("amd64", "x86_64").replace("arm64", "aarch64"))
    }

    pub(crate) async fn has_image(self, image: &str) -> bool {
        self.command().args(["image", "inspect", "--", image]).run().await.is_ok()
    }
}
