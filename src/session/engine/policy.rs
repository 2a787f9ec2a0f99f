//! What a session's owner asks of every plan: which hazards to refuse, and whether to look for the views that it breaks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::evolve::model::Hazard;
use crate::session::provider::IcebergCatalogProvider;
use crate::workflow::views::Views;

/// How long views serve a session that commits, if nothing marks the start of its next run.
const VIEW_LIFETIME: Duration = Duration::from_secs(300);

/// Clones share what is denied, and the views that are loaded.
#[derive(Clone, Debug, Default)]
pub(super) struct Policy {
    denied: Arc<Mutex<Vec<Hazard>>>,
    /// The views of each catalog, by its name.
    views: Arc<Mutex<HashMap<String, LoadedViews>>>,
    /// Whether the change has been reviewed, so that nobody reads which views it breaks.
    pub is_reviewed: bool,
}

/// A catalog's views, and when they were loaded.
type LoadedViews = (Instant, Result<Arc<Views>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Policy {
    pub fn deny(&self, hazards: impl IntoIterator<Item = Hazard>) {
        lock(&self.denied).extend(hazards);
    }

    pub fn denied(&self) -> Vec<Hazard> {
        lock(&self.denied).clone()
    }

    /// A new run begins, which must see the views that were made since the last.
    pub fn forget_views(&self) {
        lock(&self.views).clear();
    }

    pub async fn views(&self, catalog: &IcebergCatalogProvider) -> Result<Arc<Views>> {
        let known = lock(&self.views).get(&catalog.name).cloned();
        if let Some((loaded, views)) = known
            && loaded.elapsed() < VIEW_LIFETIME
        {
            return views;
        }
        let views = Views::load(&*catalog.ops).await.map(Arc::new);
        lock(&self.views).insert(catalog.name.clone(), (Instant::now(), views.clone()));
        views
    }
}
