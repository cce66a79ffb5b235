//! Sets of resource amounts, such as the requests of a pod or the capacity of a node.

use std::{
    collections::BTreeMap,
    fmt,
    iter::Sum,
    ops::{AddAssign, SubAssign},
};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Quantity};
use crate::catalogue::keys;

/// The amount of each resource, by its name in Kubernetes or in Ray. A resource that is not listed
/// is zero.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "BTreeMap<Name, Quantity>", into = "BTreeMap<Name, Quantity>")]
pub struct Resources(
    // A vector in order of name is faster than a map, because there are few amounts and they are
    // copied often.
    Vec<(Name, Quantity)>,
);

impl Resources {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn get(&self, name: &str) -> Quantity {
        self.0.iter().find(|(own, _)| **own == *name).map_or(Quantity::ZERO, |(_, amount)| *amount)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name) > Quantity::ZERO
    }

    /// Sets one amount. An amount of zero or less removes the resource.
    pub fn set(&mut self, name: impl Into<Name>, amount: Quantity) {
        let name = name.into();
        let is_positive = amount > Quantity::ZERO;
        match self.0.binary_search_by(|(own, _)| own.cmp(&name)) {
            Ok(index) if is_positive => self.0[index].1 = amount,
            Ok(index) => {
                self.0.remove(index);
            }
            Err(index) if is_positive => self.0.insert(index, (name, amount)),
            Err(_) => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, Quantity)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// Returns the number of each accelerator.
    pub fn accelerators(&self) -> impl Iterator<Item = (&Name, u32)> {
        let accelerators = self.iter().filter(|(name, _)| keys::is_an_accelerator(name));
        accelerators.map(|(name, it)| (name, it.whole_rounded_up().try_into().unwrap_or(u32::MAX)))
    }

    /// Returns the amounts of the resources that `is_kept` accepts.
    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| is_kept(name)).cloned().collect())
    }

    pub fn fits_in(&self, capacity: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= capacity.get(name))
    }

    /// Returns how many times these amounts fit in `capacity`.
    pub fn how_many_fit_in(&self, capacity: &Self) -> u64 {
        let times = self.iter().map(|(name, amount)| capacity.get(name).milli() / amount.milli());
        times.min().map_or(u64::MAX, i64::unsigned_abs)
    }

    pub fn times(&self, count: u64) -> Self {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        self.iter()
            .map(|(name, amount)| {
                (name.clone(), Quantity::from_milli(amount.milli().saturating_mul(count)))
            })
            .collect()
    }

    pub fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest -= other;
        rest
    }

    /// Returns a key that sorts requests as Ray does, from the easiest to place to the hardest.
    pub fn weight(&self) -> impl Ord + '_ {
        let sum = self.iter().map(|(_, amount)| i128::from(amount.milli())).sum::<i128>();
        (self.0.len(), sum, self)
    }

    /// Raises each amount to at least the other's.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        if self.is_empty() {
            self.0.reserve_exact(other.0.len());
        }
        for (name, amount) in other.iter() {
            match self.0.iter_mut().find(|(own, _)| own == name) {
                Some((_, own)) => {
                    *own = Quantity::from_milli(operation(own.milli(), amount.milli()))
                }
                None => self.set(name.clone(), Quantity::from_milli(operation(0, amount.milli()))),
            }
        }
        self.0.retain(|(_, amount)| *amount > Quantity::ZERO);
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

/// An amount never falls below zero.
impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl<'a> Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

impl<N: Into<Name>> FromIterator<(N, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, Quantity)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources
    }
}

impl From<BTreeMap<Name, Quantity>> for Resources {
    fn from(amounts: BTreeMap<Name, Quantity>) -> Self {
        amounts.into_iter().collect()
    }
}

impl From<Resources> for BTreeMap<Name, Quantity> {
    fn from(resources: Resources) -> Self {
        resources.0.into_iter().collect()
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = self.iter().map(|(name, amount)| format!("{name}: {amount}"));
        write!(f, "{{{}}}", amounts.format(", "))
    }
}
