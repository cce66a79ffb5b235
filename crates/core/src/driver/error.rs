//! The ways in which a backend can fail to play a scenario.

use std::{error::Error as StdError, fmt::Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::BackendName;
use crate::input::InputError;

type BoxedError = Box<dyn StdError + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The scenario's `backends` leave this one out.
    #[error("it is for {} only", .0.iter().format(" and "))]
    NotListed(Vec<BackendName>),

    /// The scenario needs something that this backend lacks.
    #[error("{0}")]
    Unsupported(String),

    /// A file of the user's is wrong.
    #[error(transparent)]
    Input(#[from] InputError),

    /// The cluster refused something that the user gave it.
    #[error("{0}")]
    Refused(String),

    /// The software under test crashed. In a scenario, that is a failure.
    #[error("{} has crashed:\n{}", .0.component, .0.log)]
    Crashed(Crash),

    /// The tools, the machine or the cluster are not as they must be.
    #[error("{0}")]
    Environment(String),

    /// A call to the tools, the machine or the cluster failed.
    #[error("could not {action}: {source}")]
    Failed { action: String, source: BoxedError },

    #[error("interrupted")]
    Interrupted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    pub component: String,
    /// The traceback, or else the end of the log.
    pub log: String,
}

/// Turns any error into [`Error::Failed`].
pub trait Attempt<T> {
    /// `action` completes the sentence "could not ...".
    fn trying_to(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<BoxedError>> Attempt<T> for Result<T, E> {
    fn trying_to(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|source| Error::Failed { action: action.to_string(), source: source.into() })
    }
}

/// Returns the text of an error with all its causes. A cause that the error already quotes is not
/// repeated.
pub fn explain(error: &dyn StdError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("the client failed")]
    struct Client(#[source] io::Error);

    #[test]
    fn a_failure_keeps_its_causes_and_tells_each_once() {
        let result: Result<(), _> = Err(Client(io::Error::other("no route")));
        let error = result.trying_to("list the nodes").unwrap_err();
        assert!(error.source().unwrap().is::<Client>());
        assert_eq!(explain(&error), "could not list the nodes: the client failed: no route");
    }
}
