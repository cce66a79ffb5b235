//! The driver for a hollow cluster that another process serves.

use std::collections::VecDeque;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    time::{Instant, timeout_at},
};

use super::{LOG, Reply, Request, connect, line};
use crate::{
    backend::{
        Attempt, Driver, Error, Traits,
        kubernetes::{ANSWER_PATIENCE, patiently},
        record::Record,
        runtime,
    },
    fleet::Fleet,
    input,
    observation::Observation,
    scenario::Action,
    units::Time,
};

pub struct Remote {
    pub fleet: Fleet,
    traits: Traits,
    connection: Connection,
    began: Instant,
    /// What the server's clock showed then.
    offset: Time,
    backlog: VecDeque<Observation>,
}

struct Connection {
    lines: Lines<BufReader<UnixStream>>,
    /// What to say if it ends.
    obituary: String,
}

impl Remote {
    pub fn attach(record: &Record) -> Result<Self, Error> {
        runtime::interruptibly(Self::greet(record))
    }

    pub fn check_it_answers(record: &Record) -> Result<(), Error> {
        runtime::to_the_end(Self::greet(record)).map(drop)
    }

    async fn greet(record: &Record) -> Result<Self, Error> {
        let obituary = format!(
            "the server of {} has stopped: see {}",
            record.name,
            record.folder.join(LOG).display()
        );
        let stream = connect(record).map_err(|_| Error::Environment(obituary.clone()))?;
        let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream));
        let mut connection = Connection {
            lines: BufReader::new(stream.trying_to("use a socket")?).lines(),
            obituary,
        };
        let hello = runtime::within(
            ANSWER_PATIENCE,
            "get an answer from the cluster's server",
            connection.next(),
        );
        let Reply::Hello { fleet, traits, now, present } = hello.await? else {
            return Err(Error::Environment("the cluster's server did not say hello".into()));
        };
        Ok(Self {
            fleet: input::from_value("the cluster's fleet", &fleet)
                .and_then(|it| Fleet::read(&it))
                .trying_to("read the fleet")?,
            traits,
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
        let line = line.ok_or_else(|| Error::Environment(self.obituary.clone()))?;
        serde_json::from_str(&line)
            .trying_to("understand the cluster's server, which may be of another release")
    }
}

impl Driver for Remote {
    fn traits(&self) -> &Traits {
        &self.traits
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
        patiently("hear from the cluster's server", async {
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

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        if self.backlog.is_empty() {
            let limit = self.began + deadline;
            runtime::interruptibly(async {
                timeout_at(limit, self.receive()).await.unwrap_or(Ok(None))
            })?;
        }
        Ok(self.backlog.pop_front())
    }
}
