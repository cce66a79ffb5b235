//! The process behind a hollow cluster that is kept.

use std::{fs, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::mpsc::{self, UnboundedSender},
};

use super::{JOINED, ORDERS, Orders, Reply, Request, at_socket, line, mark};
use crate::{
    backend::{
        Attempt, Driver, Error, Parts, Traits,
        hollow::{ControlPlane, Run, Sidecars, kubelets::Kubelets, parts},
        kubernetes::{LAG, patiently, wait_for_admission},
        record::Record,
        runtime,
    },
    fleet::Fleet,
    input,
    observation::World,
    scenario::Action,
};

/// How long a request may wait to be noticed.
const TICK: Duration = Duration::from_millis(100);

/// Takes lines for one client.
type Client = UnboundedSender<String>;

/// Runs until it is asked to stop, or gets a signal.
pub fn serve(record: &Record) -> Result<(), Error> {
    let orders = fs::read(record.folder.join(ORDERS)).trying_to("read the cluster's record")?;
    let Orders { fleet, stack, tools } =
        serde_json::from_slice(&orders).trying_to("read the cluster's record")?;
    let fleet = input::from_value(ORDERS, &fleet)
        .and_then(|it| Fleet::read(&it))
        .trying_to("read the fleet")?;
    let traits = |parts| Traits { lag: LAG, parts, ..Traits::default() };

    let served = if record.folder.join(JOINED).exists() {
        let (client, mark) =
            (patiently("reach the cluster", record.address().client())?, mark(record)?);
        let parts = Parts {
            real: vec!["the cluster that was joined".into()],
            fake: vec!["the hollow nodes, and the containers and Ray nodes on them".into()],
        };
        let served = patiently("register the nodes", Kubelets::join(&client, &mark, &fleet))
            .and_then(|kubelets| {
                attend(record, &fleet, Run::kept(&client, kubelets, None, traits(parts), &fleet)?)
            });
        runtime::to_the_end(Kubelets::leave(&client, &mark)).and(served)
    } else {
        let python = tools.python(&stack.ray)?;
        let mut plane = patiently("start a control plane", ControlPlane::start(&tools, &stack))?;
        fs::copy(plane.kubeconfig(), record.kubeconfig()).trying_to("write the kubeconfig")?;
        let client = plane.dock.client.clone();
        let kubelets = patiently("register the nodes", Kubelets::replace_all(&client, &fleet))?;
        runtime::interruptibly(wait_for_admission(&client, "default"))?;
        let sidecars = Sidecars::new(plane.dock.clone(), python, stack.ray.clone());
        let traits = traits(parts(&tools, &stack, false));
        attend(
            record,
            &fleet,
            Run::kept(&client, kubelets, Some((&mut plane, sidecars)), traits, &fleet)?,
        )
    };
    match served {
        Err(Error::Interrupted) => Ok(()),
        other => other,
    }
}

fn attend(record: &Record, fleet: &Fleet, mut run: Run<'_>) -> Result<(), Error> {
    let (sender, mut visits) = mpsc::unbounded_channel();
    runtime::interruptibly(async {
        let listener =
            at_socket(record, |path| UnixListener::bind(path)).trying_to("listen for requests")?;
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
        while let Some(observation) = run.observe(deadline)? {
            world.apply(&observation.change);
            let told = line(&Reply::Seen(observation.at, observation.change));
            clients.retain(|client| client.send(told.clone()).is_ok());
        }
        answers.drain(..).for_each(|(client, answer)| _ = client.send(line(&answer)));
        run.traits().notes[notes..].iter().for_each(|note| tracing::warn!("{note}"));
        notes = run.traits().notes.len();

        while let Ok((client, request)) = visits.try_recv() {
            match request {
                None => {
                    let (fleet, traits, present) =
                        (fleet.to_value(), run.traits().clone(), world.snapshot().collect());
                    _ = client.send(line(&Reply::Hello { fleet, traits, now: run.now(), present }));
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
