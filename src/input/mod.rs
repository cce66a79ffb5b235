//! Reads YAML so that every value, and so every error, knows its place in the file.

mod document;
mod error;
mod file;

pub use document::Document;
pub use error::{InputError, Place, closest};
pub use file::{only, parse, read, yaml_files};
