//! The fleet that manifests would need, for those who did not write one.

use std::sync::Arc;

use itertools::Itertools;

use super::{Fleet, Host, Node, Pool};
use crate::{
    catalogue::{Accelerator, Generation, Hardware, Machine, Provider, Shape, Topology, keys},
    input::{Document, InputError, Place},
    manifest::{Manifest, Needs, Operator, RayCluster, Template, workload::PodSet},
    units::{Labels, Name, Resources, counted},
};

/// A group gets hardware for this many replicas at most, unless it is told to run more.
pub const REPLICA_CAP: u32 = 8;

/// The most pools that are made for one set of exclusive Jobs.
const POOL_CAP: u32 = 64;

/// The pods of one group, a head, or one part of another workload.
struct Demand {
    name: String,
    needs: Arc<Needs>,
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
    fleet_for(demands(manifests))
}

/// The same, for pods of any origin.
pub fn derive_for(
    sets: impl IntoIterator<Item = PodSet>,
) -> Result<(Fleet, Vec<String>), InputError> {
    fleet_for(sets.into_iter().flat_map(Demand::of).collect())
}

fn fleet_for(mut demands: Vec<Demand>) -> Result<(Fleet, Vec<String>), InputError> {
    let system = first_node(Pool::system());
    demands.retain(|demand| demand.is_exclusive || !demand.fits(&system));
    let refuse = |demand: &Demand, why| {
        demand.place.error(format!("no machine can hold the pods of `{}`: {why}", demand.name))
    };
    let samples: Vec<Node> = demands
        .iter()
        .map(|demand| demand.smallest_node().map_err(|why| refuse(demand, why)))
        .try_collect()?;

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
        let pool = demand.dressed(Pool::of(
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
        fleet.add(pool).map_err(|message| demand.place.error(message))?;
    }
    Ok((fleet, notes))
}

fn demands(manifests: &[Manifest]) -> Vec<Demand> {
    let mut all: Vec<(&Name, Demand)> = Vec::new();
    for manifest in manifests {
        let of_ray =
            manifest.ray_spec().into_iter().flat_map(|(cluster, spec)| ray_demands(cluster, spec));
        for demand in of_ray.chain(manifest.pod_sets().into_iter().flat_map(Demand::of)) {
            let is_same = |(owner, other): &&mut (&Name, Demand)| {
                (*owner, &other.name, &other.needs, other.hosts)
                    == (&manifest.name, &demand.name, &demand.needs, demand.hosts)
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

fn ray_demands(cluster: &RayCluster, spec: &Document) -> Vec<Demand> {
    let one = |name: &str, template: &Template, document: &Document| Demand {
        name: name.into(),
        needs: template.needs.clone(),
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
            Demand { hosts, replicas, is_capped, ..one(&group.name, &group.template, document) }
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

impl Demand {
    /// Exclusive Jobs off TPUs need a node pool each, which is what a demand gets.
    fn of(set: PodSet) -> Vec<Self> {
        let is_team =
            set.size > 1 && set.template.needs.slice_hosts().is_some_and(|hosts| hosts > 1);
        let demand = |replicas| Self {
            name: set.name.to_string(),
            needs: set.template.needs.clone(),
            hosts: set.size,
            hosts_field: is_team.then_some("parallelism"),
            replicas,
            is_capped: false,
            is_exclusive: set.is_exclusive,
            place: set.place.clone(),
        };
        if !set.is_exclusive || is_team {
            return vec![demand(set.teams)];
        }
        let pools = 0..set.teams.min(POOL_CAP);
        pools.map(|team| Self { name: format!("job{team}-{}", set.name), ..demand(1) }).collect()
    }

    fn fits(&self, node: &Node) -> bool {
        node.obstacle(&self.needs, Resources::NONE).is_none()
    }

    fn smallest_node(&self) -> Result<Node, String> {
        if let Some((typo, meant)) = self
            .needs
            .requirements()
            .find_map(|wanted| Some((wanted, keys::misspelt_as(&wanted.key)?)))
        {
            return Err(format!("none has the label {}: did you mean `{meant}`?", typo.key));
        }
        let sample = |hardware| first_node(self.dressed(Pool::of("sample".into(), hardware, 1)));
        let all = self.candidates()?.into_iter().map(sample).collect_vec();
        let selected =
            all.iter().filter(|node| node.unmet_label(&self.needs).is_none()).collect_vec();
        let Some(&node) =
            selected.iter().find(|node| node.shortfall(&self.needs, Resources::NONE).is_none())
        else {
            return Err(self.why_none_fits(&all, &selected));
        };
        match node.host.pool.hardware.shape.zip(self.hosts_field) {
            Some((shape, field)) if self.needs.wants_tpus() && shape.hosts() != self.hosts => {
                Err(format!(
                    "a {} slice has {}, and {field} is {}",
                    shape.topology,
                    counted(shape.hosts(), "host"),
                    self.hosts
                ))
            }
            _ => Ok(node.clone()),
        }
    }

    /// How many slices or nodes like `node` it takes to hold every replica.
    fn units_of(&self, node: &Node) -> u32 {
        let pods = u64::from(self.replicas) * u64::from(self.hosts);
        match node.host.pool.hardware.hosts_per_slice() {
            // A selector on the node pool names a single slice.
            2.. if self.needs.wanted(keys::NODE_POOL).is_some() => 1,
            hosts => pods
                .div_ceil(self.needs.requests.times_in(&node.allocatable) * u64::from(hosts))
                .try_into()
                .unwrap_or(u32::MAX),
        }
    }

    fn why_none_fits(&self, all: &[Node], selected: &[&Node]) -> String {
        let mut asked = self.needs.requests.iter().map(|(name, _)| name);
        if let Some(name) =
            asked.find(|name| name.contains('/') && !keys::DEVICES.contains(&&***name))
        {
            return format!("none has {name}, only {}", keys::DEVICES.join(", "));
        }
        let closeness = |node: &&&Node| {
            let machine = node.host.pool.hardware.machine;
            let is_right_kind =
                machine.accelerator_resource().is_some_and(|name| self.needs.requests.has(name));
            (is_right_kind, machine.vcpus)
        };
        if let Some(node) = selected.iter().max_by_key(closeness)
            && let Some(obstacle) = node.shortfall(&self.needs, Resources::NONE)
        {
            return format!("on {}, {obstacle}", node.host.pool.hardware.machine.name);
        }
        match self
            .needs
            .requirements()
            .find(|wanted| !all.iter().any(|node| wanted.is_met_by(&node.labels)))
        {
            Some(wanted) => format!("none has {wanted}"),
            None => format!("none has all of {}", self.needs.requirements().join(", ")),
        }
    }

    /// Smallest first, and slices of `numOfHosts` hosts before others.
    fn candidates(&self) -> Result<Vec<Hardware>, String> {
        let mut all = self.shapes()?.into_iter().map(Hardware::from).collect_vec();
        let others = Machine::all()
            .iter()
            .filter(|machine| !matches!(machine.accelerator, Some(Accelerator::Tpu(_))));
        all.extend(others.map(|machine| Hardware { machine, shape: None }));
        let prefers_eks = self.needs.requirements().any(|wanted| wanted.key.contains("aws"));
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
        let label = self.needs.wanted(keys::TPU_ACCELERATOR);
        let all = Generation::ALL.into_iter().flat_map(Generation::shapes).copied();
        let labelled = all
            .filter(|shape| {
                label.map_or(!shape.host.is_legacy(), |label| shape.host.label == label)
            })
            .collect_vec();
        let Some(topology) = self.needs.wanted(keys::TPU_TOPOLOGY) else {
            return Ok(labelled.into_iter().filter(|shape| shape.hosts() == self.hosts).collect());
        };
        let topology: Topology = topology.parse().map_err(|error| format!("{error}"))?;
        if let (Some(_), Some(any)) = (label, labelled.first())
            && labelled.iter().all(|shape| shape.topology != topology)
        {
            Shape::find(any.host.generation, topology, None).map_err(|error| error.to_string())?;
        }
        Ok(labelled.into_iter().filter(|shape| shape.topology == topology).collect())
    }

    /// Gives the pool whatever the pods select on that is not about hardware.
    fn dressed(&self, mut pool: Pool) -> Pool {
        pool.spec.spot = self.needs.wanted(keys::GKE_SPOT) == Some("true");
        let given = first_node(pool.clone()).labels;
        let unmet = self.needs.requirements().filter(|wanted| !wanted.is_met_by(&given));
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
