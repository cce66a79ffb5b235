//! How the autoscaler fits pending requests onto hosts: greedily, the best-used host first.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;

use crate::{
    manifest::{Group, ray},
    units::Resources,
};

/// A host to fill.
#[derive(Clone, Copy)]
pub struct Bin<'a> {
    pub group: &'a Group,
    pub total: &'a Resources,
    pub available: &'a Resources,
}

/// The requests that have no host yet, each with its count, the most demanding first.
pub struct Demand<'a>(Vec<(&'a Resources, usize)>);

/// Higher is better, compared field by field.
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

impl<'a> Demand<'a> {
    pub fn new(requests: impl Iterator<Item = (&'a Resources, usize)>) -> Self {
        let weight = |request: &'a Resources| {
            let sum = request.iter().map(|(_, amount)| i128::from(amount.milli())).sum::<i128>();
            Reverse((request.iter().count(), sum, request))
        };
        Self(requests.sorted_by_key(|&(request, _)| weight(request)).collect())
    }

    /// Fills hosts from a supply of each kind, and returns how many of each it used.
    pub fn pack(&mut self, supply: &[(Bin<'_>, usize)]) -> Vec<usize> {
        let mut used = vec![0; supply.len()];
        // Demand only shrinks, so a kind that takes nothing is not tried again.
        let mut open = (0..supply.len()).collect_vec();
        loop {
            let tries = open.iter().filter(|&&kind| used[kind] < supply[kind].1);
            let fills =
                tries.filter_map(|&kind| Some((kind, self.fill(supply[kind].0)?))).collect_vec();
            open = fills.iter().map(|(kind, _)| *kind).collect();
            let best = fills
                .into_iter()
                .min_by(|(_, (a, _)), (_, (b, _))| b.partial_cmp(a).unwrap_or(Ordering::Equal));
            let Some((kind, (_, taken))) = best else { return used };
            used[kind] += 1;
            self.0.iter_mut().zip(taken).for_each(|((_, count), taken)| *count -= taken);
        }
    }

    /// How many of each request a host would take, and how well that uses it.
    fn fill(&self, bin: Bin<'_>) -> Option<(Score, Vec<usize>)> {
        let mut left = bin.available.clone();
        let mut take = |&(request, count): &(&Resources, usize)| {
            let fitting = count.min(request.times_in(&left).try_into().unwrap_or(usize::MAX));
            (0..fitting).for_each(|_| left -= request);
            fitting
        };
        let taken = self.0.iter().map(&mut take).collect_vec();
        let served = self
            .0
            .iter()
            .zip(&taken)
            .filter(|(_, taken)| **taken > 0)
            .map(|((request, _), _)| *request);
        let kinds =
            served.flat_map(Resources::iter).map(|(name, _)| &**name).unique().collect_vec();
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
            priority: bin.group.priority,
        };
        (!kinds.is_empty()).then_some((score, taken))
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    if count > 0.0 { sum / count } else { 0.0 }
}
