//! The names that the prompt completes. A failure gives none.

use itertools::Itertools;

use super::Session;
use crate::evolve::syntax::table_name;

impl Session {
    /// What may follow `qualifier` and a dot where a table is named. It is empty for a bare name.
    pub(crate) async fn names_in(&self, qualifier: &str) -> Vec<String> {
        let cx = self.0.begin();
        let Ok(levels) = (if qualifier.is_empty() { Ok(vec![]) } else { table_name(qualifier) }) else { return vec![] };
        let mut names = if levels.is_empty() { self.0.context.catalog_names() } else { vec![] };
        let as_catalog = levels.iter().exactly_one().ok().and_then(|name| cx.resolver().catalog(name).ok());
        let Ok(schema) = cx.resolver().namespace(&levels) else { return names };
        let namespace = &schema.levels;
        let (holder, outer) = match &as_catalog {
            Some(catalog) => (catalog, &[][..]),
            None => (&schema.catalog, if levels.is_empty() { &[][..] } else { &namespace[..] }),
        };
        let (tables, schemas) = futures::join!(schema.catalog.ops.list_tables(namespace), holder.ops.list_namespaces());
        names.extend(tables.unwrap_or_default());
        names.extend(schema.catalog.session_table_names(&namespace.join(".")));
        names.extend(
            schemas.unwrap_or_default().iter().filter_map(|levels| levels.strip_prefix(outer)?.first().cloned()),
        );
        names
    }

    /// A table's columns, and the fields in them.
    pub(crate) async fn column_names(&self, table: &str) -> Vec<String> {
        if let Ok(definition) = self.definition(table).await {
            return definition.schema.fields().map(|field| field.name.clone()).collect();
        }
        let provider = self.0.context.table_provider(table).await;
        provider
            .map(|table| table.schema().fields().iter().map(|field| field.name().clone()).collect())
            .unwrap_or_default()
    }
}
