//! These are the commands that an agent takes, and the messages that it sends.

use std::{collections::BTreeMap, sync::Arc};

use chipless_core::{
    ray::{
        AllocationKind, AllocationSet, BundleChoice, Bundles, LabelSelector, Offer, PlacementGroup,
        PlacementStrategy, RayAction, RayNodeState, Request, SliceCaller, SliceReservation, raylet,
    },
    units::{Name, Resources},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Ray takes amounts as numbers.
pub type Amounts = BTreeMap<Name, f64>;

/// Each variant calls the method of the same name in `driver.py`, with its fields as arguments.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentCommand {
    CreateWork {
        names: Vec<Name>,
        are_tasks: bool,
        request: NumericRequest,
        inside: Option<BundleChoice>,
        max_restarts: i32,
        lifetime: Option<f64>,
        autoscaling: bool,
    },
    CreateGroup {
        name: Name,
        strategy: PlacementStrategy,
        bundles: Vec<NumericRequest>,
    },
    ReserveSlices {
        name: Name,
        program: &'static str,
        arguments: Value,
    },
    Adopt {
        actors: BTreeMap<Name, AdoptedActor>,
        groups: Vec<Name>,
    },
    End {
        names: Vec<Name>,
    },
    Request {
        bundles: Vec<Amounts>,
    },
}

#[derive(Serialize)]
pub struct NumericRequest {
    resources: Amounts,
    selector: LabelSelector,
}

#[derive(Serialize)]
pub struct AdoptedActor {
    pub resources: Amounts,
    pub lifetime: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentMessage {
    Node {
        name: Name,
        state: RayNodeState,
        offer: Arc<Offer>,
    },
    Allocation {
        name: Name,
        state: ReportedState,
        pod: Option<Name>,
        /// Only an allocation that no command described has this.
        request: Option<Request>,
        placement_group: Option<PlacementGroup>,
    },
    RequestedResources {
        bundles: Bundles,
    },
    /// The autoscaler has finished a round.
    Round,
    /// The agent has reported all that it saw in one poll.
    Tick,
    /// The agent has carried out a command, and has reported its effects.
    Done,
    /// The script has ended, for this reason. This message does not come from the script.
    #[serde(skip)]
    Ended(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportedState {
    Pending,
    Alive,
    Finished,
    Dead,
}

impl AgentCommand {
    pub fn of(action: &RayAction, autoscaling: bool) -> Self {
        match action {
            RayAction::Create(set) => Self::create(set, autoscaling),
            RayAction::ReserveSlices(call) => Self::reserve(call),
            RayAction::End(names) => Self::End { names: names.clone() },
            RayAction::RequestResources { bundles, .. } => {
                Self::Request { bundles: bundles.iter().map(|bundle| amounts(bundle)).collect() }
            }
        }
    }

    fn create(set: &AllocationSet, autoscaling: bool) -> Self {
        let numeric = |Request { resources, selector }: &Request| NumericRequest {
            resources: amounts(resources),
            selector: selector.clone(),
        };
        let all = set.allocations.iter();
        // The actors or tasks of a set are alike.
        let first = set.allocations.first().expect("a step makes at least one allocation");
        match first.placement_group.clone() {
            Some(PlacementGroup { name, strategy }) => Self::CreateGroup {
                name,
                strategy,
                bundles: all.map(|it| numeric(&it.request)).collect(),
            },
            None => Self::CreateWork {
                names: all.map(|allocation| allocation.name.clone()).collect(),
                are_tasks: first.kind == AllocationKind::Task,
                request: numeric(&first.request),
                inside: first.inside.clone(),
                max_restarts: set.max_restarts,
                lifetime: set.lifetime.map(|lifetime| lifetime.as_secs_f64()),
                autoscaling,
            },
        }
    }

    fn reserve(call: &SliceReservation) -> Self {
        Self::ReserveSlices {
            name: call.group.name.clone(),
            program: include_str!("reserve_slices.py"),
            arguments: json!({
                "trains": call.caller == SliceCaller::JaxTrainer,
                "accelerator": raylet::tpu_type(call.shape),
                "topology": call.shape.topology.to_string(),
                "slices": call.slices,
                "workers": call.bundle_count(),
            }),
        }
    }
}

pub fn amounts(resources: &Resources) -> Amounts {
    resources.iter().map(|(name, amount)| (name.clone(), amount.as_f64())).collect()
}
