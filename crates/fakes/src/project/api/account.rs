//! Answers the calls with which `ray up` prepares a project: Resource Manager's, IAM's, and the
//! one for its network. Any project exists, and every change to it succeeds.

use serde_json::{Value, json};

use super::Failure;

pub(super) fn answer(method: &str, api: &str, path: &[&str]) -> Result<Value, Failure> {
    Ok(match (method, api, path) {
        ("GET", "cloudresourcemanager", ["v1", "projects", project]) => {
            json!({"projectId": project, "lifecycleState": "ACTIVE"})
        }
        ("POST", "cloudresourcemanager", ["v1", "projects", call])
            if call.ends_with("IamPolicy") =>
        {
            json!({"bindings": []})
        }
        ("GET", "iam", ["v1", "projects", project, "serviceAccounts", email]) => {
            json!({"projectId": project, "email": email})
        }
        ("GET", "compute", [_, "v1", "projects", project, "regions", region, "subnetworks"]) => {
            let link = format!("projects/{project}/regions/{region}/subnetworks/default");
            json!({"items": [{"selfLink": link}]})
        }
        _ => return Err(Failure::NotFaked),
    })
}
