//! Holds a scenario's scripts, which say how fake containers, jobs and applications end.

use std::time::Duration;

use chipless_core::{
    action::{Program, Script, Scripted},
    manifest::ScriptedExit,
    observation::Pod,
    ray::{ApplicationStatus, JobStatus},
};

/// The last script that applies to a program wins.
#[derive(Default)]
pub struct Scripts(Vec<Script>);

impl Scripts {
    pub fn add(&mut self, script: Script) {
        self.0.push(script);
    }

    /// A script takes priority over the pod's own annotations.
    pub fn exit_of(&self, pod: &Pod) -> Option<ScriptedExit> {
        match self.find(Program::Pod(&pod.name)) {
            Some(Scripted::Pods(exit)) => exit,
            _ => pod.behaviour.exit,
        }
    }

    /// Returns how a job ends, or `default` if no script applies to it.
    pub fn ending_of_job(
        &self,
        entrypoint: &str,
        default: Option<(Duration, JobStatus)>,
    ) -> Option<(Duration, JobStatus)> {
        match self.find(Program::Job { entrypoint }) {
            Some(Scripted::Jobs(ending)) => ending,
            _ => default,
        }
    }

    /// Returns how an application starts, or `default` if no script applies to it.
    pub fn start_of_application(
        &self,
        name: &str,
        default: (Duration, ApplicationStatus),
    ) -> Option<(Duration, ApplicationStatus)> {
        match self.find(Program::Application(name)) {
            Some(Scripted::Applications(start_up)) => start_up,
            _ => Some(default),
        }
    }

    fn find(&self, program: Program<'_>) -> Option<Scripted> {
        Some(self.0.iter().rfind(|script| script.applies_to(program))?.behaviour)
    }
}
