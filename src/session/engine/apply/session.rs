//! The session's methods for planning and applying whole files.

use std::collections::BTreeSet;
use std::future::pending;

use futures::future::try_join_all;

use super::{commit, dry_run};
use crate::error::Result;
use crate::evolve::model::Hazard;
use crate::evolve::syntax::table_name;
use crate::session::engine::change::Mode;
use crate::session::engine::{Outcome, Session, migrate};
use crate::table::catalog::TableName;
use crate::workflow::changeset::{Changeset, Effect, NamespaceIdentifier, Spelling, SqlFile, TableIdentifier};

impl Session {
    /// From now on, a step with one of these hazards is blocked, whatever its statement allows.
    pub fn deny(&self, hazards: impl IntoIterator<Item = Hazard>) {
        self.0.policy.deny(hazards);
    }

    /// From now on, `old.t` resolves as `new.t` in every catalog, and the namespaces in `old` as those in `new`.
    /// Both are names as SQL spells them.
    pub fn map_namespace(&self, old: &str, new: &str) -> Result<()> {
        let levels = |name| Result::<_>::Ok(table_name(name)?.iter().map(|level| level.as_str().to_owned()).collect());
        self.0.catalogs.namespaces.insert(levels(old)?, levels(new)?)
    }

    /// Plans each statement of schema files, or of a saved plan, on top of those before it. Writes nothing.
    ///
    /// The files may only change definitions. The result may hold steps that cannot run.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> datafusion_evolve::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # use datafusion_evolve::{Catalog, Session, SqlFile};
    /// # let session = Session::new(datafusion::prelude::SessionContext::new());
    /// # session.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap())?);
    /// # session.use_namespace("iceberg", "default");
    /// let schema = SqlFile::new("schema.sql", "CREATE OR EVOLVE TABLE orders (id BIGINT)")?;
    /// let saved = session.plan(&[schema]).await?.to_sql()?;
    ///
    /// let approved = session.rehearse(&[SqlFile::new("plan.sql", &saved)?]).await?;
    /// let applied = session.apply(&approved).await?;
    /// assert_eq!(applied.plans()[0].table, "default.orders");
    /// # Ok(()) }
    /// ```
    pub async fn plan(&self, files: &[SqlFile]) -> Result<Changeset> {
        dry_run::run(self, files, self.0.policy.clone()).await
    }

    /// As [`Session::plan`], for a change that is reviewed already: it looks at views only if breaking them is denied.
    pub async fn rehearse(&self, files: &[SqlFile]) -> Result<Changeset> {
        let mut policy = self.0.policy.clone();
        policy.is_reviewed = true;
        dry_run::run(self, files, policy).await
    }

    /// Commits exactly what was planned, and gives it back as applied.
    ///
    /// Nothing changes if a step cannot run or a table has another version by now. The tables of a REST or SQL
    /// catalog change in one transaction. Otherwise a notice says that they went one by one, and an error says
    /// which of them had changed before it.
    pub async fn apply(&self, planned: &Changeset) -> Result<Changeset> {
        self.apply_until(planned, pending()).await
    }

    /// As [`Session::apply`], and stops as [`Session::execute_until`] does.
    pub async fn apply_until(&self, planned: &Changeset, stop: impl Future<Output = ()>) -> Result<Changeset> {
        let cx = self.0.begin();
        let net = planned.net()?;
        let notices = cx.cancellation.run(commit::run(&cx, &net, &planned.names), stop).await?;
        let mut applied = planned.clone();
        applied.notices.extend(notices);
        Ok(if cx.mode() == Mode::DryRun { applied } else { applied.applied() })
    }

    /// An empty changeset, in which to [record](Changeset::record) statements that this session runs one by one.
    pub fn changeset(&self) -> Changeset {
        let own_catalog = self.0.context.state_ref().read().config_options().catalog.default_catalog.clone();
        let addresses =
            self.0.catalogs.all().iter().map(|catalog| (catalog.name.clone(), catalog.address.clone())).collect();
        let names = Spelling { own_catalog, catalogs: self.0.context.catalog_names(), addresses };
        Changeset::new(names, !self.0.catalogs.has_overlays)
    }

    /// The tables that the run does not state, in the namespaces that it uses.
    pub async fn unmanaged(&self, run: &Changeset) -> Result<Vec<String>> {
        let stated = run.effects.iter().filter_map(|effect| match effect {
            Effect::Stated(table) | Effect::Rename { to: table, .. } => Some(table),
            _ => None,
        });
        let stated = BTreeSet::from_iter(stated);
        let mut schemas = BTreeSet::from_iter(stated.iter().map(|table| table.namespace()));
        for effect in &run.effects {
            if let Effect::StatedNamespace(namespace) = effect {
                schemas.insert(namespace.clone());
            }
        }
        let listed = try_join_all(schemas.into_iter().map(|schema| self.tables_in(schema))).await?;
        Ok(listed
            .iter()
            .flatten()
            .filter(|table| !stated.contains(table))
            .map(|table| run.names.table(table))
            .collect())
    }

    async fn tables_in(&self, schema: NamespaceIdentifier) -> Result<Vec<TableIdentifier>> {
        let ops = self.0.catalogs.get(&schema.catalog)?.ops.clone();
        let table = |name| TableIdentifier {
            catalog: schema.catalog.clone(),
            name: TableName { namespace: schema.levels.clone(), name },
        };
        Ok(ops.list_tables(&schema.levels).await?.into_iter().map(table).collect())
    }

    /// Writes a migration file into `folder` for each table that the run changes, even in a dry run.
    /// Returns their locations, and the notices for their author.
    pub async fn write_migrations(&self, run: &Changeset, folder: &str) -> Result<(Vec<String>, Vec<String>)> {
        let cx = self.0.begin();
        let files = migrate::write_files(&cx, run, folder).await?;
        Ok((files, cx.done()?.notices))
    }
}

impl Changeset {
    /// Adds what a statement did. Only what a [dry run](Session::dry_run) did can be saved or applied.
    pub fn record(&mut self, outcome: &Outcome) {
        let is_recorded = |effect: &Effect| !matches!(effect, Effect::Stated(_) | Effect::StatedNamespace(_));
        let has_change = outcome.plans.iter().any(|plan| plan.can_run() && !plan.steps.is_empty());
        if has_change && !outcome.effects.iter().any(is_recorded) {
            self.effects.push(Effect::Unsavable(
                "A saved plan cannot hold MIGRATE, EXPLAIN MIGRATION or CREATE TABLE AS. \
                 Give it only statements that create, change or drop a table's definition.",
            ));
        }
        self.plans.extend(outcome.plans.iter().cloned());
        for effect in &outcome.effects {
            if let Effect::Drop { plan, .. } = effect {
                self.plans.push(plan.clone());
            }
        }
        self.effects.extend(outcome.effects.iter().cloned());
    }
}
