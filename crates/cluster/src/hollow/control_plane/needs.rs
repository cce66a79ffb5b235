//! [`Needs`] says how much a scenario asks of a control plane. One that does less is faster.

use chipless_core::stack::KUBERAY;
use chipless_engine::scenario::Scenario;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceValidation, JSONSchemaProps,
};

/// The control plane holds a cluster of this many hosts in a small part of its memory limits.
const MOST_HOSTS_OF_A_SMALL_CLUSTER: u64 = 256;

#[derive(Clone, Copy)]
pub struct Needs {
    /// Whether any of KubeRay's APIs is needed other than the current version of RayCluster.
    all_of_kuberay: bool,
    pub(super) is_small: bool,
}

impl Needs {
    pub const EVERYTHING: Self = Self { all_of_kuberay: true, is_small: false };

    pub fn of(scenario: &Scenario) -> Self {
        let names_another_kind = scenario
            .named_kinds()
            .any(|kind| KUBERAY.serves(kind.group()) && !kind.is("RayCluster"));
        let names_another_version = scenario.manifests().any(|manifest| {
            manifest.kind.is("RayCluster")
                && manifest.document.text("apiVersion") != Some(KUBERAY.api_version)
        });
        // A controller of the user's may make any kind of object.
        let has_own_controller = !scenario.stack.controllers.is_empty();
        let pools = scenario.fleet.pools.iter();
        let autoscaled = pools.filter_map(|pool| Some(pool.hosts_at(pool.spec.autoscale?.max)));
        Self {
            all_of_kuberay: names_another_kind || names_another_version || has_own_controller,
            is_small: scenario.most_hosts() + autoscaled.sum::<u64>()
                <= MOST_HOSTS_OF_A_SMALL_CLUSTER,
        }
    }

    pub(super) fn cover(self, other: Self) -> bool {
        (self.all_of_kuberay || !other.all_of_kuberay) && (other.is_small || !self.is_small)
    }

    /// Drops the schemas that are not needed. They take most of the API server's start, and it
    /// works through them again every five minutes. The kinds stay, because the operator watches
    /// them.
    pub(super) fn trim_ray_crds(self, crds: &mut [CustomResourceDefinition]) {
        if self.all_of_kuberay {
            return;
        }
        // The folder of `--crds` may hold CRDs of other controllers too.
        for CustomResourceDefinition { spec, .. } in
            crds.iter_mut().filter(|crd| KUBERAY.serves(&crd.spec.group))
        {
            spec.versions.retain(|version| {
                version.storage || KUBERAY.api_version == format!("{}/{}", spec.group, version.name)
            });
            for version in spec.versions.iter_mut().filter(|_| spec.names.kind != "RayCluster") {
                let any_object = JSONSchemaProps {
                    type_: Some("object".into()),
                    x_kubernetes_preserve_unknown_fields: Some(true),
                    ..JSONSchemaProps::default()
                };
                version.schema =
                    Some(CustomResourceValidation { open_api_v3_schema: Some(any_object) });
                version.selectable_fields = None;
            }
        }
    }
}
