//! This is the server process of a kept hollow cluster. It runs the cluster, sends each change to
//! its clients, and carries out their requests.

use std::{fs, time::Duration};

use chipless_core::{
    action::{Action, Script},
    driver::{Attempt, Driver, DriverInfo, Error, RealAndFakeParts, explain},
    fleet::Fleet,
    input,
    observation::World,
    stack::Stack,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{mpsc, mpsc::UnboundedSender},
};

use super::{
    CONFIG_FILE, ClientRequest, ERROR_FILE, InterventionError, JOINED_FILE, ServerConfig,
    ServerMessage, joined_label, json_line, with_socket_path,
};
use crate::{
    hollow::{
        ControlPlane, HollowDriver, Needs, OwnControlPlane, Purpose, Sidecars, check_ray_installed,
        kubelets::Kubelets, parts,
    },
    kubernetes::{API_TIMEOUT, LAG, block_on_with_timeout, wait_for_admission},
    registry::ClusterEntry,
    runtime,
};

/// How long a request may wait to be noticed.
const TICK: Duration = Duration::from_millis(100);

/// Sends lines to one client.
type ClientSender = UnboundedSender<String>;

enum ClientEvent {
    Connected,
    Request(ClientRequest),
}

/// Runs the cluster until a client asks it to stop, or a signal comes.
pub fn serve(entry: &ClusterEntry) -> Result<(), Error> {
    let result = run_cluster(entry);
    if let Err(error) = &result {
        // If this write fails, the error is still in the log.
        _ = fs::write(entry.folder.join(ERROR_FILE), explain(error));
    }
    result
}

fn run_cluster(entry: &ClusterEntry) -> Result<(), Error> {
    let config = fs::read(entry.folder.join(CONFIG_FILE)).trying_to("read the cluster's record")?;
    let ServerConfig { fleet, stack, omits_kuberay, toolchain, scripts } =
        serde_json::from_slice(&config).trying_to("read the cluster's record")?;
    let stack = Stack { omits_kuberay, ..stack };
    let fleet = input::from_value(CONFIG_FILE, &fleet)
        .and_then(|document| Fleet::read(&document))
        .trying_to("read the fleet")?;
    let info = |parts| DriverInfo { lag: LAG, parts, ..DriverInfo::default() };

    let served = if entry.folder.join(JOINED_FILE).exists() {
        let client = block_on_with_timeout("reach the cluster", entry.kubeconfig_ref().client())?;
        let label = joined_label(entry)?;
        let parts = RealAndFakeParts {
            real: vec!["the cluster that was joined".into()],
            fake: vec!["the hollow nodes, and the containers and Ray nodes on them".into()],
        };
        let served =
            block_on_with_timeout("register the nodes", Kubelets::join(&client, &label, &fleet))
                .and_then(|kubelets| {
                    let driver = HollowDriver::for_kept_cluster(
                        &client,
                        kubelets,
                        None,
                        info(parts),
                        &fleet,
                    )?;
                    serve_clients(entry, &fleet, &scripts, driver)
                });
        let leave =
            runtime::within(API_TIMEOUT, "delete the nodes", Kubelets::leave(&client, &label));
        let left = runtime::block_on_uninterruptibly(leave);
        if matches!(served, Ok(()) | Err(Error::Interrupted)) { left } else { served }
    } else {
        check_ray_installed(&toolchain, &stack)?;
        let mut plane =
            ControlPlane::start(&toolchain, &stack, Purpose::Kept, Needs::EVERYTHING, |_| Ok(()))?;
        fs::copy(plane.kubeconfig(), entry.kubeconfig()).trying_to("write the kubeconfig")?;
        let client = plane.api.client.clone();
        let kubelets =
            block_on_with_timeout("register the nodes", Kubelets::replace_all(&plane, &fleet))?;
        runtime::block_on(wait_for_admission(&client, "default"))?;
        let sidecars = Sidecars::new(&plane, &toolchain, &stack.ray);
        let info = info(parts(&toolchain, &stack));
        let own = OwnControlPlane { plane: &mut plane, sidecars };
        let driver = HollowDriver::for_kept_cluster(&client, kubelets, Some(own), info, &fleet)?;
        serve_clients(entry, &fleet, &scripts, driver)
    };
    match served {
        Err(Error::Interrupted) => Ok(()),
        other => other,
    }
}

fn serve_clients(
    entry: &ClusterEntry,
    fleet: &Fleet,
    scripts: &[Script],
    mut driver: HollowDriver<'_>,
) -> Result<(), Error> {
    for script in scripts {
        driver.act(&Action::Script(script.clone()))?;
    }
    let (sender, mut events) = mpsc::unbounded_channel();
    runtime::block_on(async {
        let listener = with_socket_path(entry, |path| UnixListener::bind(path))
            .trying_to("listen for requests")?;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve_connection(stream, sender.clone()));
            }
        });
        Ok(())
    })?;
    let mut world = World::default();
    let mut clients: Vec<ClientSender> = Vec::new();
    let mut logged_notes = 0;
    // An answer is sent after the changes that its request caused.
    let mut answers: Vec<(ClientSender, ServerMessage)> = Vec::new();
    loop {
        let deadline = driver.now() + TICK;
        while let Some(observation) = driver.observe(deadline)? {
            world.apply(&observation.change);
            let message = json_line(&ServerMessage::Seen(observation.at, observation.change));
            clients.retain(|client| client.send(message.clone()).is_ok());
        }
        for (client, answer) in answers.drain(..) {
            _ = client.send(json_line(&answer));
        }
        for note in &driver.info().notes[logged_notes..] {
            tracing::warn!("{note}");
        }
        logged_notes = driver.info().notes.len();

        while let Ok((client, event)) = events.try_recv() {
            match event {
                ClientEvent::Connected => {
                    let hello = ServerMessage::Hello {
                        fleet: fleet.to_value(),
                        info: driver.info().clone(),
                        now: driver.now(),
                        present: world.snapshot().collect(),
                    };
                    _ = client.send(json_line(&hello));
                    clients.push(client);
                }
                ClientEvent::Request(ClientRequest::Intervene(intervention)) => {
                    let done = driver.act(&Action::Intervene(intervention));
                    let done = done.map_err(|error| match error {
                        Error::Refused(why) | Error::Unsupported(why) => {
                            InterventionError::Refused(why)
                        }
                        other => InterventionError::Failed(other.to_string()),
                    });
                    answers.push((client, ServerMessage::Done(done)));
                }
                ClientEvent::Request(ClientRequest::Stop) => return Ok(()),
            }
        }
    }
}

/// Passes on that a client has connected, and then each of its requests. The connection stays open
/// until the client leaves, so a client that sees it close knows that this process has ended.
async fn serve_connection(
    stream: UnixStream,
    events: UnboundedSender<(ClientSender, ClientEvent)>,
) -> Option<()> {
    let (reader, mut writer) = stream.into_split();
    let mut requests = BufReader::new(reader).lines();
    let (client, mut replies) = mpsc::unbounded_channel();
    _ = events.send((client.clone(), ClientEvent::Connected));
    loop {
        tokio::select! {
            request = requests.next_line() => {
                let request = serde_json::from_str(&request.ok()??).ok()?;
                _ = events.send((client.clone(), ClientEvent::Request(request)));
            }
            reply = replies.recv() => writer.write_all(reply?.as_bytes()).await.ok()?,
        }
    }
}
