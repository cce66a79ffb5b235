//! Chooses the smallest hardware that can hold a set of pods, or explains why there is none.

use itertools::Itertools;

use super::{DeriveError, PodsToPlace};
use crate::{
    catalogue::{
        Accelerator, Hardware, Machine, NoSuchSlice, Provider, Shape, SliceSelection, Topology,
        keys,
    },
    fleet::{Node, Pool},
    manifest::Operator,
    units::{Name, Resources, counted},
};

impl PodsToPlace {
    /// Returns a sample node of the smallest hardware that the pods fit on.
    pub(super) fn smallest_node(&self) -> Result<Node, DeriveError> {
        let requirements = &self.requirements;
        for wanted in requirements.node_requirements() {
            if let Some(meant) = keys::misspelt_as(&wanted.key) {
                let why = format!("none has the label {}: did you mean `{meant}`?", wanted.key);
                return Err(self.no_machine(why, None));
            }
        }
        let candidates = self.candidates().map_err(|why| self.no_machine(why, None))?;
        let sample = |hardware| self.pool("sample".into(), hardware, 1).first_node();
        let all = candidates.into_iter().map(sample).collect_vec();
        let selected =
            all.iter().filter(|node| node.unmet_label(requirements).is_none()).collect_vec();
        let has_room = |node: &&Node| node.shortfall(requirements, Resources::NONE).is_none();
        let Some(node) = selected.iter().copied().find(has_room) else {
            return Err(self.why_none_fits(&all, &selected));
        };
        if let Some(shape) = node.host.pool.hardware.shape
            && let Some(field) = self.hosts_field
            && requirements.wants_tpus()
            && shape.hosts() != self.hosts
        {
            let hosts = counted(shape.hosts(), "host");
            let why =
                format!("a {} slice has {hosts}, and {field} is {}", shape.topology, self.hosts);
            return Err(self.no_machine(why, None));
        }
        Ok(node.clone())
    }

    /// Makes a pool for the pods. It gets each label that they select, except those that describe
    /// hardware: the machine itself must have these.
    pub(super) fn pool(&self, name: Name, hardware: Hardware, size: u32) -> Pool {
        let mut pool = Pool::of(name, hardware, size);
        pool.spec.spot = self.requirements.required_label_value(keys::GKE_SPOT) == Some("true");
        let provided = pool.first_node().labels;
        for wanted in self.requirements.node_requirements() {
            if wanted.is_met_by(&provided) || keys::describes_hardware(&wanted.key) {
                continue;
            }
            let value = match (wanted.operator, wanted.values.first()) {
                (Operator::In, Some(value)) => value.clone(),
                (Operator::Exists, _) => "true".into(),
                _ => continue,
            };
            pool.spec.labels.insert(wanted.key.clone(), value);
        }
        pool
    }

    /// Returns the hardware to try, best first. Slices with the wrong number of hosts come last.
    /// Before them come the machines of the other provider. Within each part, smaller is better.
    fn candidates(&self) -> Result<Vec<Hardware>, String> {
        let mut all = self.tpu_shapes()?.into_iter().map(Hardware::from).collect_vec();
        for machine in Machine::all() {
            if !matches!(machine.accelerator, Some(Accelerator::Tpu(_))) {
                all.push(Hardware { machine, shape: None });
            }
        }
        let names_aws =
            self.requirements.node_requirements().any(|wanted| wanted.key.contains("aws"));
        let provider = if names_aws { Provider::Eks } else { Provider::Gke };
        all.sort_by_key(|hardware| {
            let has_wrong_hosts = hardware.shape.is_some_and(|shape| shape.hosts() != self.hosts);
            let is_other_provider = hardware.machine.provider != provider;
            (has_wrong_hosts, is_other_provider, hardware.size_sort_key())
        });
        Ok(all)
    }

    /// Returns the TPU slices that the pods' accelerator and topology labels allow.
    fn tpu_shapes(&self) -> Result<Vec<Shape>, String> {
        let label = self.requirements.required_label_value(keys::TPU_ACCELERATOR);
        let labelled = Shape::all().filter(|shape| match label {
            Some(label) => shape.host.label == label,
            None => !shape.host.is_legacy(),
        });
        let Some(written) = self.requirements.required_label_value(keys::TPU_TOPOLOGY) else {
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

    /// Explains the failure. `selected` are the nodes among `all` that have the right labels.
    fn why_none_fits(&self, all: &[Node], selected: &[&Node]) -> DeriveError {
        let requirements = &self.requirements;
        for (resource, _) in requirements.requests.iter() {
            if resource.contains('/') && !keys::DEVICES.contains(&resource.as_str()) {
                let why = format!("none has {resource}, only {}", keys::DEVICES.join(", "));
                return self.no_machine(why, Some(resource));
            }
        }
        let closest = selected.iter().max_by_key(|node| {
            let machine = node.host.pool.hardware.machine;
            let has_right_accelerator =
                machine.accelerator_resource().is_some_and(|name| requirements.requests.has(name));
            (has_right_accelerator, machine.vcpus)
        });
        if let Some(node) = closest
            && let Some(reason) = node.shortfall(requirements, Resources::NONE)
        {
            let why = format!("on {}, {reason}", node.host.pool.hardware.machine.name);
            return self.no_machine(why, reason.resource());
        }
        let never_met = requirements
            .node_requirements()
            .find(|wanted| !all.iter().any(|node| wanted.is_met_by(&node.labels)));
        let why = match never_met {
            Some(wanted) => format!("none has {wanted}"),
            None => format!("none has all of {}", requirements.node_requirements().join(", ")),
        };
        self.no_machine(why, None)
    }

    fn no_machine(&self, why: String, short_of: Option<&Name>) -> DeriveError {
        let message = format!("no machine can hold the pods of `{}`: {why}", self.name);
        DeriveError { error: self.place.error(message), short_of: short_of.cloned() }
    }
}
