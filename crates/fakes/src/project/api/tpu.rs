//! Answers the calls to one zone of the Cloud TPU API, in which a node is a VM or a whole slice.

use chipless_core::{observation::VmState, ray::raylet};
use serde_json::{Value, json};

use super::{ApiCall, Failure, FakeProject, Instance, Order, Progress, labels_in};

/// Google does not document its default, so this is assumed.
const PAGE_SIZE: usize = 100;

impl FakeProject {
    /// `zone` is the start of every name, as in `projects/P/locations/Z`.
    pub(super) fn answer_for_tpus(
        &mut self,
        call: &ApiCall,
        zone: &str,
        path: &[&str],
    ) -> Result<Value, Failure> {
        let body = &call.body;
        let operation = match (call.method.as_str(), path) {
            ("GET", ["nodes"]) => {
                let show = |it: &Instance| it.is_a_tpu().then(|| describe(it, zone));
                return Ok(self.page(call, ("nodes", PAGE_SIZE), show));
            }
            ("GET", ["nodes", name]) => {
                return Ok(describe(&self.instances[self.find(name)?], zone));
            }
            ("GET", ["operations", name]) => name.to_string(),
            ("POST", ["nodes"]) if body["runtimeVersion"].is_null() => {
                return Err(Failure::Refused(400, "a TPU needs a runtimeVersion".into()));
            }
            ("POST", ["nodes"]) => self.begin_creating(Order {
                cloud_name: call.query.get("nodeId").ok_or(Failure::NotFaked)?.into(),
                labels: labels_in(body)?,
                is_deleted_if_preempted: false,
            }),
            ("PATCH", ["nodes", name]) => {
                let index = self.find(name)?;
                if self.instances[index].vm.is_changing() {
                    return Err(Failure::Refused(409, "unable to queue the operation".into()));
                }
                self.begin_labelling(index, body)?
            }
            ("DELETE", ["nodes", name]) => self.begin_deleting(self.find(name)?),
            _ => return Err(Failure::NotFaked),
        };
        let name = format!("{zone}/operations/{operation}");
        Ok(match self.progress_of(&operation)? {
            Progress::Running => json!({"name": name, "done": false}),
            Progress::Done => json!({"name": name, "done": true, "response": {}}),
            Progress::Failed(why) => json!({"name": name, "done": true, "error": {"message": why}}),
        })
    }
}

fn describe(instance: &Instance, zone: &str) -> Value {
    let state = match instance.vm.state {
        VmState::Creating => "CREATING",
        VmState::Ready => "READY",
        VmState::Preempted => "PREEMPTED",
        VmState::Deleting => "DELETING",
    };
    let shape = instance.hosts[0].pool.hardware.shape;
    let mut node = json!({
        "name": format!("{zone}/nodes/{}", instance.vm.cloud_name),
        "state": state,
        "labels": instance.labels,
        "acceleratorType": shape.map(raylet::pod_type),
    });
    if instance.vm.state != VmState::Creating {
        let addresses = instance.hosts.iter().map(|host| instance.addresses_of(host));
        node["networkEndpoints"] = addresses
            .map(|[internal, external]| json!({"ipAddress": internal, "accessConfig": {"externalIp": external}}))
            .collect();
    }
    node
}
