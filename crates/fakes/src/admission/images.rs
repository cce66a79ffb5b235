//! Replaces the images that a manifest names with the images under test.

use std::collections::BTreeMap;

use chipless_core::ray::RayVersion;
use serde::{Deserialize, Serialize};

use super::{IncomingPod, ray::AUTOSCALER};

/// The images that run in place of those that manifests name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Images {
    /// The Ray under test, for Ray pods whose image is not in `swaps`.
    pub ray: String,
    /// The replacement for an image, or for a repository with any tag.
    pub swaps: BTreeMap<String, String>,
}

impl Images {
    pub fn swap_for(&self, image: &str) -> Option<&String> {
        let without_digest = image.split('@').next().unwrap_or(image);
        let repository = without_digest
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .map_or(without_digest, |(name, _)| name);
        [image, without_digest, repository].into_iter().find_map(|name| self.swaps.get(name))
    }
}

impl IncomingPod {
    pub fn swap_images(&mut self, images: &Images) {
        // KubeRay's own containers use the image of the first container, and the user's may too.
        let ray_image = self
            .spec
            .containers
            .first()
            .filter(|_| self.is_ray() || self.submits_a_ray_job())
            .map(|container| &container.image);
        for (field, containers) in
            [("containers", &self.spec.containers), ("initContainers", &self.spec.init_containers)]
        {
            for (index, container) in containers.iter().enumerate() {
                let is_ray = ray_image
                    .is_some_and(|ray| *ray == container.image || container.name == AUTOSCALER);
                if let Some(image) =
                    images.swap_for(&container.image).or(is_ray.then_some(&images.ray))
                {
                    let container = &mut self.json["spec"][field][index];
                    container["image"] = image.as_str().into();
                    container["imagePullPolicy"] = "IfNotPresent".into();
                }
            }
        }
        if self.is_ray()
            && let Some(image) = self.json["spec"]["containers"][0]["image"].as_str()
            && let Some(version) = ray_version_of(image)
        {
            self.fit_probes_to(&version);
        }
    }

    /// Returns whether this is KubeRay's own submitter for a RayJob, which has the head's image. A
    /// submitter that the user wrote may need the files of its image.
    fn submits_a_ray_job(&self) -> bool {
        self.spec.containers.first().is_some_and(|first| {
            first.name == "ray-job-submitter" && first.env("RAY_JOB_SUBMISSION_ID").is_some()
        })
    }
}

/// Returns the release in a published image, such as `rayproject/ray:2.46.0-py311`.
fn ray_version_of(image: &str) -> Option<RayVersion> {
    let (_, tag) = image.split_once("rayproject/")?.1.split_once(':')?;
    tag.split(['-', '@']).next()?.parse().ok()
}
