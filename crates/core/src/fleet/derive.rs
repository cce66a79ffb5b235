//! The fleet that manifests would need, for those who did not write one.

use std::sync::Arc;

use itertools::Itertools;

use super::{Fleet, Host, Node, Pool};
use crate::{
    catalogue::{
        Accelerator, Hardware, Machine, NoSuchSlice, Provider, Shape, SliceSelection, Topology,
        keys,
    },
    input::{Document, InputError, Place},
    manifest::{Manifest, Operator, PodRequirements, PodSet, Template},
    ray::RayCluster,
    units::{Labels, Name, Resources, counted},
};

/// A group gets hardware for this many replicas at most, unless it is told to run more.
pub const REPLICA_CAP: u32 = 8;

/// The most pools that are made for one set of exclusive Jobs.
const POOL_CAP: u32 = 64;

/// The reason why no fleet can be derived.
pub struct DeriveError {
    pub error: InputError,
    /// The resource that no machine has enough of, if that is the reason.
    pub short_of: Option<Name>,
}

/// The pods of one group, a head, or one part of another workload.
struct PodsToPlace {
    name: String,
    requirements: Arc<PodRequirements>,
    /// The pods that work together, and the field that says how many those are.
    hosts: u32,
    hosts_field: Option<&'static str>,
    replicas: u32,
    is_capped: bool,
    /// It needs a node pool to itself, which `system` is not.
    is_exclusive: bool,
    place: Place,
}

/// A fleet for every state that the objects will be in, and the assumptions behind it.
pub fn derive(manifests: &[Manifest]) -> Result<(Fleet, Vec<String>), InputError> {
    fleet_for(demands(manifests)).map_err(|failure| failure.error)
}

/// Derives a fleet for one set of pods.
pub fn derive_for(set: PodSet) -> Result<Fleet, DeriveError> {
    Ok(fleet_for(PodsToPlace::of(set))?.0)
}

fn fleet_for(mut demands: Vec<PodsToPlace>) -> Result<(Fleet, Vec<String>), DeriveError> {
    let system = first_node(Pool::system());
    demands.retain(|demand| demand.is_exclusive || !demand.fits(&system));
    let samples: Vec<Node> = demands.iter().map(PodsToPlace::smallest_node).try_collect()?;

    let (mut fleet, mut notes) = (Fleet::default(), Vec::new());
    for (demand, node) in demands.iter().zip(&samples) {
        // The scheduler may put other groups' pods here, even where this group cannot use theirs.
        let squatters = demands
            .iter()
            .zip(&samples)
            .filter(|(other, theirs)| other.fits(node) && !demand.fits(theirs));
        let count = squatters
            .map(|(other, _)| other.units_of(node))
            .fold(demand.units_of(node), u32::saturating_add);
        let name = (0..).map(|n| pool_name(&demand.name, n));
        let mut free_names =
            name.filter(|name| fleet.pools.iter().all(|pool| pool.spec.name != *name));
        let pool = demand.with_selected_labels(Pool::of(
            free_names.next().unwrap_or_default(),
            node.host.pool.hardware.clone(),
            count,
        ));
        let cap = if demand.is_capped {
            format!(", capped at {} replicas", demand.replicas)
        } else {
            String::new()
        };
        notes.push(format!("assumed the pool {}: {pool}{cap}", pool.spec.name));
        fleet.add(pool).map_err(|message| DeriveError {
            error: demand.place.error(message),
            short_of: None,
        })?;
    }
    Ok((fleet, notes))
}

fn demands(manifests: &[Manifest]) -> Vec<PodsToPlace> {
    let mut all: Vec<(&Name, PodsToPlace)> = Vec::new();
    for manifest in manifests {
        let of_ray =
            manifest.ray_spec().into_iter().flat_map(|(cluster, spec)| ray_demands(cluster, spec));
        for demand in of_ray.chain(manifest.pod_sets.iter().cloned().flat_map(PodsToPlace::of)) {
            let is_same = |(owner, other): &&mut (&Name, PodsToPlace)| {
                (*owner, &other.name, &other.requirements, other.hosts)
                    == (&manifest.name, &demand.name, &demand.requirements, demand.hosts)
            };
            match all.iter_mut().find(is_same) {
                Some((_, earlier)) if earlier.replicas < demand.replicas => *earlier = demand,
                Some(_) => {}
                None => all.push((&manifest.name, demand)),
            }
        }
    }
    all.into_iter().map(|(_, demand)| demand).collect()
}

