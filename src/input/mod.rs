//! Reads YAML so that every value, and so every error, knows its place in the file.

mod document;
mod error;
mod file;
mod yaml;

pub use document::Document;
pub use error::{InputError, Place, closest, unknown};
pub use file::{from_value, only, parse, read, read_text, yaml_files};
pub use yaml::to_yaml;
