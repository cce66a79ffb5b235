//! Answers the calls to one zone of Compute Engine, which has the head and every VM without TPUs.

use chipless_core::{
    catalogue::stable_hex, observation::VmState, ray::launcher::is_deleted_if_preempted,
};
use serde_json::{Value, json};

use super::{ApiCall, Failure, FakeProject, Instance, Order, Progress, filter::Filter, labels_in};

/// This is the default of `maxResults`.
const PAGE_SIZE: usize = 500;

impl FakeProject {
    pub(super) fn answer_for_compute(
        &mut self,
        call: &ApiCall,
        path: &[&str],
    ) -> Result<Value, Failure> {
        let body = &call.body;
        let operation = match (call.method.as_str(), path) {
            ("GET", ["instances"]) => {
                let filter = call
                    .query
                    .get("filter")
                    .map(|text| Filter::parse(text).ok_or(Failure::NotFaked));
                let filter = filter.transpose()?;
                let is_wanted =
                    |vm: &Value| filter.as_ref().is_none_or(|filter| filter.matches(vm));
                let show = |it: &Instance| (!it.is_a_tpu()).then(|| describe(it)).filter(is_wanted);
                return Ok(self.page(call, ("items", PAGE_SIZE), show));
            }
            ("GET", ["instances", name]) => return Ok(describe(&self.instances[self.find(name)?])),
            ("GET", ["operations", name]) => name.to_string(),
            ("POST", ["instances"]) => self.begin_creating(Order {
                cloud_name: body["name"].as_str().unwrap_or_default().into(),
                labels: labels_in(body)?,
                is_deleted_if_preempted: is_deleted_if_preempted(body),
            }),
            ("POST", ["instances", name, "setLabels"]) => {
                let index = self.find(name)?;
                if body["labelFingerprint"] != fingerprint(&self.instances[index]) {
                    return Err(Failure::Refused(412, "the labels have changed".into()));
                }
                self.begin_labelling(index, body)?
            }
            ("DELETE", ["instances", name]) => self.begin_deleting(self.find(name)?),
            _ => return Err(Failure::NotFaked),
        };
        Ok(match self.progress_of(&operation)? {
            Progress::Running => json!({"name": operation, "status": "RUNNING"}),
            Progress::Done => json!({"name": operation, "status": "DONE"}),
            Progress::Failed(why) => {
                json!({"name": operation, "status": "DONE", "error": {"errors": [{"message": why}]}})
            }
        })
    }
}

fn describe(instance: &Instance) -> Value {
    let status = match instance.vm.state {
        VmState::Creating => "PROVISIONING",
        VmState::Ready => "RUNNING",
        VmState::Preempted => "TERMINATED",
        VmState::Deleting => "STOPPING",
    };
    let [internal, external] = instance.addresses_of(&instance.hosts[0]);
    json!({
        "name": instance.vm.cloud_name,
        "status": status,
        "labels": instance.labels,
        "labelFingerprint": fingerprint(instance),
        "networkInterfaces": [{"networkIP": internal, "accessConfigs": [{"natIP": external}]}],
    })
}

fn fingerprint(instance: &Instance) -> String {
    stable_hex(&json!(instance.labels).to_string(), 12)
}
