//! Flags that several verbs share.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use chipless_cluster::{
    container_engine::ContainerEngine, kind, kubernetes::KubeconfigRef, registry::ClusterEntry,
    toolchain::Toolchain,
};
use chipless_core::{
    fleet::Fleet,
    input,
    input::InputError,
    manifest::is_dns_label,
    ray::RayVersion,
    stack::{FeatureGate, Stack},
    units::shell_word,
};
use chipless_engine::scenario::Scenario;
use clap::{Args, builder::FalseyValueParser};

pub const DEFAULT_CLUSTER: &str = "chipless";
/// Names the cluster that a command of `up` runs on, for the commands of chipless within it.
pub const CLUSTER_VARIABLE: &str = "CHIPLESS_CLUSTER";

#[derive(Args)]
#[command(next_help_heading = "Software under test")]
pub struct Software {
    /// The release of Ray, in place of the scenario's or the default
    #[arg(long, value_name = "VERSION")]
    ray_version: Option<RayVersion>,

    /// KubeRay's feature gates, over the scenario's
    #[arg(long, value_name = "GATE=BOOL", value_delimiter = ',', value_parser = gate)]
    feature_gates: Vec<(FeatureGate, bool)>,

    /// Run the image TO wherever a pod names FROM, with any tag if FROM has none
    #[arg(long = "image", value_name = "FROM=TO", value_parser = swap)]
    swaps: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Making a kind cluster")]
pub struct Making {
    /// The container engine [default: docker if it answers, else podman]
    #[arg(long, env = "CHIPLESS_ENGINE")]
    engine: Option<ContainerEngine>,

    /// Use the node image from kind/offline/build, and no image registry
    #[arg(long, env = "CHIPLESS_OFFLINE", value_parser = FalseyValueParser::new())]
    offline: bool,

    /// An image of chipless itself, in place of one made on the spot
    #[arg(long, value_name = "IMAGE")]
    plugin_image: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Your own builds")]
pub struct Own {
    /// On hollow: a KubeRay operator
    #[arg(long, value_name = "FILE")]
    operator: Option<PathBuf>,

    /// On kind: an image with one at /manager
    #[arg(long, value_name = "IMAGE")]
    operator_image: Option<String>,

    /// Its CRDs, as in config/crd/bases
    #[arg(long, value_name = "FOLDER")]
    crds: Option<PathBuf>,

    /// On hollow: a Python that has Ray installed, with `ray` beside it
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,

    /// On hollow: a folder with etcd, kube-apiserver, kube-scheduler and kube-controller-manager
    #[arg(long, value_name = "FOLDER")]
    bin_dir: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "A cluster that is already up")]
#[group(id = "existing", multiple = true)]
pub struct Existing {
    /// Its kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Its context, in that file or in your usual kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// A cluster that is up, for a command that needs one.
#[derive(Args)]
pub struct Target {
    /// The name that `chipless up` gave it [default: chipless]
    #[arg(long, env = CLUSTER_VARIABLE, value_parser = cluster_name)]
    name: Option<String>,

    #[command(flatten)]
    existing: Existing,
}

// `given` returns the flags as they would be typed again, for the command that replays a failure.

impl Software {
    pub fn given(&self) -> Vec<String> {
        let swaps = self.swaps.iter().map(|(from, to)| flag("image", format!("{from}={to}")));
        let gates = self
            .feature_gates
            .iter()
            .map(|(gate, on)| flag("feature-gates", format!("{gate}={on}")));
        self.ray_version
            .iter()
            .map(|version| flag("ray-version", version))
            .chain(gates)
            .chain(swaps)
            .collect()
    }

    pub fn swaps(&self) -> BTreeMap<String, String> {
        self.swaps.iter().cloned().collect()
    }

    pub fn over(&self, mut stack: Stack) -> Stack {
        stack.feature_gates.extend(self.feature_gates.clone());
        Stack { ray: self.ray_version.clone().unwrap_or(stack.ray), ..stack }
    }
}

impl Making {
    pub fn given(&self) -> Vec<String> {
        let engine = self.engine.map(|engine| flag("engine", engine.name()));
        let image = self.plugin_image.as_ref().map(|image| flag("plugin-image", image));
        [engine, self.offline.then(|| "--offline".into()), image].into_iter().flatten().collect()
    }

