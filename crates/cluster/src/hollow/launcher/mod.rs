//! The [`LauncherDriver`] plays a launcher file. Ray's real `ray up` and autoscaler run against a
//! fake project, and no Kubernetes is started.
//!
//! Only one of them runs at any moment, and the clock moves when both wait.

mod autoscaler;
mod home;
mod program;
mod python;

use std::{collections::BTreeMap, time::Duration};

use autoscaler::Autoscaler;
use chipless_core::{
    action::Action,
    driver::{Driver, DriverInfo, Error, Evidence, RealAndFakeParts},
    manifest::Manifest,
    observation::{Author, Observation},
    ray::{AutoscalerVersion, RayCluster},
    units::{Name, Time},
};
use chipless_engine::scenario::Scenario;
use chipless_fakes::project::FakeProject;
use program::{RayProgram, Request};
use python::Python;
use serde_json::{Value, json};

use super::{WorkDir, process::Component};
use crate::{prerequisites, runtime, toolchain::Toolchain};

pub struct LauncherDriver {
    info: DriverInfo,
    project: FakeProject,
    autoscaler: Option<Autoscaler>,
    /// The files that `ray up` has sent to the head since the autoscaler last ran.
    head_files: BTreeMap<String, String>,
    /// The last file that a step applied.
    applied: Option<Manifest>,
    python: Python,
    version: Option<AutoscalerVersion>,
    is_real_time: bool,
    /// Each program gets the next seed.
    seed: u64,
    logs: Vec<(String, String)>,
    // This is last, so that the programs have ended before their folder is removed.
    folder: WorkDir,
}

impl LauncherDriver {
    pub fn new(toolchain: &Toolchain, scenario: &Scenario, seed: u64) -> Result<Self, Error> {
        prerequisites::check_linux()?;
        prerequisites::check_can_start_processes(true)?;
        let ray = match &toolchain.python {
            Some(path) => format!("({})", path.display()),
            None => scenario.stack.ray.to_string(),
        };
        let fake = ["Google Cloud's APIs", "VMs", "ssh", "Ray's GCS and raylets"];
        let mut parts = RealAndFakeParts {
            real: vec![format!("the cluster launcher, GCP provider and autoscaler of Ray {ray}")],
            fake: fake.map(String::from).into(),
        };
        if toolchain.real_time { &mut parts.real } else { &mut parts.fake }
            .push("the clock".into());
        Ok(Self {
            info: DriverInfo {
                default_timeout: Duration::from_mins(30),
                parts,
                ..DriverInfo::default()
            },
            project: FakeProject::new(&scenario.fleet, seed),
            autoscaler: None,
            head_files: BTreeMap::new(),
            applied: None,
            python: Python::find(toolchain, &scenario.stack.ray)?,
            version: scenario.stack.autoscaler,
            is_real_time: toolchain.real_time,
            seed,
            logs: Vec::new(),
            folder: WorkDir::new()?,
        })
    }

    fn up(&mut self, manifest: &Manifest, cluster: &RayCluster) -> Result<(), Error> {
        let mut flags = vec!["--no-config-cache", "--disable-usage-stats"];
        self.applied = Some(manifest.clone());
        if self.project.cluster().is_some() {
            flags.push("--no-restart");
        } else {
            self.project.set_cluster(cluster.clone(), Author::Step);
            if let Some(autoscaling) = &cluster.autoscaling {
                let component = Component::Autoscaler(cluster.name.clone());
                let program = self.spawn(component, BTreeMap::clone(&autoscaling.env))?;
                self.autoscaler = Some(Autoscaler::new(program));
            }
        }
        self.run_command("up", &flags)
    }

    fn down(&mut self, cluster: &Name) -> Result<(), Error> {
        self.project.remove_cluster(cluster);
        self.autoscaler = None;
        self.run_command("down", &[])
    }

    fn spawn(
        &mut self,
        component: Component,
        env: BTreeMap<String, String>,
    ) -> Result<RayProgram, Error> {
        self.seed = self.seed.wrapping_add(1);
        RayProgram::spawn(component, &self.python, self.folder.path(), env, self.seed)
    }

