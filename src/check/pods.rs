//! The pod templates in an object of any kind, and how many pods of each work together.

use crate::{
    input::Document,
    manifest::{annotation, containers_in, is_queued},
};

pub struct Pods<'a> {
    pub template: &'a Document,
    /// The keys and indices that lead to it.
    pub path: Vec<String>,
    pub name: String,
    pub team: Option<Team<'a>>,
    /// Kueue may yet add to its selectors.
    pub is_queued: bool,
}

/// Pods that must fill one slice between them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub field: &'static str,
    /// The map that has the field, or could.
    pub owner: &'a Document,
}

impl<'a> Pods<'a> {
    pub fn all_in(object: &'a Document) -> Vec<Self> {
        let root = Self {
            template: object,
            path: Vec::new(),
            name: object.text("metadata.name").unwrap_or_default().into(),
            team: None,
            is_queued: is_queued(object),
        };
        let mut found = Vec::new();
        root.search(object.text("kind") == Some("Job"), &mut found);
        found
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Document> {
        self.template.get("spec").into_iter().flat_map(containers_in)
    }

    /// Other kinds have a `spec.containers` of their own design, too.
    pub fn is_called_a_template(&self) -> bool {
        self.path.last().is_some_and(|key| key.to_lowercase().ends_with("template"))
    }

    /// Where a resource is asked for.
    pub fn request_for(&self, name: &str) -> &'a Document {
        let sides = ["resources.requests", "resources.limits"];
        let mut amounts = self.containers().flat_map(|it| sides.map(|side| it.get(side)));
        amounts.find_map(|amounts| amounts?.child(name)).unwrap_or(self.template)
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        annotation(self.template, key)
    }

    pub fn names_an_image(&self) -> bool {
        self.containers().any(|container| container.get("image").is_some())
    }

    fn search(mut self, is_in_a_job: bool, found: &mut Vec<Self>) {
        let node = self.template;
        if node.get("spec.containers").is_some() {
            return found.push(self);
        }
        let key = |back: usize| self.path.iter().rev().nth(back).map(String::as_str);
        let field = match (key(1), key(0)) {
            (Some("workerGroupSpecs"), _) | (_, Some("headGroupSpec")) => Some("numOfHosts"),
            (_, Some("leaderWorkerTemplate")) => Some("size"),
            (_, Some("spec")) if is_in_a_job => Some("parallelism"),
            _ => None,
        };
        let is_in_a_job = is_in_a_job || matches!(key(0), Some("replicatedJobs" | "jobTemplate"));
        let own_name =
            ["groupName", "name"].into_iter().find_map(|field| node.get(field)?.as_str());
        let name = own_name.or(key(0).filter(|key| *key == "headGroupSpec").map(|_| "head"));
        self.name = name.map_or(self.name.clone(), String::from);
        self.team = field.map(|field| Team { field, owner: node }).or(self.team);

        let items = node.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
        let entries = node.entries().iter().map(|(key, value)| (key.clone(), value));
        for (key, template) in
            entries.filter(|(key, _)| key != "status" && key != "metadata").chain(items)
        {
            let path = [self.path.as_slice(), &[key]].concat();
            Self { template, path, name: self.name.clone(), ..self }.search(is_in_a_job, found);
        }
    }
}

impl Team<'_> {
    /// The numbers of pods that it may mean. A leader may or may not be a host of the slice.
    pub fn sizes(&self) -> Vec<u64> {
        let number = |path| self.owner.get(path)?.value().as_u64();
        let size = number(self.field).unwrap_or(1);
        match self.field {
            "size" => [Some(size), size.checked_sub(1), number("subGroupPolicy.subGroupSize")]
                .into_iter()
                .flatten()
                .collect(),
            _ => vec![size.min(number("completions").unwrap_or(size))],
        }
    }
}
