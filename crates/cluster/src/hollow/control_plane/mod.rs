//! A [`ControlPlane`] runs etcd, the Kubernetes control plane, the operator and the add-ons as
//! child processes, on loopback.

mod admission;
mod credentials;
mod flags;

use std::{
    fs, io, mem,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use chipless_core::{
    driver::{Attempt, Error},
    stack::{AddOn, KUBERAY, Stack},
};
use credentials::Credentials;
use kube::{Client, Config};
use rustix::process::Signal;
use tokio::{net::TcpSocket, task::JoinSet};

use super::{
    process::{Component, Process, Streams, unless_one_exits},
    sandbox::{ApiEndpoint, ProcessSandbox},
    work_dir::WorkDir,
};
use crate::{
    addons,
    addons::{LaunchConfig, WebhookEndpoint},
    kubernetes::{KubeconfigRef, block_on_with_timeout, crds, wait_for_path},
    toolchain::Toolchain,
};

pub struct ControlPlane {
    pub api: ApiEndpoint,
    stack: Stack,
    operator: Option<PathBuf>,
    is_operator_paused: bool,
    _tasks: JoinSet<()>,
    processes: Vec<Process>,
    sandboxes: Vec<ProcessSandbox>,
    // This field is last, so that the processes are killed before their files are removed.
    folder: WorkDir,
}

impl ControlPlane {
    pub async fn start(toolchain: &Toolchain, stack: &Stack) -> Result<Self, Error> {
        // Everything is looked up first, so that nothing starts if a part is missing.
        let etcd = toolchain.program("etcd")?;
        let api_server = toolchain.program("kube-apiserver")?;
        let scheduler = toolchain.program("kube-scheduler")?;
        let controller_manager = toolchain.program("kube-controller-manager")?;
        let operator = toolchain.operator()?;
        let crds = toolchain.crds()?;
        let python = toolchain.python(&stack.ray)?;
        addons::check_installed(stack)?;

        let folder = WorkDir::new().trying_to("make a temporary folder")?;
        // The port is held until the API server has it too, so that no other run can take it.
        let reservation = reserve_port().trying_to("find a free port")?;
        let port = reservation.local_addr().trying_to("find a free port")?.port();
        let Credentials { certificate, admin_token } =
            credentials::write(folder.path(), port).trying_to("make credentials")?;
        fs::write(folder.path().join("scheduler.json"), flags::scheduler_config().to_string())
            .trying_to("configure the scheduler")?;
        let path = folder.path().to_owned();
        let start = |name, program: &Path, flags: &[&str], streams| {
            let mut command = Process::command(program, &path);
            Process::spawn(Component::Named(name), command.args(flags), streams)
        };

        let mut etcd = start("etcd", &etcd, flags::ETCD, Streams::Piped)?;
        let port_flag = format!("--secure-port={port}");
        let api_flags = [flags::API_SERVER, &[&port_flag]].concat();
        let api_server = start("kube-apiserver", &api_server, &api_flags, Streams::Logged)?;
        // Without etcd, the API server would keep each request waiting for minutes.
        let mut tasks = JoinSet::from_iter([api_server.ends_with(&mut etcd)]);
        let mut processes = vec![etcd, api_server];
        let kubeconfig = KubeconfigRef { kubeconfig: Some(path.join("kubeconfig")), context: None };
        let client = kubeconfig.client().await?;
        let crds = match &crds {
            Some(folder) => crds::read(folder)?,
            None => Vec::new(),
        };
        unless_one_exits(&mut processes, wait_for_path(&client, "/readyz")).await?;

        processes.push(start("kube-scheduler", &scheduler, flags::SCHEDULER, Streams::Logged)?);
        crds::establish(&client, &crds).await?;
        admission::start(&client, &mut tasks).await?;
        let api = ApiEndpoint { client, port, certificate, folder: folder.path().into() };
        let mut plane = Self {
            api,
            stack: stack.clone(),
            operator,
            is_operator_paused: false,
            processes,
            sandboxes: Vec::new(),
            _tasks: tasks,
            folder,
        };
        plane.start_operator()?;
        for &add_on in &stack.add_ons {
            plane.start_add_on(add_on, &python, &admin_token).await?;
        }
        // This starts last, since its garbage collector looks for new kinds only twice a minute.
        plane.processes.push(start(
            "kube-controller-manager",
            &controller_manager,
            flags::CONTROLLER_MANAGER,
            Streams::Logged,
        )?);
        Ok(plane)
    }

    pub fn has_same_add_ons(&self, stack: &Stack) -> bool {
        self.stack.add_ons == stack.add_ons
    }

    /// Restarts the operator if `stack` has other feature gates.
    pub fn set_feature_gates(&mut self, stack: &Stack) -> Result<(), Error> {
        if self.stack.gates() == stack.gates() {
            return Ok(());
        }
        self.stack.feature_gates.clone_from(&stack.feature_gates);
        self.start_operator()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub fn pause_operator(&mut self) -> Result<(), Error> {
        self.is_operator_paused = true;
        let operator =
            self.processes.iter().find(|process| process.component == Component::Operator);
        operator.map_or(Ok(()), |operator| operator.signal(Signal::STOP))
    }

    /// Starts a paused operator anew, as kind does. If it only continued, it would read the changes
    /// that it missed one by one, and might act on one that has since been undone.
    pub fn resume_operator(&mut self) -> Result<(), Error> {
        if !mem::take(&mut self.is_operator_paused) {
            return Ok(());
        }
        block_on_with_timeout("restart the operator", async { self.start_operator() })
    }

    /// Starts the operator, in place of any that is running.
    fn start_operator(&mut self) -> Result<(), Error> {
        let Some(program) = &self.operator else { return Ok(()) };
        self.processes.retain(|process| process.component != Component::Operator);
        let mut command = Process::command(program, self.folder.path());
        command.arg("--kubeconfig=kubeconfig").args(KUBERAY.flags);
        command.arg(format!("--feature-gates={}", self.stack.gates_flag()));
        self.processes.push(Process::spawn(Component::Operator, &mut command, Streams::Logged)?);
        Ok(())
    }

    /// Starts an add-on in a sandbox, since some add-ons have fixed ports and paths.
    async fn start_add_on(
        &mut self,
        add_on: AddOn,
        python: &Path,
        token: &str,
    ) -> Result<(), Error> {
        let installed = addons::installed(add_on)?;
        let mut sandbox = ProcessSandbox::new(&self.api, token)?;
        let port = sandbox.expose_webhook().await?;
        let LaunchConfig { flags, files, paths } = addons::register(
            &self.api.client,
            add_on,
            &installed,
            &self.stack,
            &WebhookEndpoint::Loopback(port),
        )
        .await?;
        for (folder, (name, content)) in itertools::iproduct!(addons::FOLDERS, &files) {
            sandbox.write(&format!(".{folder}/{name}"), content)?;
        }
        let mut command = sandbox.command(python, &installed.program());
        command.args(flags).envs(addons::ENV);
        let component = Component::Named(add_on.controller().title);
        self.processes.push(Process::spawn(component, &mut command, Streams::Logged)?);
        self.sandboxes.push(sandbox);

        // This client only asks whether the webhook answers. The API server checks its identity.
        let url = format!("https://127.0.0.1:{port}").parse().trying_to("make a URL")?;
        let mut config = Config::new(url);
        config.accept_invalid_certs = true;
        let webhook = Client::try_from(config).trying_to("make a client")?;
        for path in &paths {
            unless_one_exits(&mut self.processes, wait_for_path(&webhook, path)).await?;
        }
        Ok(())
    }

    /// Returns each process, with the name of its log in the evidence.
    pub fn processes(&self) -> impl Iterator<Item = (String, &Process)> {
        self.processes.iter().map(|process| (process.component.log_name().into(), process))
    }

    /// Fails if a process has exited.
    pub fn check(&mut self) -> Result<(), Error> {
        self.processes.iter_mut().try_for_each(Process::check)
    }
}

fn reserve_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // This must follow the bind, or the kernel could pick a port that another run shares.
    socket.set_reuseport(true)?;
    Ok(socket)
}
