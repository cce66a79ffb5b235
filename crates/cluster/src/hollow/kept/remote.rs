//! The driver for a hollow cluster that another process serves.

use std::collections::VecDeque;

use chipless_core::{
    action::Action,
    driver::{Attempt, Driver, DriverInfo, Error, WaitFor},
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

use super::{LOG, Reply, Request, connect, line};
use crate::{
    kubernetes::{ANSWER_TIMEOUT, block_on_with_timeout},
    registry::ClusterEntry,
    runtime,
};

pub struct Remote {
    pub fleet: Fleet,
    info: DriverInfo,
    connection: Connection,
    began: Instant,
    /// What the server's clock showed then.
    offset: Time,
    backlog: VecDeque<Observation>,
}

struct Connection {
    lines: Lines<BufReader<UnixStream>>,
    /// What to say if it ends.
    exit_error: String,
}

impl Remote {
    pub fn attach(entry: &ClusterEntry) -> Result<Self, Error> {
        runtime::block_on(Self::greet(entry))
    }

    pub fn check_it_answers(entry: &ClusterEntry) -> Result<(), Error> {
        runtime::block_on_uninterruptibly(Self::greet(entry)).map(drop)
    }

    async fn greet(entry: &ClusterEntry) -> Result<Self, Error> {
        let exit_error = format!(
            "the server of {} has stopped: see {}",
            entry.name,
            entry.folder.join(LOG).display()
        );
        let stream = connect(entry).map_err(|_| Error::Environment(exit_error.clone()))?;
        let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream));
        let mut connection = Connection {
            lines: BufReader::new(stream.trying_to("use a socket")?).lines(),
            exit_error,
        };
        let hello = runtime::within(
            ANSWER_TIMEOUT,
            "get an answer from the cluster's server",
            connection.next(),
        );
        let Reply::Hello { fleet, info, now, present } = hello.await? else {
            return Err(Error::Environment("the cluster's server did not say hello".into()));
        };
        Ok(Self {
            fleet: input::from_value("the cluster's fleet", &fleet)
                .and_then(|it| Fleet::read(&it))
                .trying_to("read the fleet")?,
            info,
            connection,
            began: Instant::now(),
            offset: now,
            backlog: present
                .into_iter()
                .map(|change| Observation { at: Time::ZERO, change })
                .collect(),
        })
    }

    /// Returns the answer to a request, if that is what came.
    async fn receive(&mut self) -> Result<Option<Result<(), String>>, Error> {
        match self.connection.next().await? {
            Reply::Done(done) => return Ok(Some(done)),
            Reply::Seen(at, change) => {
                self.backlog.push_back(Observation { at: at.saturating_sub(self.offset), change })
            }
            Reply::Hello { .. } => {}
        }
        Ok(None)
    }
}

impl Connection {
    async fn next(&mut self) -> Result<Reply, Error> {
        let line = self.lines.next_line().await.ok().flatten();
        let line = line.ok_or_else(|| Error::Environment(self.exit_error.clone()))?;
        serde_json::from_str(&line)
            .trying_to("understand the cluster's server, which may be of another release")
    }
}

impl Driver for Remote {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.began.elapsed()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        let Action::Intervene(intervention) = action else {
            return Err(Error::Unsupported(
                "a hollow cluster that is kept plays no scenario".into(),
            ));
        };
        let request = line(&Request::Intervene(intervention.clone()));
        block_on_with_timeout("hear from the cluster's server", async {
            self.connection
                .lines
                .get_mut()
                .write_all(request.as_bytes())
                .await
                .trying_to("ask the cluster's server")?;
            loop {
                if let Some(done) = self.receive().await? {
                    return done.map_err(Error::Environment);
                }
            }
        })
    }

    fn observe(&mut self, deadline: Time, _: WaitFor) -> Result<Option<Observation>, Error> {
        if self.backlog.is_empty() {
            let limit = self.began + deadline;
            runtime::block_on(async {
                timeout_at(limit, self.receive()).await.unwrap_or(Ok(None))
            })?;
        }
        Ok(self.backlog.pop_front())
    }
}
