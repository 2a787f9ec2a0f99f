//! Answers that are asked for once, however many wait for them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::error::Result;
use crate::table::io::detach;

#[derive(Debug)]
pub(super) struct Memo<K, V>(Mutex<HashMap<K, Shared<BoxFuture<'static, Result<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone + Send + Sync + 'static> Memo<K, V> {
    /// The answer for `key`, which is asked for if nobody has yet. A failure is not kept.
    pub async fn get<F: Future<Output = Result<V>> + Send + 'static>(
        &self,
        key: &K,
        ask: impl FnOnce(K) -> F,
    ) -> Result<V> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = entries().entry(key.clone()).or_insert_with(|| detach(ask(key.clone())).boxed().shared()).clone();
        answer.await.inspect_err(|_| _ = entries().remove(key))
    }
}
