use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::IncomingPod;

/// Which images run in place of those that manifests name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Images {
    /// The Ray under test, for Ray pods whose image is not in `swaps`.
    pub ray: String,
    /// From an image, or from a repository with any tag.
    pub swaps: BTreeMap<String, String>,
}

impl Images {
    pub fn swap_for(&self, image: &str) -> Option<&String> {
        let named = image.split('@').next().unwrap_or(image);
        let repository = named
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .map_or(named, |(name, _)| name);
        [image, named, repository].into_iter().find_map(|name| self.swaps.get(name))
    }
}

impl IncomingPod {
    pub fn swap_images(&mut self, images: &Images) {
        // KubeRay's own containers take their image from the first, and so may the user's.
        let ray_image = self
            .spec
            .containers
            .first()
            .filter(|_| self.is_ray())
            .map(|container| &container.image);
        for (field, containers) in
            [("containers", &self.spec.containers), ("initContainers", &self.spec.init_containers)]
        {
            for (index, container) in containers.iter().enumerate() {
                let is_ray = ray_image
                    .is_some_and(|ray| *ray == container.image || container.name == "autoscaler");
                if let Some(image) =
                    images.swap_for(&container.image).or(is_ray.then_some(&images.ray))
                {
                    let container = &mut self.json["spec"][field][index];
                    container["image"] = image.as_str().into();
                    container["imagePullPolicy"] = "IfNotPresent".into();
                }
            }
        }
    }
}
