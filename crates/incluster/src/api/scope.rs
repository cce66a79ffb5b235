use chipless_core::{stack::NAMESPACE, units::Name};

/// With those of Kubernetes and of kind.
pub const SYSTEM_NAMESPACES: [&str; 3] = [NAMESPACE, "kube-system", "local-path-storage"];

/// The namespaces whose objects are followed. Those of its home go by their plain names in
/// observations, and any others by `NAMESPACE/NAME`.
#[derive(Clone)]
pub struct Scope {
    home: String,
    is_wide: bool,
}

impl Scope {
    pub fn only(namespace: &str) -> Self {
        Self { home: namespace.into(), is_wide: false }
    }

    /// All but Kubernetes' and chipless's own.
    pub fn wide() -> Self {
        Self { home: "default".into(), is_wide: true }
    }

    pub fn home(&self) -> &str {
        &self.home
    }

    /// The one namespace that it covers, unless it is wide.
    pub fn single(&self) -> Option<&str> {
        (!self.is_wide).then_some(&self.home)
    }

    pub fn covers(&self, namespace: &str) -> bool {
        if self.is_wide { !SYSTEM_NAMESPACES.contains(&namespace) } else { namespace == self.home }
    }

    /// A cluster-scoped object has no namespace.
    pub fn name(&self, namespace: &str, name: &str) -> Name {
        match namespace.is_empty() || namespace == self.home {
            true => name.into(),
            false => format!("{namespace}/{name}").into(),
        }
    }

    /// The namespace and the name that the API server knows.
    pub fn split<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.home, name))
    }
}
