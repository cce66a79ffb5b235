//! Answers the calls that Ray makes to Google's APIs. No answer was ever compared with Google's.

mod account;
mod compute;
mod filter;
mod tpu;

use std::collections::BTreeMap;

use chipless_core::{
    driver::Error,
    observation::{Author, VmState},
    units::{Labels, Name, Time},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    FakeProject, delays,
    vms::{Instance, Order},
};
use crate::EffectTarget;

#[derive(Deserialize)]
pub struct ApiCall {
    pub method: String,
    pub host: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Debug, Serialize)]
pub struct ApiReply {
    pub status: u16,
    pub body: Value,
    /// How long the caller has to wait for this reply.
    pub seconds: f64,
}

/// The reason why a call has no result.
enum Failure {
    /// Google would answer with this status and this message.
    Refused(u16, String),
    NotFaked,
}

/// A change that takes time. Ray polls it until it ends.
pub enum Operation {
    Create(Name),
    Delete(Name),
    /// It ends at this time, with an error if there is one.
    Short(Time, Option<Name>),
}

enum Progress {
    Running,
    Done,
    Failed(Name),
}

impl FakeProject {
    /// Fails if Ray makes a call that is not faked, since any answer would be a guess.
    pub fn answer(&mut self, call: &ApiCall) -> Result<ApiReply, Error> {
        let path = call.path.split('/').skip(1).collect_vec();
        let result = match (call.host.strip_suffix(".googleapis.com"), &path[..]) {
            (Some("compute"), ["compute", "v1", "projects", _, "zones", _, rest @ ..]) => {
                self.answer_for_compute(call, rest)
            }
            (Some("tpu"), [_, "projects", _, "locations", _, rest @ ..]) => {
                self.answer_for_tpus(call, &path[1..5].join("/"), rest)
            }
            (Some(api), path) => account::answer(&call.method, api, path),
            (None, _) => Err(Failure::NotFaked),
        };
        self.carry_out_effects()?;
        let reply = |status, body| ApiReply { status, body, seconds: delays::CALL.as_secs_f64() };
        match result {
            Ok(body) => Ok(reply(200, body)),
            Err(Failure::Refused(status, message)) => {
                Ok(reply(status, json!({"error": {"code": status, "message": message}})))
            }
            Err(Failure::NotFaked) => {
                let ApiCall { method, host, path, .. } = call;
                Err(Error::Unsupported(format!("hollow does not model {method} {host}{path}")))
            }
        }
    }

    /// Begins an operation, and returns its name.
    fn begin(&mut self, operation: Operation) -> String {
        self.operations.push(operation);
        format!("operation-{}", self.operations.len() - 1)
    }

    fn begin_creating(&mut self, order: Order) -> String {
        let operation = match self.create(order) {
            Ok(vm) => Operation::Create(vm),
            Err(why) => Operation::Short(self.now + delays::SHORT_OPERATION, Some(why)),
        };
        self.begin(operation)
    }

    fn begin_labelling(&mut self, index: usize, body: &Value) -> Result<String, Failure> {
        self.set_labels(index, labels_in(body)?);
        Ok(self.begin(Operation::Short(self.now + delays::SHORT_OPERATION, None)))
    }

    fn begin_deleting(&mut self, index: usize) -> String {
        self.delete(index, Author::Autoscaler);
        self.begin(Operation::Delete(self.instances[index].vm.name.clone()))
    }

    fn progress_of(&self, name: &str) -> Result<Progress, Failure> {
        let number = name.strip_prefix("operation-").and_then(|it| it.parse::<usize>().ok());
        let operation =
            number.and_then(|it| self.operations.get(it)).ok_or_else(|| not_found(name))?;
        let state_of = |vm| self.world.vms.get(vm).map(|vm| vm.state);
        Ok(match operation {
            Operation::Create(vm) => match state_of(vm) {
                Some(VmState::Creating) => Progress::Running,
                Some(VmState::Ready) => Progress::Done,
                _ => Progress::Failed("it was taken away while it was being created".into()),
            },
            Operation::Delete(vm) if state_of(vm).is_some() => Progress::Running,
            Operation::Short(end, _) if self.now < *end => Progress::Running,
            Operation::Short(_, Some(why)) => Progress::Failed(why.clone()),
            Operation::Delete(_) | Operation::Short(_, None) => Progress::Done,
        })
    }

    fn find(&self, name: &str) -> Result<usize, Failure> {
        self.instances.iter().position(|it| it.vm.cloud_name == name).ok_or_else(|| not_found(name))
    }

    /// Answers with one page of the instances that `show` accepts, under the key `field`.
    fn page(
        &mut self,
        call: &ApiCall,
        (field, page_size): (&str, usize),
        show: impl Fn(&Instance) -> Option<Value>,
    ) -> Value {
        let start = call.query.get("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
        let shown = self.instances.iter_mut().filter_map(|it| Some((show(it)?, it))).skip(start);
        let mut reply = json!({});
        let mut items = Vec::new();
        for (item, instance) in shown {
            instance.is_on_a_later_page = items.len() == page_size;
            if instance.is_on_a_later_page {
                reply["nextPageToken"] = (start + page_size).to_string().into();
            } else {
                items.push(item);
            }
        }
        // Google leaves an empty list out.
        if !items.is_empty() {
            reply[field] = items.into();
        }
        reply
    }
}

fn labels_in(body: &Value) -> Result<Labels, Failure> {
    Labels::deserialize(&body["labels"])
        .map_err(|why| Failure::Refused(400, format!("labels: {why}")))
}

fn not_found(name: &str) -> Failure {
    Failure::Refused(404, format!("{name} was not found"))
}