    /// Runs `ray up` or `ray down` to its end, as a user would, while all else goes on.
    fn run_command(&mut self, verb: &'static str, flags: &[&str]) -> Result<(), Error> {
        let Some(manifest) = &self.applied else { return Ok(()) };
        let mut files = home::for_launcher_file(&manifest.document);
        let switch = self.version.map(|version| u8::from(version == AutoscalerVersion::V2));
        let env = switch.map(|switch| ("RAY_UP_enable_autoscaler_v2".into(), switch.to_string()));

        let mut command = self.spawn(Component::RayCommand(verb), env.into_iter().collect())?;
        command.start(&[&["ray", verb, "--yes", home::LAUNCHER_FILE], flags].concat())?;
        let error = loop {
            command.wake(self.now(), false, std::mem::take(&mut files))?;
            if let Request::Ended { error } = self.serve_command(&mut command)? {
                break error;
            }
            let stuck = || Error::Environment(format!("`ray {verb}` waits for ever"));
            self.run_until(command.alarm.ok_or_else(stuck)?)?;
        };
        self.logs.push(command.process.evidence());
        error.map_or(Ok(()), |error| {
            Err(Error::Refused(format!("`ray {verb}` failed: {}", first_paragraph(&error))))
        })
    }

    /// Answers a command until it waits or ends, and returns that last request.
    fn serve_command(&mut self, command: &mut RayProgram) -> Result<Request, Error> {
        loop {
            let request = command.next_request()?;
            let Some(answer) = self.answer_for_the_cloud(&request)? else { return Ok(request) };
            if let Request::Rsync { target, text, .. } = request
                && let Some((_, name)) = target.rsplit_once("~/")
            {
                self.head_files.insert(name.into(), text);
                // From here on, the autoscaler has the new settings.
                let cluster =
                    self.applied.as_ref().and_then(|manifest| manifest.ray_cluster.clone());
                if let Some(cluster) = cluster.filter(|_| name.ends_with(".yaml")) {
                    self.project.set_cluster(RayCluster::clone(&cluster), Author::Step);
                }
            }
            command.answer(&answer)?;
        }
    }

    /// Answers a call to Google or to a VM, and returns `None` for any other request.
    fn answer_for_the_cloud(&mut self, request: &Request) -> Result<Option<Value>, Error> {
        Ok(Some(match request {
            Request::Api(call) => {
                let reply = self.project.answer(call)?;
                if reply.status == 400 {
                    self.note(format!(
                        "Google would refuse a call of Ray's: {}",
                        reply.body["error"]["message"]
                    ));
                }
                json!(reply)
            }
            Request::Ssh { address, script } => json!(self.project.ssh(*address, script)?),
            Request::Rsync { address, .. } => json!(self.project.ssh(*address, "")?),
            _ => return Ok(None),
        }))
    }

    fn run_until(&mut self, time: Time) -> Result<(), Error> {
        while self.step(time)? {}
        Ok(())
    }

    /// Carries out what is due next, and returns false if nothing is due by `deadline`.
    fn step(&mut self, deadline: Time) -> Result<bool, Error> {
        let alarm = self.autoscaler.as_ref().and_then(|autoscaler| autoscaler.program.alarm);
        self.project.approach(deadline);
        let in_the_project = self.project.next_due();
        let due =
            [in_the_project, alarm].into_iter().flatten().min().filter(|&due| due <= deadline);
        let wait = due.unwrap_or(deadline).saturating_sub(self.now());
        if self.is_real_time {
            runtime::block_on(async {
                tokio::time::sleep(wait).await;
                Ok(())
            })?;
        }
        self.project.now += wait;
        if due.is_none() {
            return Ok(false);
        }
        if due != in_the_project {
            self.wake_autoscaler(false)?;
        } else if self.project.advance()? {
            self.wake_autoscaler(true)?;
        }
        Ok(true)
    }

    fn note(&mut self, note: String) {
        if !self.info.notes.contains(&note) {
            self.info.notes.push(note);
        }
    }
}

/// An error of Ray's schema goes on to quote the schema and the whole file.
fn first_paragraph(error: &str) -> &str {
    error.split("\n\n").next().unwrap_or(error)
}

impl Driver for LauncherDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.project.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        for manifest in action.manifests() {
            if let Some(cluster) = &manifest.ray_cluster {
                self.up(manifest, cluster)?;
            }
        }
        if let Action::Delete { name, .. } = action {
            self.down(name)?;
        }
        self.project.act(action)
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.project.observations.is_empty() && self.step(deadline)? {}
        Ok(self.project.observations.pop_front())
    }

    fn evidence(&mut self) -> Evidence {
        let autoscaler = self.autoscaler.iter().map(|it| it.program.process.evidence());
        Evidence {
            files: self.logs.iter().cloned().chain(autoscaler).collect(),
            blockers: Vec::new(),
        }
    }
}
