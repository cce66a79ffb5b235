//! The `createPlacementGroup` and `removePlacementGroup` steps reserve and free Ray's resources.

use chipless_core::{
    action::Action,
    input::Document,
    ray::{
        AllocationKind, AllocationSet, LabelSelector, PlacementGroup, PlacementStrategy, RayAction,
        Request,
    },
    units::{Name, Resources},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{
    Instruction,
    reader::{NameOrNames, StepReader},
};

pub(super) const CREATE_PLACEMENT_GROUP: StepType = StepType {
    verb: "createPlacementGroup",
    schema: CreatePlacementGroup::json_schema,
    read: read_create,
};

pub(super) const REMOVE_PLACEMENT_GROUP: StepType = StepType {
    verb: "removePlacementGroup",
    schema: RemovePlacementGroup::json_schema,
    read: read_remove,
};

/// Creates a detached placement group.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CreatePlacementGroup {
    /// The name of the placement group.
    name: Name,
    /// The number of equal bundles. The default is 1.
    count: Option<u32>,
    /// What each bundle asks for, by Ray's names, such as {CPU: 1, TPU: 4}.
    resources: Option<Resources>,
    /// A list of bundles, in place of `count` and `resources`.
    bundles: Option<Vec<Resources>>,
    /// The labels that each bundle's node must have. Give one selector for each bundle.
    bundle_label_selector: Option<Vec<LabelSelector>>,
    /// How Ray distributes the bundles over nodes.
    #[serde(default)]
    strategy: PlacementStrategy,
    /// The RayCluster, RayJob or RayService. You can leave it out if there is only one.
    cluster: Option<Name>,
}

/// Removes placement groups.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the names are read one by one, so that errors can point at them")]
struct RemovePlacementGroup(NameOrNames);

fn read_create(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let CreatePlacementGroup {
        name,
        count,
        resources,
        bundles,
        bundle_label_selector,
        strategy,
        cluster,
    } = body.parse()?;
    let bundles = reader.allocations.read_requests(count, resources, bundles, body)?;
    if bundles.is_empty() {
        let message = "a placement group needs `resources`, or a list of `bundles`";
        return Err(body.error(message).into());
    }
    for selector in body.list("bundleLabelSelector") {
        LabelSelector::refuse_empty_conditions(selector)?;
    }
    let selectors =
        bundle_label_selector.unwrap_or_else(|| vec![LabelSelector::default(); bundles.len()]);
    if selectors.len() != bundles.len() {
        let message = format!("Ray takes one selector for each of the {} bundles", bundles.len());
        return Err(body.get_or_ancestor("bundleLabelSelector").error(message).into());
    }
    let requests = bundles
        .into_iter()
        .zip(selectors)
        .map(|(resources, selector)| Request { resources, selector });
    let cluster = &reader.objects.ray_cluster(cluster.as_ref(), body)?.name;
    let allocations = PlacementGroup { name: name.clone(), strategy }.bundles(cluster, requests);
    reader.allocations.add(&name, &allocations, body)?;
    let set = AllocationSet { allocations, ..AllocationSet::default() };
    Ok(Instruction::Act(Action::Ray(RayAction::Create(set))))
}

fn read_remove(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let bundles = reader.allocations.end(AllocationKind::Bundle, body)?;
    Ok(Instruction::Act(Action::Ray(RayAction::End(bundles))))
}
