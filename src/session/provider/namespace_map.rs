//! Namespaces that stand for others, so that one file serves several environments.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::error::{Result, invalid};
use crate::table::catalog::{Namespace, spell};

/// Clones share their entries.
#[derive(Clone, Debug, Default)]
pub(crate) struct NamespaceMap(Arc<RwLock<BTreeMap<Namespace, Namespace>>>);

impl NamespaceMap {
    /// Fails unless a mapped name stays as it is when it is resolved again, as those of a saved plan are.
    pub fn insert(&self, old: Namespace, new: Namespace) -> Result<()> {
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let mut all = entries.clone();
        if let Some(other) = all.insert(old.clone(), new.clone()).filter(|other| *other != new) {
            invalid!(
                "The namespace {} is mapped to both {} and {}. Keep one.",
                spell(&old),
                spell(&other),
                spell(&new)
            );
        }
        for (from, to) in all.iter().filter(|(from, to)| from != to) {
            let is_mapped_on = |other: &&Namespace| {
                *other != from && all[*other] != **other && (to.starts_with(other) || other.starts_with(to))
            };
            if let Some(next) = all.keys().find(is_mapped_on) {
                invalid!(
                    "{} is mapped to {}, and {} is mapped too. Map each namespace straight to its last name.",
                    spell(from),
                    spell(to),
                    spell(next)
                );
            }
        }
        *entries = all;
        Ok(())
    }

    /// The innermost entry that holds `namespace` decides.
    pub fn resolve(&self, namespace: Namespace) -> Namespace {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match entries.iter().rfind(|(old, _)| namespace.starts_with(old)) {
            // `shop=shop.staging` has been applied to it already.
            Some((old, new)) if !(new.starts_with(old) && namespace.starts_with(new)) => {
                [new, &namespace[old.len()..]].concat()
            }
            _ => namespace,
        }
    }
}
