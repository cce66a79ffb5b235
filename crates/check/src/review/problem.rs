//! A problem is an error or a warning at one place in a manifest, with advice on how to fix it.

use std::fmt::Display;

use chipless_core::input::{Document, InputError, Place};

pub struct Problem {
    pub(super) severity: Severity,
    pub(super) place: Place,
    pub(super) cause: String,
    pub(super) fix: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Error,
}

impl Problem {
    pub fn error(at: &Document, cause: impl Display, fix: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            place: at.place().clone(),
            cause: cause.to_string(),
            fix: fix.to_string(),
        }
    }

    pub fn warning(at: &Document, cause: impl Display, fix: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(at, cause, fix) }
    }

    /// Turns `error` into a warning, which points at `object` if the error has no place.
    pub fn warning_from(error: &InputError, object: &Document, fix: &str) -> Self {
        let place = error.place().unwrap_or(object.place()).clone();
        Self { place, ..Self::warning(object, error.message(), fix) }
    }
}
