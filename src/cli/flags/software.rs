//! The flags that choose the software of a cluster: its versions, its builds and its images.

use std::{collections::BTreeMap, path::PathBuf};

use chipless_cluster::{container_engine::ContainerEngine, kind, toolchain::Toolchain};
use chipless_core::{
    input::InputError,
    ray::RayVersion,
    stack::{FeatureGate, Stack},
};
use clap::{Args, builder::FalseyValueParser};

use super::flag;

#[derive(Args)]
#[command(next_help_heading = "Software under test")]
pub struct SoftwareFlags {
    /// The release of Ray, in place of the scenario's or the default
    #[arg(long, value_name = "VERSION")]
    ray_version: Option<RayVersion>,

    /// KubeRay's feature gates, over the scenario's
    #[arg(long, value_name = "GATE=BOOL", value_delimiter = ',', value_parser = parse_feature_gate)]
    feature_gates: Vec<(FeatureGate, bool)>,

    /// Run the image TO wherever a pod names FROM, with any tag if FROM has none
    #[arg(long = "image", value_name = "FROM=TO", value_parser = parse_image_swap)]
    image_swaps: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Making a kind cluster")]
pub struct KindFlags {
    /// The container engine [default: docker if it answers, else podman]
    #[arg(long, env = "CHIPLESS_ENGINE")]
    engine: Option<ContainerEngine>,

    /// Use the node image from kind/offline/build, and no image registry
    #[arg(long, env = "CHIPLESS_OFFLINE", value_parser = FalseyValueParser::new())]
    offline: bool,

    /// A node image of kind's, in place of the pinned one with Kubernetes 1.34
    #[arg(long, value_name = "IMAGE")]
    node_image: Option<String>,

    /// An image of chipless itself, in place of one made on the spot
    #[arg(long, value_name = "IMAGE")]
    plugin_image: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Your own builds")]
pub struct BuildFlags {
    /// On hollow: a KubeRay operator
    #[arg(long, value_name = "FILE")]
    operator: Option<PathBuf>,

    /// On kind: an image with one at /manager
    #[arg(long, value_name = "IMAGE")]
    operator_image: Option<String>,

    /// Its CRDs, as in config/crd/bases
    #[arg(long, value_name = "FOLDER")]
    crds: Option<PathBuf>,

    /// On hollow: a Python that has Ray installed
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,

    /// On hollow: a folder with etcd, kube-apiserver, kube-scheduler and kube-controller-manager
    #[arg(long, value_name = "FOLDER")]
    bin_dir: Option<PathBuf>,

    /// On hollow: skip no time, and leave the programs' clocks alone
    #[arg(long)]
    real_time: bool,
}

impl SoftwareFlags {
    pub fn to_args(&self) -> Vec<String> {
        let mut args = Vec::new();
        if let Some(version) = &self.ray_version {
            args.push(flag("ray-version", version));
        }
        for (gate, is_on) in &self.feature_gates {
            args.push(flag("feature-gates", format!("{gate}={is_on}")));
        }
        for (from, to) in &self.image_swaps {
            args.push(flag("image", format!("{from}={to}")));
        }
        args
    }

    pub fn image_swaps(&self) -> BTreeMap<String, String> {
        self.image_swaps.iter().cloned().collect()
    }

    /// Returns `stack` with the Ray version and the feature gates that the flags override.
    pub fn apply_to(&self, mut stack: Stack) -> Stack {
        stack.feature_gates.extend(self.feature_gates.clone());
        if let Some(version) = &self.ray_version {
            stack.ray = version.clone();
        }
        stack
    }
}

impl KindFlags {
    pub fn to_args(&self) -> Vec<String> {
        let mut args = Vec::new();
        if let Some(engine) = self.engine {
            args.push(flag("engine", engine.name()));
        }
        if self.offline {
            args.push("--offline".into());
        }
        for (name, image) in
            [("node-image", &self.node_image), ("plugin-image", &self.plugin_image)]
        {
            args.extend(image.iter().map(|image| flag(name, image)));
        }
        args
    }

    pub fn options(
        &self,
        software: &SoftwareFlags,
        builds: &BuildFlags,
    ) -> Result<kind::KindOptions, InputError> {
        if builds.operator.is_some() || builds.python.is_some() || builds.bin_dir.is_some() {
            return Err(InputError::new(
                "kind runs images, not programs: see --operator-image and --image",
            ));
        }
        Ok(kind::KindOptions {
            operator_image: builds.operator_image.clone(),
            crds: builds.crds.clone(),
            engine: self.engine,
            offline: self.offline,
            node_image: self.node_image.clone(),
            plugin_image: self.plugin_image.clone(),
            swaps: software.image_swaps(),
        })
    }
}

impl BuildFlags {
    pub fn names_an_operator(&self) -> bool {
        self.operator.is_some() || self.operator_image.is_some()
    }

    pub fn is_given(&self) -> bool {
        !self.to_args().is_empty()
    }

    pub fn to_args(&self) -> Vec<String> {
        let mut args = Vec::new();
        for (name, path) in [
            ("operator", &self.operator),
            ("crds", &self.crds),
            ("python", &self.python),
            ("bin-dir", &self.bin_dir),
        ] {
            if let Some(path) = path {
                args.push(flag(name, path.display()));
            }
        }
        if let Some(image) = &self.operator_image {
            args.push(flag("operator-image", image));
        }
        if self.real_time {
            args.push("--real-time".into());
        }
        args
    }

    /// Returns the programs that hollow runs.
    pub fn toolchain(&self) -> Result<Toolchain, InputError> {
        let Self { operator, crds, python, bin_dir, operator_image, real_time } = self.clone();
        if operator_image.is_some() {
            return Err(InputError::new("hollow runs programs, not images: see --operator"));
        }
        Ok(Toolchain { operator, crds, python, bin_dir, real_time })
    }
}

fn parse_feature_gate(text: &str) -> Result<(FeatureGate, bool), String> {
    if let Some((name, value)) = text.split_once('=')
        && let Ok(is_on) = value.parse()
    {
        return Ok((name.to_owned().try_into()?, is_on));
    }
    Err("write it as GATE=true or GATE=false".into())
}

fn parse_image_swap(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.into(), to.into())),
        _ => Err("write it as FROM=TO"),
    }
}
