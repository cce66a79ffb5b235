//! Kubernetes' rules for names and labels.

use crate::input::{Document, InputError};

pub fn check_name(object: &Document) -> Result<(), InputError> {
    // The parts of a name may be longer than a label.
    let is_a_part = |part: &str| {
        part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
            && !part.is_empty()
            && part.trim_matches('-') == part
    };
    let is_valid = |name: &str| name.len() <= 253 && name.split('.').all(is_a_part);
    match object.get("metadata.name").filter(|name| !name.as_str().is_some_and(is_valid)) {
        Some(name) => Err(name.error("a name is lower-case letters, digits, dashes and dots")),
        None => Ok(()),
    }
}

pub fn check_labels(labels: &[(String, Document)]) -> Result<(), InputError> {
    let is_valid =
        |key, value: &Document| is_label_key(key) && value.as_str().is_none_or(is_label_value);
    match labels.iter().find(|(key, value)| !is_valid(key, value)) {
        Some((_, at)) => {
            Err(at.error("a label is letters, digits, dashes, dots and underscores, 63 at most"))
        }
        None => Ok(()),
    }
}

/// Whether `name` is a DNS label, as the names of most objects must be.
pub fn is_dns_label(name: &str) -> bool {
    is_label_value(name)
        && !name.is_empty()
        && !name.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && value.trim_matches(['-', '_', '.']) == value
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    prefix.len() <= 253
        && prefix.split('.').all(is_dns_label)
        && !name.is_empty()
        && is_label_value(name)
}
