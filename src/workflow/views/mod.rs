//! Finds the views of a catalog that use a table or a column. Where it is in doubt, a view counts as using it.

mod usage;

use std::collections::BTreeSet;
use std::thread;

use futures::{StreamExt, TryStreamExt, stream};

use self::usage::Usage;
use crate::error::{Error, Result};
use crate::evolve::model::Path;
use crate::table::catalog::{CatalogOps, Namespace, TableName, View};

/// The stack of the parser's thread. A syntax tree has a level for each term of a sum, and dropping it recurses. Only
/// the pages in use take memory.
const STACK_BYTES: usize = 64 << 20;

/// Every view of one catalog.
#[derive(Debug)]
pub(crate) struct Views {
    /// Each view that could be parsed, with a usage for each dialect of its SQL.
    readable: Vec<(TableName, Vec<Usage>)>,
    /// The views that could not be loaded or parsed.
    pub unreadable: Vec<TableName>,
}

impl Views {
    pub async fn load(ops: &dyn CatalogOps) -> Result<Self> {
        let namespaces = if ops.capabilities().views { ops.list_namespaces().await? } else { vec![] };
        let names = list(ops, namespaces).await?;
        let loads: Vec<_> = names.iter().map(|name| ops.load_view(name)).collect();
        let loaded: Vec<_> = stream::iter(loads).buffered(ops.capabilities().concurrency).collect().await;
        let parse = || Self::parse(names, loaded);
        let parsed = thread::scope(|scope| {
            Some(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse).ok()?.join())
        });
        parsed.and_then(|parsed| parsed.ok()).ok_or_else(|| Error::Invalid("Their SQL could not be parsed.".into()))
    }

    fn parse(names: Vec<TableName>, loaded: Vec<Result<Option<View>>>) -> Self {
        let mut views = Self { readable: vec![], unreadable: vec![] };
        for (name, view) in names.into_iter().zip(loaded) {
            // One that was dropped since it was listed cannot break.
            let Some(view) = view.transpose() else { continue };
            match view.ok().and_then(|view| Usage::of(&name, &view)) {
                Some(usages) => views.readable.push((name, usages)),
                None => views.unreadable.push(name),
            }
        }
        views
    }

    /// The views that use the table, or this column of it, and those that read any of them or an unreadable one.
    pub fn using(&self, table: &TableName, column: Option<&Path>) -> BTreeSet<&TableName> {
        let uses = |usage: &Usage| usage.reads(table) && column.is_none_or(|path| usage.may_use(table, path));
        let mut pending = self.matching(uses);
        let mut found = BTreeSet::from_iter(pending.iter().copied());
        pending.extend(&self.unreadable);
        // An engine resolves all of a view, so one on top of it breaks whichever columns it takes.
        while let Some(broken) = pending.pop() {
            let above = self.matching(|usage| usage.reads(broken));
            pending.extend(above.into_iter().filter(|view| found.insert(view)));
        }
        found
    }

    fn matching(&self, test: impl Fn(&Usage) -> bool) -> Vec<&TableName> {
        self.readable.iter().filter(|(_, usages)| usages.iter().any(&test)).map(|(name, _)| name).collect()
    }
}

/// The views in these namespaces, in order.
pub(crate) async fn list(ops: &dyn CatalogOps, mut namespaces: Vec<Namespace>) -> Result<Vec<TableName>> {
    namespaces.sort();
    let lists: Vec<_> = namespaces.into_iter().map(|namespace| list_one(ops, namespace)).collect();
    stream::iter(lists).buffered(ops.capabilities().concurrency).try_concat().await
}

async fn list_one(ops: &dyn CatalogOps, namespace: Namespace) -> Result<Vec<TableName>> {
    let names = ops.list_views(&namespace).await?;
    Ok(names.into_iter().map(|name| TableName { namespace: namespace.clone(), name }).collect())
}
