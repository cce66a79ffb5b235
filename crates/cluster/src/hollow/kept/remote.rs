//! The [`RemoteDriver`] drives a hollow cluster that another process serves.

use std::collections::VecDeque;

use chipless_core::{
    action::Action,
    driver::{Attempt, Driver, DriverInfo, Error},
    fleet::Fleet,
    input,
    observation::Observation,
    units::Time,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    time::{Instant, timeout_at},
};

use super::{ClientRequest, InterventionError, LOG_FILE, ServerMessage, connect, json_line};
use crate::{
    kubernetes::{ANSWER_TIMEOUT, block_on_with_timeout},
    registry::ClusterEntry,
    runtime,
};

pub struct RemoteDriver {
    pub fleet: Fleet,
    info: DriverInfo,
    connection: ServerConnection,
    started_at: Instant,
    /// The time on the server's clock at `started_at`.
    offset: Time,
    backlog: VecDeque<Observation>,
}

struct ServerConnection {
    lines: Lines<BufReader<UnixStream>>,
    /// The message of the error if the connection ends.
    stopped_message: String,
}

impl RemoteDriver {
    pub fn attach(entry: &ClusterEntry) -> Result<Self, Error> {
        runtime::block_on(Self::handshake(entry))
    }

    pub fn check_responds(entry: &ClusterEntry) -> Result<(), Error> {
        runtime::block_on_uninterruptibly(Self::handshake(entry)).map(drop)
    }

    async fn handshake(entry: &ClusterEntry) -> Result<Self, Error> {
        let stopped_message = format!(
            "the server of {} has stopped: see {}",
            entry.name,
            entry.folder.join(LOG_FILE).display()
        );
        let stream = connect(entry).map_err(|_| Error::Environment(stopped_message.clone()))?;
        let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream));
        let mut connection = ServerConnection {
            lines: BufReader::new(stream.trying_to("use a socket")?).lines(),
            stopped_message,
        };
        let hello = runtime::within(
            ANSWER_TIMEOUT,
            "get an answer from the cluster's server",
            connection.next(),
        );
        let ServerMessage::Hello { fleet, info, now, present } = hello.await? else {
            return Err(Error::Environment("the cluster's server did not say hello".into()));
        };
        Ok(Self {
            fleet: input::from_value("the cluster's fleet", &fleet)
                .and_then(|document| Fleet::read(&document))
                .trying_to("read the fleet")?,
            info,
            connection,
            started_at: Instant::now(),
            offset: now,
            backlog: present
                .into_iter()
                .map(|change| Observation { at: Time::ZERO, change })
                .collect(),
        })
    }

    /// Receives one message, and returns the result of a request if that is what it holds.
    async fn receive(&mut self) -> Result<Option<Result<(), InterventionError>>, Error> {
        match self.connection.next().await? {
            ServerMessage::Done(done) => return Ok(Some(done)),
            ServerMessage::Seen(at, change) => {
                self.backlog.push_back(Observation { at: at.saturating_sub(self.offset), change })
            }
            ServerMessage::Hello { .. } => {}
        }
        Ok(None)
    }
}

impl ServerConnection {
    async fn next(&mut self) -> Result<ServerMessage, Error> {
        let line = self.lines.next_line().await.ok().flatten();
        let line = line.ok_or_else(|| Error::Environment(self.stopped_message.clone()))?;
        serde_json::from_str(&line)
            .trying_to("understand the cluster's server, which may be of another release")
    }
}

impl Driver for RemoteDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.started_at.elapsed()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        let Action::Intervene(intervention) = action else {
            return Err(Error::Unsupported(
                "`chipless run` cannot use a hollow cluster made by `chipless up`".into(),
            ));
        };
        let request = json_line(&ClientRequest::Intervene(intervention.clone()));
        block_on_with_timeout("hear from the cluster's server", async {
            self.connection
                .lines
                .get_mut()
                .write_all(request.as_bytes())
                .await
                .trying_to("ask the cluster's server")?;
            loop {
                if let Some(done) = self.receive().await? {
                    return done.map_err(|error| match error {
                        InterventionError::Refused(why) => Error::Refused(why),
                        InterventionError::Failed(why) => Error::Environment(why),
                    });
                }
            }
        })
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        if self.backlog.is_empty() {
            let limit = self.started_at + deadline;
            runtime::block_on(async {
                timeout_at(limit, self.receive()).await.unwrap_or(Ok(None))
            })?;
        }
        Ok(self.backlog.pop_front())
    }
}
