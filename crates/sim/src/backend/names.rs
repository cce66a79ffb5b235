//! Generates names for pods, as the API server does for `generateName`.

use chipless_core::units::Name;
use foldhash::HashSet;
use rand::{rngs::ChaCha8Rng, seq::IndexedRandom};
use smol_str::SmolStrBuilder;

pub struct NameGenerator {
    rng: ChaCha8Rng,
    taken: HashSet<Name>,
}

impl NameGenerator {
    pub fn new(rng: ChaCha8Rng) -> Self {
        Self { rng, taken: HashSet::default() }
    }

    /// Returns `prefix` with a random suffix. No name is ever returned twice.
    pub fn generate(&mut self, prefix: &str) -> Name {
        loop {
            let mut name = SmolStrBuilder::new();
            name.push_str(prefix);
            name.push('-');
            for &letter in
                (0..5).filter_map(|_| b"bcdfghjklmnpqrstvwxz2456789".choose(&mut self.rng))
            {
                name.push(letter.into());
            }
            let name = name.finish();
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
