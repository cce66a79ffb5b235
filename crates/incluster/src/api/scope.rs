//! A [`Scope`] says which namespaces are watched, and how their objects are named in observations.

use chipless_core::{stack::NAMESPACE, units::Name};

/// These are the namespaces of chipless, of Kubernetes and of kind.
pub const SYSTEM_NAMESPACES: [&str; 3] = [NAMESPACE, "kube-system", "local-path-storage"];

/// Objects in the home namespace go by their plain names, and any others by `NAMESPACE/NAME`.
#[derive(Clone)]
pub struct Scope {
    home: String,
    covers_all_namespaces: bool,
}

impl Scope {
    pub fn only(namespace: &str) -> Self {
        Self { home: namespace.into(), covers_all_namespaces: false }
    }

    /// Covers all namespaces except the system ones.
    pub fn all_namespaces() -> Self {
        Self { home: "default".into(), covers_all_namespaces: true }
    }

    pub fn home(&self) -> &str {
        &self.home
    }

    /// Returns the one namespace that the scope covers, unless it covers all of them.
    pub fn single(&self) -> Option<&str> {
        (!self.covers_all_namespaces).then_some(&self.home)
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        if self.covers_all_namespaces {
            !SYSTEM_NAMESPACES.contains(&namespace)
        } else {
            namespace == self.home
        }
    }

    /// Returns an object's name in observations. `namespace` is empty for a cluster-scoped object.
    pub fn name(&self, namespace: &str, name: &str) -> Name {
        if namespace.is_empty() || namespace == self.home {
            name.into()
        } else {
            format!("{namespace}/{name}").into()
        }
    }

    /// Reverses [`Self::name`]: returns the namespace and the name that the API server knows.
    pub fn split<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.home, name))
    }
}
