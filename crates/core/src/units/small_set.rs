//! An ordered set that needs no memory of its own for one item.

use std::collections::BTreeSet;

use itertools::Either;

/// Most sets of names have only one, and even the smallest `BTreeSet` allocates room for eleven.
#[derive(Debug, Default)]
pub enum SmallSet<T> {
    #[default]
    Empty,
    One(T),
    Many(BTreeSet<T>),
}

impl<T: Ord> SmallSet<T> {
    pub fn insert(&mut self, item: T) {
        *self = match std::mem::take(self) {
            Self::Empty => Self::One(item),
            Self::One(other) => Self::Many([other, item].into()),
            Self::Many(mut items) => {
                items.insert(item);
                Self::Many(items)
            }
        }
    }

    pub fn remove(&mut self, item: &T) {
        match self {
            Self::One(only) if only == item => *self = Self::Empty,
            Self::Many(items) => _ = items.remove(item),
            Self::One(_) | Self::Empty => {}
        }
    }

    pub fn len(&self) -> usize {
        self.iter().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        match self {
            Self::Empty => Either::Left(None.into_iter()),
            Self::One(item) => Either::Left(Some(item).into_iter()),
            Self::Many(items) => Either::Right(items.iter()),
        }
    }

    /// Returns the items from `first` on.
    pub fn iter_from(&self, first: T) -> impl Iterator<Item = &T> {
        match self {
            Self::Many(items) => Either::Left(items.range(first..)),
            _ => Either::Right(self.iter().filter(move |item| **item >= first)),
        }
    }
}