    pub fn options(&self, software: &Software, own: &Own) -> Result<kind::Options, InputError> {
        if own.operator.is_some() || own.python.is_some() || own.bin_dir.is_some() {
            return Err(InputError::new(
                "kind runs images, not programs: see --operator-image and --image",
            ));
        }
        Ok(kind::Options {
            operator_image: own.operator_image.clone(),
            crds: own.crds.clone(),
            no_operator: false,
            engine: self.engine,
            offline: self.offline,
            plugin_image: self.plugin_image.clone(),
            swaps: software.swaps(),
        })
    }
}

impl Own {
    pub fn given(&self) -> Vec<String> {
        let all = [
            ("operator", &self.operator),
            ("crds", &self.crds),
            ("python", &self.python),
            ("bin-dir", &self.bin_dir),
        ];
        all.into_iter()
            .filter_map(|(name, path)| Some(flag(name, path.as_ref()?.display())))
            .chain(self.operator_image.iter().map(|image| flag("operator-image", image)))
            .collect()
    }

    pub fn toolchain(&self) -> Result<Toolchain, InputError> {
        let Self { operator, crds, python, bin_dir, operator_image } = self.clone();
        match operator_image {
            Some(_) => Err(InputError::new("hollow runs programs, not images: see --operator")),
            None => Ok(Toolchain { operator, crds, python, bin_dir, no_operator: false }),
        }
    }
}

impl Existing {
    pub fn given(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().map(|file| flag("kubeconfig", file.display()));
        kubeconfig.chain(self.context.iter().map(|context| flag("context", context))).collect()
    }

    pub fn address(&self) -> Option<KubeconfigRef> {
        let Self { kubeconfig, context } = self;
        (kubeconfig.is_some() || context.is_some())
            .then(|| KubeconfigRef { kubeconfig: kubeconfig.clone(), context: context.clone() })
    }
}

impl Target {
    pub fn name(&self) -> String {
        let Existing { kubeconfig, context } = &self.existing;
        let given = context.clone().or_else(|| Some(kubeconfig.as_ref()?.display().to_string()));
        given.or(self.name.clone()).unwrap_or(DEFAULT_CLUSTER.into())
    }

    pub fn address(&self) -> anyhow::Result<KubeconfigRef> {
        let missing = || {
            InputError::new(format!(
                "chipless made no cluster `{}`: see `chipless status`",
                self.name()
            ))
        };
        match self.existing.address() {
            Some(address) => Ok(address),
            None => Ok(ClusterEntry::named(&self.name())?.ok_or_else(missing)?.address()),
        }
    }
}

/// The cluster that a fleet file, a scenario or a file of manifests needs. What had to be assumed goes to standard error.
pub fn fleet_of(file: &Path) -> Result<(Fleet, Stack), InputError> {
    let documents = input::read(file)?;
    let (fleet, stack, notes) = match documents.iter().find(|document| Scenario::is_meant(document))
    {
        Some(_) => {
            let scenario = Scenario::load(file)?;
            (scenario.fleet, scenario.stack, scenario.assumptions)
        }
        None => Fleet::read_or_derive(file, documents)
            .map(|(fleet, notes)| (fleet, Stack::default(), notes))?,
    };
    notes.iter().for_each(|note| tracing::info!("note: {note}"));
    Ok((fleet, stack))
}

/// The name goes into host names, with `-control-plane` after it.
pub fn cluster_name(name: &str) -> Result<String, &'static str> {
    (is_dns_label(name) && name.len() <= 40)
        .then(|| name.into())
        .ok_or("use lower-case letters, digits and dashes, 40 at most")
}

fn flag(name: &str, value: impl ToString) -> String {
    format!("--{name} {}", shell_word(&value.to_string()))
}

fn gate(text: &str) -> Result<(FeatureGate, bool), String> {
    let (name, on) = text
        .split_once('=')
        .and_then(|(name, on)| Some((name, on.parse().ok()?)))
        .ok_or("write it as GATE=true or GATE=false")?;
    Ok((name.to_owned().try_into()?, on))
}

fn swap(text: &str) -> Result<(String, String), &'static str> {
    let (from, to) = text
        .split_once('=')
        .filter(|(from, to)| !from.is_empty() && !to.is_empty())
        .ok_or("write it as FROM=TO")?;
    Ok((from.into(), to.into()))
}
