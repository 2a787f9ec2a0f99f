//! Spares a run of commits the parsing of each version that it has just written, which is most of its work.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::entries::Entries;
use crate::evolve::model::StoredSchema;

/// The entries of a version, and its schemas, which may have been parsed.
type Version = (Entries, Vec<Arc<StoredSchema>>);
type Slot = Mutex<Option<Version>>;

/// Loads and commits happen in any catalog and on any thread. Only equal bytes are ever taken for each other.
static SLOT: Mutex<Weak<Slot>> = Mutex::new(Weak::new());

/// While one is held, the version that was made last stays in memory.
pub(crate) struct RecentVersion {
    _slot: Arc<Slot>,
}

impl RecentVersion {
    pub fn keep() -> Self {
        let mut shared = SLOT.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&slot);
        Self { _slot: slot }
    }
}

fn slot() -> Option<Arc<Slot>> {
    SLOT.lock().ok()?.upgrade()
}

pub(super) fn remember(entries: &Entries, schemas: &[Arc<StoredSchema>]) {
    if let Some(slot) = slot() {
        *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some((entries.clone(), schemas.to_vec()));
    }
}

/// The remembered version, if this is its text.
pub(super) fn recall(json: &[u8]) -> Option<Version> {
    let (entries, schemas) = slot()?.lock().ok()?.clone()?;
    let rest = entries.to_json().iter().try_fold(json, |rest, part| rest.strip_prefix(&part[..]))?;
    rest.is_empty().then_some((entries, schemas))
}
