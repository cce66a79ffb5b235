//! The process behind a hollow cluster that is kept.

use std::{fs, time::Duration};

use chipless_core::{
    action::Action,
    driver::{Attempt, Driver, DriverInfo, Error, Parts, WaitFor},
    fleet::Fleet,
    input,
    observation::World,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{mpsc, mpsc::UnboundedSender},
};

use super::{JOINED, ORDERS, Orders, Reply, Request, at_socket, line, mark};
use crate::{
    hollow::{ControlPlane, HollowDriver, Sidecars, kubelets::Kubelets, parts},
    kubernetes::{LAG, block_on_with_timeout, wait_for_admission},
    registry::ClusterEntry,
    runtime,
};

/// How long a request may wait to be noticed.
const TICK: Duration = Duration::from_millis(100);

/// Takes lines for one client.
type Client = UnboundedSender<String>;

/// Runs until it is asked to stop, or gets a signal.
pub fn serve(entry: &ClusterEntry) -> Result<(), Error> {
    let orders = fs::read(entry.folder.join(ORDERS)).trying_to("read the cluster's record")?;
    let Orders { fleet, stack, toolchain } =
        serde_json::from_slice(&orders).trying_to("read the cluster's record")?;
    let fleet = input::from_value(ORDERS, &fleet)
        .and_then(|it| Fleet::read(&it))
        .trying_to("read the fleet")?;
    let info = |parts| DriverInfo { lag: LAG, parts, ..DriverInfo::default() };

    let served = if entry.folder.join(JOINED).exists() {
        let (client, mark) =
            (block_on_with_timeout("reach the cluster", entry.address().client())?, mark(entry)?);
        let parts = Parts {
            real: vec!["the cluster that was joined".into()],
            fake: vec!["the hollow nodes, and the containers and Ray nodes on them".into()],
        };
        let served =
            block_on_with_timeout("register the nodes", Kubelets::join(&client, &mark, &fleet))
                .and_then(|kubelets| {
                    attend(
                        entry,
                        &fleet,
                        HollowDriver::kept(&client, kubelets, None, info(parts), &fleet)?,
                    )
                });
        runtime::block_on_uninterruptibly(Kubelets::leave(&client, &mark)).and(served)
    } else {
        let python = toolchain.python(&stack.ray)?;
        let mut plane = block_on_with_timeout(
            "start a control plane",
            ControlPlane::start(&toolchain, &stack),
        )?;
        fs::copy(plane.kubeconfig(), entry.kubeconfig()).trying_to("write the kubeconfig")?;
        let client = plane.api.client.clone();
        let kubelets =
            block_on_with_timeout("register the nodes", Kubelets::replace_all(&client, &fleet))?;
        runtime::block_on(wait_for_admission(&client, "default"))?;
        let sidecars = Sidecars::new(plane.api.clone(), python, stack.ray.clone());
        let info = info(parts(&toolchain, &stack, false));
        attend(
            entry,
            &fleet,
            HollowDriver::kept(&client, kubelets, Some((&mut plane, sidecars)), info, &fleet)?,
        )
    };
    match served {
        Err(Error::Interrupted) => Ok(()),
        other => other,
    }
}

fn attend(entry: &ClusterEntry, fleet: &Fleet, mut run: HollowDriver<'_>) -> Result<(), Error> {
    let (sender, mut visits) = mpsc::unbounded_channel();
    runtime::block_on(async {
        let listener =
            at_socket(entry, |path| UnixListener::bind(path)).trying_to("listen for requests")?;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(converse(stream, sender.clone()));
            }
        });
        Ok(())
    })?;
    let (mut world, mut clients, mut notes) = (World::default(), Vec::<Client>::new(), 0);
    let mut answers: Vec<(Client, Reply)> = Vec::new();
    loop {
        let deadline = run.now() + TICK;
        while let Some(observation) = run.observe(deadline, WaitFor::Time)? {
            world.apply(&observation.change);
            let told = line(&Reply::Seen(observation.at, observation.change));
            clients.retain(|client| client.send(told.clone()).is_ok());
        }
        answers.drain(..).for_each(|(client, answer)| _ = client.send(line(&answer)));
        run.info().notes[notes..].iter().for_each(|note| tracing::warn!("{note}"));
        notes = run.info().notes.len();

        while let Ok((client, request)) = visits.try_recv() {
            match request {
                None => {
                    let (fleet, info, present) =
                        (fleet.to_value(), run.info().clone(), world.snapshot().collect());
                    _ = client.send(line(&Reply::Hello { fleet, info, now: run.now(), present }));
                    clients.push(client);
                }
                Some(Request::Intervene(intervention)) => {
                    let done = run.act(&Action::Intervene(intervention));
                    answers.push((client, Reply::Done(done.map_err(|error| error.to_string()))));
                }
                Some(Request::Stop) => return Ok(()),
            }
        }
    }
}

/// Passes on that a client has come, and then each of its requests. It stays until the client
/// goes, so that the end of the connection tells of the end of this process.
async fn converse(
    stream: UnixStream,
    visits: UnboundedSender<(Client, Option<Request>)>,
) -> Option<()> {
    let (reader, mut writer) = stream.into_split();
    let (mut requests, (client, mut replies)) =
        (BufReader::new(reader).lines(), mpsc::unbounded_channel());
    _ = visits.send((client.clone(), None));
    loop {
        tokio::select! {
            request = requests.next_line() => {
                _ = visits.send((client.clone(), Some(serde_json::from_str(&request.ok()??).ok()?)));
            }
            reply = replies.recv() => writer.write_all(reply?.as_bytes()).await.ok()?,
        }
    }
}
