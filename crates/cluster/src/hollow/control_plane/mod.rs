//! A [`ControlPlane`] runs etcd, the Kubernetes control plane and the controllers of a stack as
//! child processes, on loopback.

mod admission;
mod clients;
mod credentials;
mod flags;
mod needs;
mod programs;

use std::{
    fs, io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use chipless_core::{
    driver::{Attempt, Error},
    stack::{NAMESPACE, Stack},
};
use credentials::Credentials;
pub use credentials::kubeconfig;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, api::PostParams};
pub use needs::Needs;
use programs::{ControllerProgram, Programs};
use tokio::{net::TcpSocket, task::JoinSet};

use super::{
    autoscaler::Spares,
    clock::SharedClock,
    dashboards::Dashboards,
    process::{Component, Process},
    sandbox::{ApiEndpoint, PROXY_PORT, PROXY_SOCKET, ProcessSandbox, SandboxSpec},
    supervisor::{Purpose, Supervisor},
    work_dir::WorkDir,
};
use crate::{
    controllers::{self, Registration, WebhookEndpoint},
    kubernetes::{KubeconfigRef, block_on_with_timeout, crds, wait_for_path},
    prerequisites,
    toolchain::Toolchain,
};

/// No new scenario begins on a control plane whose clock has run for longer, since the API server's
/// own certificate expires.
const LONGEST_LIFE: Duration = Duration::from_hours(180 * 24);

pub struct ControlPlane {
    pub api: ApiEndpoint,
    /// This client is for requests that a jump of the clock may set off. The same jump makes the
    /// API server close its idle connections, so a pooled one could close under the request.
    pub unpooled_client: Client,
    pub supervisor: Rc<Supervisor>,
    /// Why scenarios are played on the real clock, if they have to be.
    pub why_real_time: Option<String>,
    /// The port on loopback at which the API server gets the logs of hollow nodes.
    pub kubelet_port: u16,
    pub dashboards: Dashboards,
    pub spares: Spares,
    stack: Stack,
    needs: Needs,
    started_at: Duration,
    admin_token: String,
    operator: Option<ControllerProgram>,
    is_operator_paused: bool,
    tasks: JoinSet<()>,
    folder: WorkDir,
}

impl ControlPlane {
    /// Starts the processes. `meanwhile` may start others that need not wait for them.
    pub fn start(
        toolchain: &Toolchain,
        stack: &Stack,
        purpose: Purpose,
        needs: Needs,
        meanwhile: impl FnOnce(&Self) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let programs = Programs::find(toolchain, stack)?;
        prerequisites::check_can_start_processes(!programs.controllers.is_empty())?;
        let skips_time = purpose == Purpose::Scenarios && !toolchain.real_time;
        let (clock, why_real_time) =
            match skips_time.then(|| SharedClock::for_programs(programs.paths())) {
                Some(Ok(clock)) => (Some(clock), None),
                Some(Err(why)) => (None, Some(format!("{why:#}"))),
                None => (None, None),
            };
        let supervisor = Supervisor::new(purpose, clock);

        let folder = WorkDir::new()?;
        // The port is held until the API server has it too, so that no other run can take it.
        let reservation = reserve_port().trying_to("find a free port")?;
        let port = reservation.local_addr().trying_to("find a free port")?.port();
        let Credentials { certificate, admin_token } =
            credentials::write(folder.path(), port).trying_to("make credentials")?;
        fs::write(folder.path().join("scheduler.json"), flags::scheduler_config().to_string())
            .trying_to("configure the scheduler")?;
        let kubeconfig =
            KubeconfigRef { kubeconfig: Some(folder.path().join("kubeconfig")), context: None };
        let (client, unpooled_client) = block_on_with_timeout("make a client", async {
            let config = kubeconfig.config().await?;
            Ok((clients::pooled(&config)?, clients::unpooled(&config)?))
        })?;
        let mut plane = Self {
            api: ApiEndpoint { client, port, certificate, folder: folder.path().into() },
            unpooled_client,
            started_at: supervisor.wall_time(),
            supervisor,
            why_real_time,
            kubelet_port: 0,
            dashboards: Dashboards::default(),
            spares: Spares::default(),
            stack: stack.clone(),
            needs,
            admin_token,
            operator: programs.controllers.first().filter(|_| !stack.omits_kuberay).cloned(),
            is_operator_paused: false,
            tasks: JoinSet::new(),
            folder,
        };
        meanwhile(&plane)?;
        block_on_with_timeout("start a control plane", plane.start_processes(&programs))?;
        Ok(plane)
    }

    /// Returns whether a scenario with this stack can be played here, after [`Self::set_gates`].
    pub fn can_run(&self, stack: &Stack, needs: Needs) -> bool {
        self.stack.omits_kuberay == stack.omits_kuberay
            && self.needs.cover(needs)
            && self.stack.add_ons == stack.add_ons
            && self.stack.controllers == stack.controllers
            && self.supervisor.wall_time() < self.started_at + LONGEST_LIFE
            && self.supervisor.check().is_ok()
    }

    /// Restarts the operator if `stack` has other feature gates.
    pub fn set_gates(&mut self, toolchain: &Toolchain, stack: &Stack) -> Result<(), Error> {
        if self.operator.is_none() || self.stack.gates() == stack.gates() {
            return Ok(());
        }
        self.stack.feature_gates.clone_from(&stack.feature_gates);
        self.operator = Some(programs::operator(toolchain, stack)?);
        self.pause_operator();
        self.resume_operator()
    }

