//! Models how the autoscaler fits pending requests onto hosts. It is greedy, and fills first the
//! host that would be best used.

use std::{
    borrow::Cow,
    cmp::{Ordering, Reverse},
};

use chipless_core::{
    ray,
    ray::Request,
    units::{Labels, Resources},
};
use foldhash::fast::RandomState;
use itertools::Itertools;

/// A host to fill.
#[derive(PartialEq, Eq, Hash)]
pub struct Bin<'a> {
    pub priority: i32,
    pub total: &'a Resources,
    pub available: Cow<'a, Resources>,
    pub labels: &'a Labels,
}

/// The requests that have no host yet, each with its count, the most demanding first.
pub struct Requests<'a> {
    requests: Vec<(&'a Request, usize)>,
    most_on_a_host: usize,
}

/// The requests that one host would take.
struct Fill {
    score: Score,
    /// How many of each request the host takes.
    taken: Vec<usize>,
    left: Resources,
}

/// Ray's score for a host. Higher is better, and the fields are compared in order.
#[derive(PartialEq, PartialOrd)]
struct Score {
    spares_gpus: bool,
    kinds_served: usize,
    least_use: f64,
    mean_use: f64,
    priority: i32,
}

impl Bin<'_> {
    pub fn mean_use(&self) -> f64 {
        mean(
            self.total
                .iter()
                .map(|(name, total)| 1.0 - self.available.get(name).as_f64() / total.as_f64()),
        )
    }
}

impl<'a> Requests<'a> {
    pub fn new(requests: impl Iterator<Item = (&'a Request, usize)>) -> Self {
        let hardest_first = |&(Request { resources, selector }, _): &(&'a Request, usize)| {
            Reverse((selector.constraints().len(), resources.weight(), selector))
        };
        let requests = requests.sorted_by_key(hardest_first).collect();
        Self { requests, most_on_a_host: usize::MAX }
    }

    pub fn of(bundles: &'a [Request]) -> Self {
        Self::new(bundles.iter().counts_with_hasher(RandomState::default()).into_iter())
    }

    pub fn one_to_a_host(self) -> Self {
        Self { most_on_a_host: 1, ..self }
    }

    /// Returns how many requests have no host yet.
    pub fn left(&self) -> usize {
        self.requests.iter().map(|(_, count)| count).sum()
    }

    /// Fills hosts from `supply`, which has each kind of host and how many there are. Returns the
    /// kind of each filled host, and the resources that it has left.
    pub fn pack(&mut self, supply: &[(&Bin<'_>, usize)]) -> Vec<(usize, Resources)> {
        let mut filled = Vec::new();
        let mut used = vec![0; supply.len()];
        // Demand only shrinks, so a kind that takes nothing is not tried again.
        let mut open = (0..supply.len()).collect_vec();
        while self.left() > 0 {
            let tries = open.iter().filter(|&&kind| used[kind] < supply[kind].1);
            let fills =
                tries.filter_map(|&kind| Some((kind, self.fill(supply[kind].0)?))).collect_vec();
            open = fills.iter().map(|(kind, _)| *kind).collect();
            let best = fills
                .into_iter()
                .min_by(|(_, a), (_, b)| b.score.partial_cmp(&a.score).unwrap_or(Ordering::Equal));
            let Some((kind, Fill { taken, left, .. })) = best else { break };
            used[kind] += 1;
            // The chosen kind goes to the back, so that kinds with equal scores take turns.
            open.sort_by_key(|&other| other == kind);
            filled.push((kind, left));
            for ((_, count), taken) in self.requests.iter_mut().zip(taken) {
                *count -= taken;
            }
        }
        filled
    }

    fn fill(&self, bin: &Bin<'_>) -> Option<Fill> {
        let mut left = Resources::clone(&bin.available);
        let mut allowed = self.most_on_a_host;
        let mut taken = Vec::with_capacity(self.requests.len());
        for &(Request { resources: request, selector }, count) in &self.requests {
            let count = if selector.matches(bin.labels) { count } else { 0 };
            let fitting = request.how_many_fit_in(&left).try_into().unwrap_or(usize::MAX);
            let fitting = fitting.min(count).min(allowed);
            allowed -= fitting;
            for _ in 0..fitting {
                left -= request;
            }
            taken.push(fitting);
        }
        let served = self
            .requests
            .iter()
            .zip(&taken)
            .filter(|(_, taken)| **taken > 0)
            .map(|((request, _), _)| &*request.resources);
        let kinds = served
            .flat_map(Resources::iter)
            .map(|(name, _)| &**name)
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let uses = || {
            bin.total.iter().map(|(name, total)| {
                total.as_f64() * (1.0 - left.get(name).as_f64() / total.as_f64()).powi(3)
            })
        };
        let score = Score {
            spares_gpus: !bin.total.has(ray::GPU) || kinds.contains(&ray::GPU),
            kinds_served: kinds.len(),
            least_use: uses().fold(f64::INFINITY, f64::min),
            mean_use: mean(uses()),
            priority: bin.priority,
        };
        (!kinds.is_empty()).then_some(Fill { score, taken, left })
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    if count > 0.0 { sum / count } else { 0.0 }
}
