//! Reads the file that `up`, `nodes` and `manifests` take: a fleet, a scenario or manifests.

use std::path::Path;

use chipless_core::{fleet::Fleet, input, input::InputError, stack::Stack};
use chipless_engine::scenario::Scenario;

/// Returns the hardware and the software that the file needs, and logs what had to be assumed.
pub fn load(file: &Path) -> Result<(Fleet, Stack), InputError> {
    let documents = input::read(file)?;
    if documents.iter().any(Scenario::is_intended_as_scenario) {
        let scenario = Scenario::load(file)?;
        if scenario.uses_the_launcher() {
            let path = file.display();
            return Err(InputError::new(format!(
                "{path} plays a launcher file, which needs no Kubernetes nodes"
            )));
        }
        log_assumptions(&scenario.assumptions);
        return Ok((scenario.fleet, scenario.stack));
    }
    let (fleet, assumptions) = Fleet::read_or_derive(file, documents)?;
    log_assumptions(&assumptions);
    Ok((fleet, Stack::default()))
}

pub fn log_assumptions(assumptions: &[String]) {
    for assumption in assumptions {
        tracing::info!("note: {assumption}");
    }
}
