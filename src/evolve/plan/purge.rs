//! Erasing a column from the table's files, with every dropped field that held its values before.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use super::tree::ROOT;
use crate::error::Result;
use crate::evolve::model::{
    Column, Definition, Erasure, Event, Expiry, Facts, Hazard, Name, Path, Relatives, Step, Type,
};

/// The dropped fields that a table has had at `path`, as far as its metadata tells.
pub(crate) fn erasure(definition: &Definition, path: &Path) -> Result<Erasure> {
    let steps = [Step::ExpireSnapshots(Expiry::HoldingColumn(path.clone()))];
    let facts = Facts::of_empty_table();
    let draft = Draft::new(definition, &steps, &facts, false)?;
    Ok(draft.erasure(path, vec![], &draft.lineage.relatives()))
}

impl Draft<'_> {
    pub(super) fn purge_column(&mut self, path: &Path, drop: bool) -> Result<Row> {
        let mut row = if drop {
            self.delete_column(path)?
        } else {
            Row::new(Step::DeleteColumn(path.clone())).named(path.plain())
        };
        let Step::DeleteColumn(path) = row.planned.step.clone() else { return Ok(row) };
        let just_dropped = row.node.into_iter().flat_map(|node| self.tree.subtree(node));
        let relatives = self.lineage.relatives();
        let erasure = self.erasure(&path, just_dropped.collect(), &relatives);
        let strays = self.facts.strays.get(&path.folded()).cloned().unwrap_or_default();
        row.purged = erasure.field_ids.iter().chain(&strays.field_ids).copied().unique().collect();
        if row.purged.is_empty() && !drop {
            return Err(erasure.absence("purge", &strays));
        }
        let at_path = self.fields_ever_at(&path, vec![], &relatives);
        row.planned.field_id = row.planned.field_id.or(at_path.into_iter().filter(|id| row.purged.contains(id)).max());
        row.planned.step = Step::PurgeColumn { path, drop };
        row.planned.undo = None;
        row.warn(Hazard::Irreversible, "Cannot be undone.");
        for source in erasure.sources.keys() {
            row.remark(format!(
                "Its values are also in the dropped column {source}, which takes PURGE COLUMN {source}."
            ));
        }
        strays.advice().into_iter().for_each(|advice| row.remark(advice));
        Ok(row)
    }

    pub(super) fn erasure(&self, path: &Path, just_dropped: Vec<usize>, relatives: &Relatives) -> Erasure {
        let mut erasure = Erasure {
            path: path.clone(),
            field_ids: BTreeSet::new(),
            sources: BTreeMap::new(),
            is_live: self.tree.find(path).is_ok(),
            renamed_to: None,
        };
        let is_dropped = |id: &i32| self.tree.by_id(*id).is_none();
        let mut ids = self.fields_ever_at(path, just_dropped, relatives);
        // Those have no parent on record, so they serve only if the schemas know of none.
        if path.names().len() == 1 || ids.is_empty() {
            ids.extend(self.lineage.former_ids(erasure.name()));
        }
        for id in ids.into_iter().filter(is_dropped) {
            let field = self.before.schema.field(id).or_else(|| self.dropped.field(id));
            let below = field.into_iter().flat_map(Column::walk).flat_map(|field| relatives.family(field.id));
            erasure.field_ids.extend(below.chain([id]).filter(is_dropped));
        }
        if erasure.field_ids.is_empty() {
            let schemas = self.before.history.schemas.iter().filter_map(|stored| stored.schema().ok());
            let mut once = schemas.flat_map(|it| it.fields()).filter(|it| it.name.eq_ignore_ascii_case(erasure.name()));
            let renamed = once.find_map(|field| self.dropped.field(field.id).filter(|last| last.name != field.name));
            erasure.renamed_to = renamed.map(|last| last.name.clone());
        }
        self.add_earlier_holders(&mut erasure, relatives);
        // Newest first, so that the sources of a source are found too.
        for record in self.lineage.records.iter().rev() {
            let (Event::Derivation { bound, .. } | Event::Fill { bound }) = &record.event else {
                continue;
            };
            if !bound.field.walk().any(|field| erasure.all_ids().contains(&field.id)) {
                continue;
            }
            let holds_replaced = |source: &Column| source.walk().any(|field| Some(field.id) == bound.replaces);
            for source in bound.reads.iter().filter(|it| !erasure.field_ids.contains(&it.id) && !holds_replaced(it)) {
                if relatives.family(source.id).iter().all(is_dropped) {
                    let ids = source.walk().flat_map(|field| relatives.family(field.id));
                    let name = &self.dropped.field(source.id).unwrap_or(source).name;
                    erasure.sources.entry(Name::exact(name).to_string()).or_default().extend(ids);
                }
            }
        }
        erasure
    }

    /// Adds to the sources the dropped forms of the columns above a nested field, if its values may be anywhere in them:
    /// in JSON text, or under another name.
    fn add_earlier_holders(&self, erasure: &mut Erasure, relatives: &Relatives) {
        let names = erasure.path.names();
        for depth in 1..names.len() {
            let above = Path(names[..depth].to_vec());
            let ids = self.fields_ever_at(&above, vec![], relatives);
            let is_rearranged = self.lineage.records.iter().any(|record| match &record.event {
                Event::Derivation { bound, replaced: Some(_), .. } => {
                    ids.contains(&bound.field.id) && !bound.is_mere_cast()
                }
                _ => false,
            });
            let form = |id: &i32| self.before.schema.field(*id).or_else(|| self.dropped.field(*id));
            let names_its_fields = |form: &Column| {
                matches!(form.ty, Type::Struct(_)) || names[depth].pick(form.ty.children(), |it| &it.name).is_some()
            };
            let breaks_the_trail = |id: &i32| {
                let is_unknown = || self.tree.by_id(*id).is_none();
                self.lineage.has_forgotten(*id) || form(id).map_or_else(is_unknown, |form| !names_its_fields(form))
            };
            if is_rearranged || ids.iter().any(breaks_the_trail) {
                for id in ids.iter().filter(|id| self.tree.by_id(**id).is_none()) {
                    let below = form(id).into_iter().flat_map(Column::walk).map(|field| field.id);
                    let all = below.chain([*id]).flat_map(|id| relatives.family(id));
                    let dropped = all.filter(|id| self.tree.by_id(*id).is_none());
                    erasure.sources.entry(above.to_string()).or_default().extend(dropped);
                }
            }
        }
    }

    /// The fields that have this path, had it when they were dropped, or were converted to or from one that did.
    fn fields_ever_at(&self, path: &Path, mut removed: Vec<usize>, relatives: &Relatives) -> Vec<i32> {
        removed.extend(self.rows.iter().filter_map(Row::dropped).flat_map(|node| self.tree.subtree(node)));
        let family = |id: i32| {
            let original = self.successors.iter().find(|(_, new)| **new == id).map_or(id, |(old, _)| *old);
            [vec![id], relatives.family(original)].concat()
        };
        let children = |parent: Option<i32>, name: &Name| {
            let live =
                parent.map_or(Some(ROOT), |id| self.tree.by_id(id)).and_then(|it| self.tree.child(it, name).ok());
            let has_same_name = |node: &usize| {
                self.tree.id_of_parent(self.tree.parent(*node)) == parent
                    && name.pick(&[self.tree.field(*node)], |field| &field.name).is_some()
            };
            let nodes = live.into_iter().chain(removed.iter().copied().filter(has_same_name));
            // The former self of a field that the table still has was not dropped under its name, but with its parent.
            let went_with_parent = |id: &i32| {
                parent.is_some_and(|parent| self.tree.by_id(parent).is_none())
                    && relatives.family(*id).into_iter().any(|id| self.before.schema.field(id).is_some())
            };
            let dropped = self.dropped.all_named(parent, name).map(|field| field.id).filter(|id| !went_with_parent(id));
            let named = nodes.map(|node| self.tree.field(node).id).chain(dropped);
            named.flat_map(family).map(Some).collect_vec()
        };
        let step_down =
            |parents: Vec<_>, name| parents.into_iter().flat_map(|id| children(id, name)).unique().collect();
        path.names().iter().fold(vec![None], step_down).into_iter().flatten().collect()
    }
}
