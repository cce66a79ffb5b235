//! Reads YAML so that every value, and so every error, knows its place in the file.

mod blanks;
mod document;
mod error;
mod file;
mod limits;
mod yaml;

pub use blanks::{blanks, is_in_a_name};
pub use document::Document;
pub use error::{InputError, Place, closest, unknown};
pub use file::{files_in, from_value, only, parse, parse_each, read, read_stdin, read_text};
pub use yaml::to_yaml;
