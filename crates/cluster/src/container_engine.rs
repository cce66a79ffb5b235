use chipless_core::driver::Error;

use crate::command::ExternalCommand;

/// The container engine under kind.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ContainerEngine {
    Docker,
    Podman,
}

impl ContainerEngine {
    /// The engine that was asked for, or else the first that answers.
    pub async fn find(wanted: Option<Self>) -> Result<Self, Error> {
        let mut complaints = Vec::new();
        for engine in [Self::Docker, Self::Podman]
            .into_iter()
            .filter(|&engine| wanted.is_none_or(|wanted| wanted == engine))
        {
            match engine.architecture().await {
                Ok(_) => return Ok(engine),
                Err(error) => complaints.push(error.to_string()),
            }
        }
        Err(Error::Environment(format!(
            "the kind backend needs a running docker or podman\n{}",
            complaints.join("\n")
        )))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub fn tool(self) -> ExternalCommand {
        ExternalCommand::new(self.name())
    }

    pub fn kind(self) -> ExternalCommand {
        ExternalCommand::new("kind").env("KIND_EXPERIMENTAL_PROVIDER", self.name())
    }

    /// What its containers run on, in Rust's words. On a Mac that is a virtual machine.
    pub async fn architecture(self) -> Result<String, Error> {
        let query = match self {
            Self::Docker => ["version", "--format", "{{.Server.Arch}}"],
            Self::Podman => ["info", "--format", "{{.Host.Arch}}"],
        };
        Ok(self
            .tool()
            .args(query)
            .run()
            .await?
            .replace("amd64", "x86_64")
            .replace("arm64", "aarch64"))
    }

    pub async fn has_image(self, image: &str) -> bool {
        self.tool().args(["image", "inspect", "--", image]).run().await.is_ok()
    }
}
