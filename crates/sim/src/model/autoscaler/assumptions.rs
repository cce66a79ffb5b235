//! Models what the autoscaler expects a group's hosts to offer, before they join.

use std::sync::Arc;

use chipless_core::{
    catalogue::Generation,
    fleet::Pool,
    manifest::PodTemplate,
    ray,
    ray::{Offer, RayCluster, ReplicaHostIndex, Request, WorkerGroup, labels, raylet},
    units::{Name, Quantity},
};

use crate::model::{ActiveDefects, Defect};

pub struct Assumptions {
    defects: ActiveDefects,
    /// An autoscaler without [`Defect::UnknownLabels`] knows the machines of these.
    pools: Arc<[Arc<Pool>]>,
    /// There is one for each group, in the order of the spec.
    pub offers: Vec<AssumedOffers>,
}

pub struct AssumedOffers {
    /// The name and the template of the group that these were worked out for.
    source: (Name, Arc<PodTemplate>),
    /// The first host of a slice also has the slice's head resource.
    pub first_host: Offer,
    pub other_hosts: Offer,
}

impl Assumptions {
    pub fn new(defects: ActiveDefects, pools: Arc<[Arc<Pool>]>) -> Self {
        Self { defects, pools, offers: Vec::new() }
    }

    /// Works the offers out again if a group has changed.
    pub fn update(&mut self, cluster: &RayCluster) {
        let sources =
            cluster.groups.iter().map(|group| (&group.name, Arc::as_ptr(&group.template)));
        if sources.ne(self.offers.iter().map(|it| (&it.source.0, Arc::as_ptr(&it.source.1)))) {
            self.offers = cluster.groups.iter().map(|group| self.assumed_offers(group)).collect();
        }
    }

    /// Notes each defect in these assumptions that could change how a request is packed.
    pub fn note_defects_for(&self, request: &Request) {
        let asks_for_a_type =
            request.resources.iter().any(|(name, _)| raylet::is_an_accelerator_resource(name));
        if asks_for_a_type || !request.selector.is_empty() {
            self.defects.strikes(Defect::UnknownLabels);
        }
        if raylet::asks_for_a_head(&request.resources) {
            self.defects.strikes(Defect::NoV3Head);
            self.defects.strikes(Defect::EveryHostAHead);
        }
    }

    fn assumed_offers(&self, group: &WorkerGroup) -> AssumedOffers {
        let fits = |pool: &&Arc<Pool>| pool.capacity_for(&group.template.requirements) > 0;
        let knows_pools = !self.defects.has(Defect::UnknownLabels);
        let pool = self.pools.iter().filter(|_| knows_pools).find(fits);
        let mut first_host = assumed_offer(group, pool, 0);
        if let Some(shape) = group.template.requirements.shape()
            && first_host.resources.has(ray::TPU)
            && !(shape.host.generation == Generation::V3 && self.defects.has(Defect::NoV3Head))
        {
            first_host.resources.set(raylet::head_resource(shape), Quantity::whole(1));
        }
        let source = (group.name.clone(), group.template.clone());
        AssumedOffers { source, first_host, other_hosts: assumed_offer(group, pool, 1) }
    }
}

fn assumed_offer(group: &WorkerGroup, pool: Option<&Arc<Pool>>, host: u32) -> Offer {
    let mut offer = raylet::declared_offer(&group.template);
    if let Some(pool) = pool {
        let index = ReplicaHostIndex { replica: 0, host };
        offer.labels = raylet::offer(&group.template, &pool.hardware, &group.name, index).labels;
        Arc::make_mut(&mut offer.labels).remove(labels::TPU_SLICE_NAME);
        if let Some(name) = offer.labels.get(labels::ACCELERATOR_TYPE) {
            offer.resources.set(raylet::accelerator_resource(name), Quantity::whole(1));
        }
    }
    offer
}
