//! Makes a pool of some hardware that is set up as a set of pods expects.

use itertools::Itertools;

use super::{PodsToPlace, candidates::Candidate};
use crate::{
    catalogue::{Hardware, Machine, dra, keys, profile_in_product},
    fleet::Pool,
    manifest::Operator,
    units::{Labels, Name},
};

impl PodsToPlace {
    /// The pool gets each label that the pods select, unless it would be untrue of the hardware.
    /// It fails if the GPUs cannot be divided as the pods ask.
    pub(super) fn pool(&self, candidate: &Candidate) -> Result<Pool, String> {
        let requirements = &self.requirements;
        let mut pool = Pool::of("sample".into(), candidate.hardware.clone(), 1);
        pool.spec.spot = requirements.required_label_value(keys::GKE_SPOT) == Some("true");
        if self.needs_gpus_divided() || self.uses_dra() {
            pool = self.with_devices_set_up(candidate.machine, pool)?;
        }
        if !pool.hardware.taints().all(|taint| requirements.tolerates(&taint)) {
            pool.spec.provider_taints = Some(false);
        }
        if requirements.node_requirements().next().is_none() {
            return Ok(pool);
        }
        let provided = Labels::from(pool.first_node().labels);
        for wanted in requirements.node_requirements().filter(|it| !it.is_met_by(&provided)) {
            let value = match (wanted.operator, wanted.values.first()) {
                _ if keys::describes_hardware(&wanted.key) => candidate
                    .labels()
                    .get(&wanted.key)
                    .filter(|_| !provided.contains_key(&wanted.key)),
                (Operator::In, value) => value,
                (Operator::Exists, _) => Some(&Name::new_static("true")),
                _ => None,
            };
            pool.spec.labels.extend(value.map(|value| (wanted.key.clone(), value.clone())));
        }
        Ok(pool)
    }

    pub(super) fn needs_gpus_divided(&self) -> bool {
        !self.sharing_labels().is_empty() || self.claims(dra::MIG_CLASS)
    }

    pub(super) fn uses_dra(&self) -> bool {
        dra::CLASSES.into_iter().any(|class| self.claims(class))
    }

    fn claims(&self, class: &str) -> bool {
        let mut names = self.requirements.requests.iter().map(|(name, _)| name);
        names.any(|name| name.strip_prefix(keys::DEVICE_CLASS_PREFIX) == Some(class))
    }

    fn with_devices_set_up(
        &self,
        base: &'static Machine,
        Pool { mut spec, hardware, .. }: Pool,
    ) -> Result<Pool, String> {
        spec.labels = self.sharing_labels();
        spec.dra = self.uses_dra();
        if self.claims(dra::MIG_CLASS)
            && spec.labels.is_empty()
            && let Some(smallest) = base.gpu_model().and_then(|model| model.mig.keys().next())
        {
            spec.labels.insert(keys::MIG_CONFIG.into(), format!("all-{smallest}").into());
        }
        let mut machine = Machine::of_pool(Some(base), &spec).map_err(|(_, why)| why)?;
        if self.asks_for_renamed_shares() {
            for (name, amount) in machine.capacity().only(keys::is_an_nvidia_gpu).iter() {
                spec.resources.insert(format!("{name}{}", keys::SHARED_SUFFIX).into(), amount);
            }
            machine = Machine::of_pool(Some(base), &spec).map_err(|(_, why)| why)?;
        }
        Ok(Pool::new(spec, Hardware { machine, shape: hardware.shape }))
    }

    fn asks_for_renamed_shares(&self) -> bool {
        self.requirements.requests.iter().any(|(name, _)| name.ends_with(keys::SHARED_SUFFIX))
    }

    /// Returns the labels that divide GPUs as the pods' selectors and resources imply.
    fn sharing_labels(&self) -> Labels {
        let requirements = &self.requirements;
        let mut labels = Labels::new();
        let mut set = |key: &str, value: &str| labels.insert(key.into(), value.into());
        let product = requirements.required_label_value(keys::GPU_PRODUCT).unwrap_or_default();
        if product.ends_with("-SHARED") || self.asks_for_renamed_shares() {
            set(keys::SHARING_STRATEGY, "time-slicing");
        }
        if let Some(profile) = profile_in_product(product) {
            set(keys::MIG_CONFIG, &format!("all-{profile}"));
        }
        let names = requirements.requests.iter().map(|(name, _)| name);
        let profiles = names.filter_map(|name| name.strip_prefix(keys::MIG_PREFIX)).collect_vec();
        if let [first, others @ ..] = &*profiles {
            let only = first.trim_end_matches(keys::SHARED_SUFFIX);
            set(keys::MIG_STRATEGY, "mixed");
            set(
                keys::MIG_CONFIG,
                &format!("all-{}", if others.is_empty() { only } else { "balanced" }),
            );
        }
        for key in keys::GKE_SHARING.into_iter().chain(keys::NVIDIA_SHARING) {
            // The name of a custom layout says nothing of its profiles.
            let is_known = |value: &&str| key != keys::MIG_CONFIG || value.starts_with("all-");
            if let Some(value) = requirements.required_label_value(key).filter(is_known) {
                set(key, value);
            }
        }
        labels
    }
}