fn ray_demands(cluster: &RayCluster, spec: &Document) -> Vec<PodsToPlace> {
    let one = |name: &str, template: &Template, document: &Document| PodsToPlace {
        name: name.into(),
        requirements: template.requirements.clone(),
        hosts: 1,
        hosts_field: Some("numOfHosts"),
        replicas: 1,
        is_capped: false,
        is_exclusive: false,
        place: document.place().clone(),
    };
    let groups =
        cluster.groups.iter().zip(spec.list("workerGroupSpecs")).map(|(group, document)| {
            let replicas = group.max.min(REPLICA_CAP.max(group.desired_replicas()));
            let (hosts, is_capped) = (group.hosts, replicas < group.max);
            PodsToPlace {
                hosts,
                replicas,
                is_capped,
                ..one(&group.name, &group.template, document)
            }
        });
    std::iter::once(one("head", &cluster.head, spec.near("headGroupSpec"))).chain(groups).collect()
}

/// A valid pool name that ends in no number, so that no two pools' hosts can share a name.
fn pool_name(group: &str, attempt: u32) -> Name {
    let words = group.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.map(str::to_lowercase).join("-");
    name.truncate(30);
    let last_word = name.rsplit('-').next().unwrap_or_default();
    if attempt > 0 {
        format!("{name}-alt{attempt}").trim_start_matches('-').into()
    } else if name == keys::SYSTEM || last_word.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("{name}-pool").trim_start_matches('-').into()
    } else {
        name.into()
    }
}

fn first_node(pool: Pool) -> Node {
    Host::new(pool.into(), 0, 0).node()
}

impl PodsToPlace {
    /// Exclusive Jobs off TPUs need a node pool each, which is what a demand gets.
    fn of(set: PodSet) -> Vec<Self> {
        let is_pod_group =
            set.size > 1 && set.template.requirements.slice_hosts().is_some_and(|hosts| hosts > 1);
        let demand = |replicas| Self {
            name: set.name.to_string(),
            requirements: set.template.requirements.clone(),
            hosts: set.size,
            hosts_field: set.size_field.filter(|_| is_pod_group),
            replicas,
            is_capped: false,
            is_exclusive: set.is_exclusive,
            place: set.place.clone(),
        };
        if !set.is_exclusive || is_pod_group {
            return vec![demand(set.replicas)];
        }
        let pools = 0..set.replicas.min(POOL_CAP);
        pools
            .map(|pod_group| Self { name: format!("job{pod_group}-{}", set.name), ..demand(1) })
            .collect()
    }

    fn fits(&self, node: &Node) -> bool {
        node.unschedulable_reason(&self.requirements, Resources::NONE).is_none()
    }

    fn no_machine(&self, why: String, short_of: Option<&Name>) -> DeriveError {
        let message = format!("no machine can hold the pods of `{}`: {why}", self.name);
        DeriveError { error: self.place.error(message), short_of: short_of.cloned() }
    }

    fn smallest_node(&self) -> Result<Node, DeriveError> {
        if let Some((typo, meant)) = self
            .requirements
            .node_requirements()
            .find_map(|wanted| Some((wanted, keys::misspelt_as(&wanted.key)?)))
        {
            let why = format!("none has the label {}: did you mean `{meant}`?", typo.key);
            return Err(self.no_machine(why, None));
        }
        let sample = |hardware| {
            first_node(self.with_selected_labels(Pool::of("sample".into(), hardware, 1)))
        };
        let candidates = self.candidates().map_err(|why| self.no_machine(why, None))?;
        let all = candidates.into_iter().map(sample).collect_vec();
        let selected =
            all.iter().filter(|node| node.unmet_label(&self.requirements).is_none()).collect_vec();
        let Some(&node) = selected
            .iter()
            .find(|node| node.shortfall(&self.requirements, Resources::NONE).is_none())
        else {
            return Err(self.why_none_fits(&all, &selected));
        };
        match node.host.pool.hardware.shape.zip(self.hosts_field) {
            Some((shape, field))
                if self.requirements.wants_tpus() && shape.hosts() != self.hosts =>
            {
                let hosts = counted(shape.hosts(), "host");
                let why = format!(
                    "a {} slice has {hosts}, and {field} is {}",
                    shape.topology, self.hosts
                );
                Err(self.no_machine(why, None))
            }
            _ => Ok(node.clone()),
        }
    }

