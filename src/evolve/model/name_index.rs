//! Finds columns by name, whatever the letter case.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

/// An index of columns that are held elsewhere, and known by their positions. It copies no name.
///
/// A `scope` keeps the fields of one struct apart from those of another.
pub(crate) struct NameIndex {
    entries: HashTable<HashedName>,
    hasher: RandomState,
}

struct HashedName {
    hash: u64,
    position: usize,
}

impl NameIndex {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }

    pub fn insert(&mut self, scope: usize, name: &str, position: usize) {
        let hash = self.hash(scope, name);
        self.entries.insert_unique(hash, HashedName { hash, position }, |entry| entry.hash);
    }

    pub fn remove(&mut self, scope: usize, name: &str, position: usize) {
        if let Ok(entry) = self.entries.find_entry(self.hash(scope, name), |entry| entry.position == position) {
            entry.remove();
        }
    }

    /// The positions of the columns called `name` in any letter case, ascending: nearly always one or none.
    /// `column` gives the scope and name at a position.
    pub fn find<'a>(
        &self,
        scope: usize,
        name: &str,
        column: impl Fn(usize) -> (usize, &'a str),
    ) -> SmallVec<[usize; 2]> {
        let hash = self.hash(scope, name);
        let has_same_name = |position: &usize| {
            let (its_scope, its_name) = column(*position);
            its_scope == scope && (its_name == name || folded(its_name) == folded(name))
        };
        let candidates = self.entries.iter_hash(hash).filter(|entry| entry.hash == hash);
        let mut found: SmallVec<_> = candidates.map(|entry| entry.position).filter(has_same_name).collect();
        found.sort_unstable();
        found
    }

    fn hash(&self, scope: usize, name: &str) -> u64 {
        self.hasher.hash_one((scope, folded(name)))
    }
}

/// The name in lower case, which most are already.
fn folded(name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded { name.into() } else { name.to_lowercase().into() }
}