    pub fn runs_kuberay(&self) -> bool {
        self.operator.is_some()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// Ends the operator, as kind does. If it were only stopped, it would later read the changes
    /// that it missed one by one, and might act on one that has since been undone.
    pub fn pause_operator(&mut self) {
        self.is_operator_paused = true;
        self.supervisor.kill(&Component::Operator);
    }

    pub fn resume_operator(&mut self) -> Result<(), Error> {
        let was_paused = std::mem::take(&mut self.is_operator_paused);
        let Some(operator) = self.operator.as_ref().filter(|_| was_paused) else { return Ok(()) };
        block_on_with_timeout("restart the operator", async {
            self.start_controller(
                operator,
                ProcessSandbox::new(&self.api)?,
                &Registration::default(),
            )
        })
    }

    async fn start_processes(&mut self, programs: &Programs) -> Result<(), Error> {
        let client = &self.api.client.clone();
        let purpose = self.supervisor.purpose;
        self.start_part(Component::ControlPlane("etcd"), &programs.etcd, flags::ETCD)?;
        let port = format!("--secure-port={}", self.api.port);
        let mut api_flags = [flags::API_SERVER, flags::api_server_for(purpose), &[&port]].concat();
        if purpose == Purpose::Scenarios && programs.is_kubernetes_pinned {
            api_flags.push(flags::PINNED_API_SERVER_GATES);
        }
        self.start_part(Component::API_SERVER, &programs.api_server, &api_flags)?;
        // The files are read while the API server starts.
        let mut registrations = Vec::new();
        for ControllerProgram { component, controller, .. } in &programs.controllers {
            let mut sandbox = ProcessSandbox::new(&self.api)?;
            let port = sandbox.expose_webhook().await?;
            let mut registration =
                Registration::read(controller, &WebhookEndpoint::Loopback(port))?;
            if *component == Component::Operator {
                self.needs.trim_ray_crds(&mut registration.crds);
            }
            registrations.push((sandbox, port, registration));
        }
        let crds_alone = programs.crds_alone.as_deref().map(crds::read).transpose()?;
        wait_for_path(client, "/readyz").await?;

        self.start_part(
            Component::ControlPlane("kube-scheduler"),
            &programs.scheduler,
            flags::SCHEDULER,
        )?;
        self.kubelet_port = admission::start(&self.unpooled_client, &mut self.tasks).await?;
        create_system_namespace(client).await?;
        crds::establish(client, &crds_alone.unwrap_or_default()).await?;
        for (_, _, registration) in &registrations {
            registration.create(client).await?;
        }
        // This starts after the CRDs, since it looks for new kinds only twice a minute.
        let manager_flags =
            [flags::CONTROLLER_MANAGER, &[flags::node_grace_period(purpose)]].concat();
        self.start_part(
            Component::ControlPlane("kube-controller-manager"),
            &programs.controller_manager,
            &manager_flags,
        )?;
        let mut webhooks = Vec::new();
        for (program, (sandbox, port, registration)) in
            programs.controllers.iter().zip(registrations)
        {
            self.start_controller(program, sandbox, &registration)?;
            webhooks.extend(registration.paths.into_iter().map(|path| (port, path)));
        }
        for (port, path) in webhooks {
            controllers::wait_for_webhook(&clients::of_webhook(port)?, &path).await?;
        }
        Ok(())
    }

    fn start_part(
        &self,
        component: Component,
        program: &Path,
        flags: &[&str],
    ) -> Result<(), Error> {
        let folder = self.folder.path();
        let mut command = Process::command(program, folder);
        if self.needs.is_small {
            command.envs(flags::rare_garbage_collection(&component));
        }
        let process = Process::spawn(component, command.args(flags), folder)?;
        self.supervisor.adopt(process, Some(program))
    }

    fn start_controller(
        &self,
        ControllerProgram { component, program, controller }: &ControllerProgram,
        mut sandbox: ProcessSandbox,
        registration: &Registration,
    ) -> Result<(), Error> {
        let mut spec = SandboxSpec {
            visible_paths: None,
            program: program.clone(),
            args: controller.args.clone(),
            env: controllers::env_of(controller),
            working_dir: controller.working_dir.clone(),
            files: registration.files.clone(),
            webhook_port: Some(controller.webhook_port),
        };
        if *component == Component::Operator {
            let listener = sandbox.listen(PROXY_SOCKET)?;
            sandbox.servers.spawn(self.dashboards.clone().serve(listener));
            spec.env.insert("HTTP_PROXY".into(), format!("{}:{PROXY_PORT}", Ipv4Addr::LOCALHOST));
        }
        let spec = spec.with_credentials(&self.api, &self.admin_token);
        let process = sandbox.spawn(component.clone(), &spec)?;
        self.supervisor.adopt(process, Some(program))
    }
}

/// The processes are killed before their files are removed.
impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.spares.clear();
        self.supervisor.kill_all();
    }
}

/// Controllers are told that they run in this namespace, and may keep a lease there.
async fn create_system_namespace(client: &Client) -> Result<(), Error> {
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(NAMESPACE.into());
    let namespaces = Api::all(client.clone());
    let created = namespaces.create(&PostParams::default(), &namespace).await;
    created.map(drop).trying_to(format!("create the namespace {NAMESPACE}"))
}

fn reserve_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // This must follow the bind, or the kernel could pick a port that another run shares.
    socket.set_reuseport(true)?;
    Ok(socket)
}