    /// How many slices or nodes like `node` it takes to hold every replica.
    fn units_of(&self, node: &Node) -> u32 {
        let pods = u64::from(self.replicas) * u64::from(self.hosts);
        match node.host.pool.hardware.hosts_per_slice() {
            // A selector on the node pool names a single slice.
            2.. if self.requirements.wanted(keys::NODE_POOL).is_some() => 1,
            hosts => pods
                .div_ceil(self.requirements.requests.times_in(&node.allocatable) * u64::from(hosts))
                .try_into()
                .unwrap_or(u32::MAX),
        }
    }

    fn why_none_fits(&self, all: &[Node], selected: &[&Node]) -> DeriveError {
        let mut asked = self.requirements.requests.iter().map(|(name, _)| name);
        if let Some(name) =
            asked.find(|name| name.contains('/') && !keys::DEVICES.contains(&&***name))
        {
            return self.no_machine(
                format!("none has {name}, only {}", keys::DEVICES.join(", ")),
                Some(name),
            );
        }
        let closeness = |node: &&&Node| {
            let machine = node.host.pool.hardware.machine;
            let is_right_kind = machine
                .accelerator_resource()
                .is_some_and(|name| self.requirements.requests.has(name));
            (is_right_kind, machine.vcpus)
        };
        if let Some(node) = selected.iter().max_by_key(closeness)
            && let Some(reason) = node.shortfall(&self.requirements, Resources::NONE)
        {
            let why = format!("on {}, {reason}", node.host.pool.hardware.machine.name);
            return self.no_machine(why, reason.resource());
        }
        let why = match self
            .requirements
            .node_requirements()
            .find(|wanted| !all.iter().any(|node| wanted.is_met_by(&node.labels)))
        {
            Some(wanted) => format!("none has {wanted}"),
            None => format!("none has all of {}", self.requirements.node_requirements().join(", ")),
        };
        self.no_machine(why, None)
    }

    /// Smallest first, and slices of `numOfHosts` hosts before others.
    fn candidates(&self) -> Result<Vec<Hardware>, String> {
        let mut all = self.shapes()?.into_iter().map(Hardware::from).collect_vec();
        let others = Machine::all()
            .iter()
            .filter(|machine| !matches!(machine.accelerator, Some(Accelerator::Tpu(_))));
        all.extend(others.map(|machine| Hardware { machine, shape: None }));
        let prefers_eks =
            self.requirements.node_requirements().any(|wanted| wanted.key.contains("aws"));
        all.sort_by_key(|hardware| {
            let is_other_size = hardware.shape.is_some_and(|shape| shape.hosts() != self.hosts);
            (
                is_other_size,
                (hardware.machine.provider == Provider::Eks) != prefers_eks,
                hardware.size(),
            )
        });
        Ok(all)
    }

    fn shapes(&self) -> Result<Vec<Shape>, String> {
        let label = self.requirements.wanted(keys::TPU_ACCELERATOR);
        let labelled = Shape::all().filter(|shape| match label {
            Some(label) => shape.host.label == label,
            None => !shape.host.is_legacy(),
        });
        let Some(written) = self.requirements.wanted(keys::TPU_TOPOLOGY) else {
            return Ok(labelled.filter(|shape| shape.hosts() == self.hosts).collect());
        };
        let topology = written.parse::<Topology>().map_err(|error| error.to_string())?;
        // If no machine of the generation has the topology, `find` names the nearest ones.
        if let Some(label) = label
            && let Err(NoSuchSlice::UnknownTopology { generation, .. }) =
                SliceSelection::new(label, written)
        {
            Shape::find(generation, topology, None).map_err(|error| error.to_string())?;
        }
        Ok(labelled.filter(|shape| shape.topology == topology).collect())
    }

    /// Gives the pool whatever the pods select on that is not about hardware.
    fn with_selected_labels(&self, mut pool: Pool) -> Pool {
        pool.spec.spot = self.requirements.wanted(keys::GKE_SPOT) == Some("true");
        let given = first_node(pool.clone()).labels;
        let unmet =
            self.requirements.node_requirements().filter(|wanted| !wanted.is_met_by(&given));
        let adopted =
            unmet.filter(|wanted| !keys::describes_hardware(&wanted.key)).filter_map(|wanted| {
                let value = match wanted.operator {
                    Operator::In => wanted.values.first()?.clone(),
                    Operator::Exists => "true".into(),
                    _ => return None,
                };
                Some((wanted.key.clone(), value))
            });
        pool.spec.labels = adopted.collect::<Labels>();
        pool
    }
}
