//! The flags that select a cluster that is already up.

use std::path::PathBuf;

use chipless_cluster::{kubernetes::KubeconfigRef, registry::ClusterEntry};
use chipless_core::{input::InputError, manifest::is_dns_label};
use clap::Args;

use super::flag;

pub const DEFAULT_CLUSTER: &str = "chipless";
/// `chipless up -- COMMAND` sets this variable, so that chipless finds the cluster from within
/// the command.
pub const CLUSTER_VARIABLE: &str = "CHIPLESS_CLUSTER";

#[derive(Args)]
#[command(next_help_heading = "A cluster that is already up")]
#[group(id = "existing", multiple = true)]
pub struct KubeconfigFlags {
    /// Its kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Its context, in that file or in your usual kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

// These flags select a cluster by its name or by its kubeconfig.
#[derive(Args)]
pub struct TargetFlags {
    /// The name that `chipless up` gave it [default: chipless]
    #[arg(long, env = CLUSTER_VARIABLE, value_parser = parse_cluster_name)]
    name: Option<String>,

    #[command(flatten)]
    existing_cluster: KubeconfigFlags,
}

impl KubeconfigFlags {
    pub fn to_args(&self) -> Vec<String> {
        let mut args = Vec::new();
        if let Some(file) = &self.kubeconfig {
            args.push(flag("kubeconfig", file.display()));
        }
        if let Some(context) = &self.context {
            args.push(flag("context", context));
        }
        args
    }

    /// Returns `None` if neither flag is given, because chipless never uses the ambient context.
    pub fn kubeconfig_ref(&self) -> Option<KubeconfigRef> {
        if self.kubeconfig.is_none() && self.context.is_none() {
            return None;
        }
        Some(KubeconfigRef { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() })
    }
}

impl TargetFlags {
    /// Returns what messages and reports call the cluster.
    pub fn name(&self) -> String {
        if let Some(context) = &self.existing_cluster.context {
            context.clone()
        } else if let Some(file) = &self.existing_cluster.kubeconfig {
            file.display().to_string()
        } else {
            self.name.as_deref().unwrap_or(DEFAULT_CLUSTER).into()
        }
    }

    pub fn kubeconfig_ref(&self) -> anyhow::Result<KubeconfigRef> {
        if let Some(address) = self.existing_cluster.kubeconfig_ref() {
            return Ok(address);
        }
        let name = self.name();
        let entry = ClusterEntry::named(&name)?.ok_or_else(|| {
            InputError::new(format!("chipless made no cluster `{name}`: see `chipless status`"))
        })?;
        Ok(entry.kubeconfig_ref())
    }
}

/// Accepts only short DNS labels, because kind adds `-control-plane` to make a host name.
pub fn parse_cluster_name(name: &str) -> Result<String, &'static str> {
    if !is_dns_label(name) || name.len() > 40 {
        return Err("use lower-case letters, digits and dashes, 40 at most");
    }
    Ok(name.into())
}
