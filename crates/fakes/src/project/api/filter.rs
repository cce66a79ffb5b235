//! Evaluates the part of Compute Engine's filter language that Ray writes.

use std::iter::Peekable;

use serde_json::Value;

pub enum Filter {
    /// The field at this JSON pointer has this value.
    Equals(String, String),
    Exists(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Filter {
    pub fn parse(text: &str) -> Option<Self> {
        let spaced = text.replace('(', " ( ").replace(')', " ) ");
        let mut words = spaced.split_whitespace().peekable();
        Self::all(&mut words).filter(|_| words.next().is_none())
    }

    pub fn matches(&self, item: &Value) -> bool {
        match self {
            Self::Equals(field, value) => item.pointer(field).is_some_and(|found| found == value),
            Self::Exists(field) => item.pointer(field).is_some(),
            Self::Not(filter) => !filter.matches(item),
            Self::All(filters) => filters.iter().all(|filter| filter.matches(item)),
            Self::Any(filters) => filters.iter().any(|filter| filter.matches(item)),
        }
    }

    /// In Google's filters, OR binds more tightly than AND.
    fn all<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Self> {
        let mut filters = vec![Self::any(words)?];
        while words.next_if_eq(&"AND").is_some() {
            filters.push(Self::any(words)?);
        }
        Some(Self::All(filters))
    }

    fn any<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Self> {
        let mut filters = vec![Self::term(words)?];
        while words.next_if_eq(&"OR").is_some() {
            filters.push(Self::term(words)?);
        }
        Some(Self::Any(filters))
    }

    fn term<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Self> {
        let pointer = |field: &str| format!("/{}", field.replace('.', "/"));
        match words.next()? {
            "NOT" => Some(Self::Not(Self::term(words)?.into())),
            "(" => Self::all(words).filter(|_| words.next() == Some(")")),
            field if field.ends_with(":*") => {
                Some(Self::Exists(pointer(field.trim_end_matches(":*"))))
            }
            field => {
                words.next_if_eq(&"=")?;
                Some(Self::Equals(pointer(field), words.next()?.into()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Filter;

    #[test]
    fn filters_select_as_googles_grammar_says() {
        let vm = json!({"status": "RUNNING", "labels": {"ray-cluster-name": "demo"}});
        for (text, matches) in [
            ("(labels.ray-cluster-name = demo) AND (NOT labels.tpu_cores:*)", true),
            (
                "((status = STAGING) OR (status = RUNNING)) AND (labels.ray-cluster-name = demo)",
                true,
            ),
            ("(status = RUNNING) AND (labels.ray-cluster-name = other)", false),
            ("status = RUNNING OR status = STAGING AND labels.missing:*", false),
        ] {
            assert_eq!(Filter::parse(text).unwrap().matches(&vm), matches, "{text}");
        }
        for text in ["", "(status = RUNNING", "status != RUNNING", "status = RUNNING)"] {
            assert!(Filter::parse(text).is_none(), "{text}");
        }
    }
}
