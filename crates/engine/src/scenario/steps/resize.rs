//! The `resize` step and `chipless pool resize` give a pool another size.

use chipless_core::{
    action::{Action, Intervention},
    fleet::{Fleet, MAX_HOSTS},
    input::Document,
    units::Name,
};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ReadError, StepType};
use crate::scenario::{
    Instruction,
    cloud::{FieldError, field_error},
    reader::StepReader,
};

pub(super) const RESIZE: StepType = StepType { verb: "resize", schema: Resize::json_schema, read };

// Doc comments in this type are also help texts of the command line.
#[derive(Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "Gives a pool another size.")]
pub struct Resize {
    #[schemars(description = "The name of the pool.")]
    pub pool: Name,

    /// How many nodes it is to have: for multi-host slices, a whole number of those
    #[arg(long, value_name = "N", required_unless_present = "slices")]
    nodes: Option<u32>,

    /// How many TPU slices it is to have
    #[arg(long, value_name = "N", conflicts_with = "nodes")]
    slices: Option<u32>,
}

fn read(reader: &mut StepReader, body: &Document) -> Result<Instruction, ReadError> {
    let resize: Resize = body.parse()?;
    let intervention = reader.check_against_fleet(body, |fleet| resize.validate(fleet))?;
    Ok(Instruction::Act(Action::Intervene(intervention)))
}

impl Resize {
    /// Checks the new size against the fleet, and returns what to do.
    pub fn validate(&self, fleet: &Fleet) -> Result<Intervention, FieldError> {
        let pool = fleet.pool(&self.pool).map_err(|why| field_error("pool", why))?;
        let hosts = pool.hardware.hosts_per_slice();
        let (field, size) = match (self.nodes, self.slices) {
            (Some(nodes), None) if nodes % hosts == 0 => ("nodes", nodes / hosts),
            (Some(_), None) => {
                let message = format!("a slice of this pool has {hosts} nodes, and comes whole");
                return Err(field_error("nodes", message));
            }
            (None, Some(slices)) if pool.hardware.shape.is_some() => ("slices", slices),
            (None, Some(_)) => {
                return Err(field_error("slices", "this pool has no TPUs: give `nodes`"));
            }
            _ => return Err(field_error("pool", "give either `nodes` or `slices`")),
        };
        if pool.hosts_at(size) > MAX_HOSTS {
            return Err(field_error(field, format!("this is past the limit of {MAX_HOSTS} hosts")));
        }
        Ok(Intervention::Resize { pool: self.pool.clone(), size })
    }
}
