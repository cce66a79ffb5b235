//! A [`RayProgram`] is `ray up`, `ray down` or the autoscaler, in a sandbox. It asks one thing at a
//! time through `program.py`, and waits for the answer.

use std::{collections::BTreeMap, net::Ipv4Addr, path::Path};

use chipless_core::{
    driver::{Attempt, Error},
    stack::CONTROLLER_FOLDER,
    units::Time,
};
use chipless_fakes::project::api::ApiCall;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{ChildStdin, ChildStdout},
};

use super::python::Python;
use crate::{
    hollow::{
        gcs::GcsServer,
        process::{Component, Process},
        sandbox::{GCS_SOCKET, ProcessSandbox, SandboxSpec},
    },
    kubernetes::block_on_with_timeout,
};

/// Ray's clock reads the first moment of 2030 when a scenario begins.
const EPOCH: Time = Time::from_secs(1_893_456_000);

const ENV: [(&str, &str); 8] = [
    ("HOME", CONTROLLER_FOLDER),
    ("USER", "ray"),
    ("TMPDIR", "/tmp"),
    // Ray can find no program to run, whatever it tries.
    ("PATH", CONTROLLER_FOLDER),
    ("RAY_AUTH_MODE", "disabled"),
    ("RAY_USAGE_STATS_ENABLED", "0"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
];

pub struct RayProgram {
    pub process: Process,
    /// When one of its threads next wakes by itself.
    pub alarm: Option<Time>,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// The answer is the program's arguments.
    Loaded {},
    Api(ApiCall),
    Ssh {
        address: Ipv4Addr,
        script: String,
    },
    Rsync {
        address: Ipv4Addr,
        target: String,
        text: String,
    },
    /// The autoscaler is about to sleep for this many seconds. Its other threads may be busy.
    RoundEnded {
        interval: f64,
        is_busy: bool,
    },
    /// Every thread waits. The answer is a [`WakeUp`].
    Idle {
        until: Option<u64>,
    },
    Ended {
        error: Option<String>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WakeUp {
    now: u128,
    is_round_due: bool,
    files: BTreeMap<String, String>,
}

impl RayProgram {
    /// Begins to load Ray. `seed` decides all that Ray does at random.
    pub fn spawn(
        component: Component,
        python: &Python,
        folder: &Path,
        env: BTreeMap<String, String>,
        seed: u64,
    ) -> Result<Self, Error> {
        let home = Path::new(CONTROLLER_FOLDER);
        let files = [
            (home.join("program.py"), include_str!("program.py")),
            (home.join("turns.py"), include_str!("turns.py")),
            ("/etc/hosts".into(), "127.0.0.1 localhost\n"),
            ("/tmp/ray/logs/.keep".into(), ""),
        ];
        let role = if let Component::Autoscaler(_) = component { "autoscaler" } else { "command" };
        let spec = SandboxSpec {
            program: python.program.clone(),
            args: vec![format!("{CONTROLLER_FOLDER}/program.py"), role.into(), seed.to_string()],
            env: env
                .into_iter()
                .chain(ENV.map(|(name, value)| (name.into(), value.into())))
                .collect(),
            working_dir: None,
            files: files.map(|(path, text)| (path, text.into())).into(),
            webhook_port: None,
            visible_paths: Some(python.visible_paths.clone()),
        };
        let what = format!("start {component}");
        let spawn = async { ProcessSandbox::closed(folder)?.spawn(component, &spec) };
        let mut process = block_on_with_timeout(&what, spawn)?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (input, output) = pipes.ok_or("it has no pipes").trying_to(what)?;
        Ok(Self { process, alarm: None, input, output: BufReader::new(output).lines() })
    }

    pub fn serve(&mut self, gcs: GcsServer) -> Result<(), Error> {
        let what = "start the fake GCS";
        let sandbox = self.process.sandbox.as_mut().ok_or("it has no sandbox").trying_to(what)?;
        block_on_with_timeout(what, async {
            let listener = sandbox.listen(GCS_SOCKET)?;
            sandbox.servers.spawn(gcs.serve(listener));
            Ok(())
        })
    }

    /// Waits until Ray is loaded, and gives the program its arguments. It then waits to be woken.
    pub fn start(&mut self, arguments: &[&str]) -> Result<(), Error> {
        let mut request = self.next_request()?;
        if let Request::Loaded {} = request {
            self.answer(&arguments)?;
            request = self.next_request()?;
        }
        if let Request::Idle { .. } = request { Ok(()) } else { Err(self.process.exit_error()) }
    }

    /// Lets the program go on at `now`, with these new files in its home folder.
    pub fn wake(
        &mut self,
        now: Time,
        is_round_due: bool,
        files: BTreeMap<String, String>,
    ) -> Result<(), Error> {
        self.answer(&WakeUp { now: (EPOCH + now).as_nanos(), is_round_due, files })
    }

    pub fn next_request(&mut self) -> Result<Request, Error> {
        let what = format!("hear from {}", self.process.component);
        let line =
            block_on_with_timeout(&what, async { self.output.next_line().await.trying_to(&what) })?;
        let request = serde_json::from_str(&line.ok_or_else(|| self.process.exit_error())?)
            .trying_to(what)?;
        if let Request::Idle { until } = request {
            self.alarm = until.map(|nanos| Time::from_nanos(nanos).saturating_sub(EPOCH));
        }
        Ok(request)
    }

    pub fn answer(&mut self, answer: &impl Serialize) -> Result<(), Error> {
        let what = format!("answer {}", self.process.component);
        let line = serde_json::to_string(answer).trying_to(&what)? + "\n";
        // If the process has exited, the next read says why.
        block_on_with_timeout(&what, async {
            self.input.write_all(line.as_bytes()).await.or(Ok(()))
        })
    }
}
