//! Steps that change the partition spec or the sort order.

use itertools::Itertools;

use super::draft::Draft;
use super::orphans::Part;
use super::row::Row;
use super::tree::{Node, ROOT};
use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{
    Name, PartitionField, PartitionRef, PartitionTerm, Path, SortField, SortTerm, Step, Term, Transform,
};

impl Draft<'_> {
    pub(super) fn add_partition_field(&mut self, wanted: &PartitionTerm) -> Result<Row> {
        let (source, term) = self.resolve(&wanted.term)?;
        let source_id = self.tree.field(source).id;
        if let Some(index) = self.live_field(|field| field.source_id == source_id && field.transform == term.transform)
        {
            let name = Name::exact(&self.partitioning[index].name);
            return Err(Error::AlreadyExists(format!("The table is already partitioned by {term}, as {name}.")));
        }
        let earlier = self.earlier_field(source_id, &term.transform, wanted.name.as_ref());
        let name = match (&wanted.name, &earlier) {
            (Some(name), _) => name.as_str().to_owned(),
            (None, Some(earlier)) if self.is_free_name(&earlier.name, source) => earlier.name.clone(),
            (None, _) => term.default_name(self.is_new),
        };
        let field_id = earlier.map_or_else(|| self.next_partition_id(), |earlier| earlier.field_id);
        // A table that began in format 1 may still hold this field, as a void.
        self.partitioning.retain(|field| field.field_id != field_id);
        self.claim_name(&name)?;
        let field = PartitionField { name, transform: term.transform.clone(), source_id, field_id };
        let step = Step::AddPartitionField(PartitionTerm {
            term: term.clone(),
            name: wanted.name.as_ref().map(|name| Name::exact(name.as_str())),
        });
        let mut row = self.partition_row(step, &field).values(None, Some(term.to_string()));
        self.check_term(&mut row, source, &term);
        if self.tree.is_in_collection(source) {
            row.block("A partition's source cannot be inside a list or map. Choose a column outside it.");
        }
        let undo = Step::RemovePartitionField(self.reference(&field));
        self.partitioning.push(field);
        Ok(row.undone_by([undo]))
    }

    pub(super) fn remove_partition_field(&mut self, reference: &PartitionRef) -> Result<Row> {
        let index = self.find_partition_field(reference)?;
        let field = self.partitioning[index].clone();
        let term = self.spell(&field.transform, field.source_id);
        let row = self.partition_row(Step::RemovePartitionField(self.reference(&field)), &field);
        if self.final_format == 1 {
            // Format 1 numbers its fields by position, so none may ever leave.
            self.partitioning[index].transform = Transform::Void;
        } else {
            self.partitioning.remove(index);
        }
        let row = row.values(Some(term.to_string()), None);
        let undo = Step::AddPartitionField(PartitionTerm { term, name: Some(Name::exact(field.name)) });
        Ok(row.undone_by((!self.leave_to_drop(Part::PartitionField(field.field_id))).then_some(undo)))
    }

    pub(super) fn rename_partition_field(&mut self, from: &Name, to: &Name) -> Result<Option<Row>> {
        let index = self.find_partition_field(&PartitionRef::Name(from.clone()))?;
        let field = self.partitioning[index].clone();
        if field.name == to.as_str() {
            return Ok(None);
        }
        self.claim_name(to.as_str())?;
        self.partitioning[index].name = to.as_str().into();
        let step = |from: &str, to: &str| Step::RenamePartitionField { from: from.into(), to: to.into() };
        let row =
            self.partition_row(step(&field.name, to.as_str()), &field).undone_by([step(to.as_str(), &field.name)]);
        Ok(Some(row.values(Some(field.name), Some(to.as_str().into()))))
    }

    pub(super) fn set_sort_order(&mut self, wanted: &[SortTerm]) -> Result<Option<Row>> {
        let mut row = Row::new(Step::SetSortOrder(vec![]));
        let mut fields = vec![];
        for SortTerm { term, descending, nulls_first } in wanted {
            let (source, term) = self.resolve(term)?;
            self.check_term(&mut row, source, &term);
            if self.tree.is_in_collection(source) {
                row.block(format!(
                    "Rows cannot be sorted by {}, which is inside a list or map. Choose a column outside it.",
                    term.source
                ));
            }
            let source_id = self.tree.field(source).id;
            fields.push(SortField {
                transform: term.transform,
                source_id,
                descending: *descending,
                nulls_first: *nulls_first,
            });
        }
        if fields == self.sort_order {
            return Ok(None);
        }
        let old = self.sort_terms();
        self.sort_order = fields;
        let new = self.sort_terms();
        let text = |terms: &[SortTerm]| (!terms.is_empty()).then(|| terms.iter().join(", "));
        row = row.values(text(&old), text(&new));
        row.planned.step = Step::SetSortOrder(new);
        let can_spell = !old.iter().any(|old| matches!(old.term.transform, Transform::Other(_)));
        let undo = if self.leave_to_drop(Part::SortOrder) { vec![] } else { old };
        Ok(Some(if can_spell { row.undone_by([Step::SetSortOrder(undo)]) } else { row }))
    }

    /// Takes a stored spec that has the same fields, so that its files count as up to date.
    pub(super) fn adopt_stored_spec(&mut self) {
        let identity =
            |field: &PartitionField| (field.name.clone(), field.source_id, String::from(field.transform.clone()));
        let in_order = |fields: &[PartitionField]| fields.iter().map(identity).collect_vec();
        let sorted = |fields: &[PartitionField]| in_order(fields).into_iter().sorted().collect_vec();
        let history = &self.before.history;
        let stored = || history.specs.iter().map(|spec| &spec.fields);
        let same = [&self.before.partitioning]
            .into_iter()
            .chain(stored())
            .find(|fields| in_order(fields) == in_order(&self.partitioning));
        let reordered =
            || stored().find(|fields| self.final_format > 1 && sorted(fields) == sorted(&self.partitioning));
        if let Some(fields) = same.or_else(reordered) {
            self.partitioning = fields.clone();
        }
    }

    /// The path of a field, or the one it had when a step dropped it.
    pub(super) fn last_path(&self, id: i32) -> Path {
        let path = self.tree.by_id(id).map(|node| self.tree.path(node)).or_else(|| self.before.schema.path(id));
        path.unwrap_or_else(|| Path::new([format!("field {id}")]))
    }

    pub(super) fn spell(&self, transform: &Transform, source_id: i32) -> Term {
        Term { transform: transform.clone(), source: self.last_path(source_id) }
    }

    pub(super) fn sort_terms(&self) -> Vec<SortTerm> {
        self.sort_order.iter().map(|field| field.spelled(self.spell(&field.transform, field.source_id))).collect()
    }

    pub(super) fn reference(&self, field: &PartitionField) -> PartitionRef {
        field.reference(self.spell(&field.transform, field.source_id))
    }

    fn resolve(&self, term: &Term) -> Result<(Node, Term)> {
        let source = self.column_at(&term.source)?;
        Ok((source, Term { transform: term.transform.clone(), source: self.tree.path(source) }))
    }

    fn check_term(&self, row: &mut Row, source: Node, term: &Term) {
        let ty = self.tree.column(source).ty;
        match term.transform {
            Transform::Void | Transform::Other(_) => {
                row.block(format!("{term} is not a transform that a table can be given."))
            }
            Transform::Bucket(n) | Transform::Truncate(n) if n == 0 || n > i32::MAX as u32 => {
                row.block(format!("The number in {term} must be between 1 and {}.", i32::MAX));
            }
            Transform::Identity if !term.transform.accepts(&ty) => {
                row.block(format!(
                    "{} is {ty}, which cannot partition or sort rows. Choose another column.",
                    term.source
                ));
            }
            _ if !term.transform.accepts(&ty) => {
                row.block(format!("{term} is not defined, as {} is {ty}. Choose another transform.", term.source))
            }
            _ => {}
        }
    }

    fn partition_row(&self, step: Step, field: &PartitionField) -> Row {
        let mut row = Row::new(step).named(&field.name);
        row.planned.field_id = Some(field.field_id);
        for field in &self.before.partitioning {
            if let Transform::Other(name) = &field.transform {
                row.block(format!(
                    "The partitioning has the unknown transform {name}. Change it with an engine that knows it."
                ));
            }
        }
        row
    }

    fn live_field(&self, is_it: impl Fn(&PartitionField) -> bool) -> Option<usize> {
        self.partitioning.iter().position(|field| field.transform != Transform::Void && is_it(field))
    }

    fn find_partition_field(&self, reference: &PartitionRef) -> Result<usize> {
        let by_term = |term: &Term| {
            // An earlier step may have dropped the source.
            let dropped =
                || self.before.schema.find(&term.source).filter(|source| self.tree.by_id(source.id).is_none());
            let source = self.column_at(&term.source).map(|node| self.tree.field(node));
            let source_id = source.or_else(|error| dropped().ok_or(error))?.id;
            Ok::<_, Error>(self.live_field(|field| field.source_id == source_id && field.transform == term.transform))
        };
        let live = self.partitioning.iter().filter(|field| field.transform != Transform::Void).collect_vec();
        match reference {
            PartitionRef::Term(term) => by_term(term)?.ok_or_else(|| {
                Error::NotFound(format!("The table is not partitioned by {term}. SHOW CREATE TABLE lists its fields."))
            }),
            PartitionRef::Name(name) => {
                let identity = Term { transform: Transform::Identity, source: Path(vec![name.clone()]) };
                let named = name.pick(&live, |field| &field.name);
                let found = named.and_then(|named| self.live_field(|field| field == *named));
                found.or_else(|| by_term(&identity).ok()?).ok_or_else(|| {
                    let advice = suggestion(name.as_str(), live.iter().map(|field| field.name.as_str()));
                    Error::NotFound(format!("There is no partition field {name}.{advice}"))
                })
            }
        }
    }

    /// A stored partition field with this source and transform. From format 2 on, such a field keeps its ID.
    fn earlier_field(&self, source_id: i32, transform: &Transform, name: Option<&Name>) -> Option<PartitionField> {
        let stored = self.before.history.specs.iter().flat_map(|spec| &spec.fields).chain(&self.before.partitioning);
        let is_unused = |id| self.live_field(|field| field.field_id == id).is_none();
        stored
            .filter(|field| self.final_format > 1 && field.source_id == source_id && field.transform == *transform)
            .filter(|field| is_unused(field.field_id))
            .max_by_key(|field| name.is_some_and(|name| name.as_str() == field.name))
            .cloned()
    }

    pub(super) fn next_partition_id(&mut self) -> i32 {
        let by_position = self.partitioning.last().map_or(1000, |last| last.field_id.saturating_add(1));
        let id = if self.final_format == 1 { by_position } else { self.last_partition_id.saturating_add(1).max(1000) };
        self.last_partition_id = self.last_partition_id.max(id);
        id
    }

    fn is_free_name(&self, name: &str, source: Node) -> bool {
        self.live_field(|field| field.name == name).is_none()
            && self.tree.by_dotted_name(ROOT, name).iter().all(|node| *node == source)
    }

    /// Frees `name` for a partition field, or fails. A void field gives way, as it does in Java.
    pub(super) fn claim_name(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            invalid!("A partition field's name cannot be empty.");
        }
        if self.live_field(|field| field.name == name).is_some() {
            let name = Name::exact(name);
            return Err(Error::AlreadyExists(format!(
                "Partition field {name} already exists. Choose another name with AS."
            )));
        }
        for void in self.partitioning.iter_mut().filter(|field| field.name == name) {
            void.name = format!("{name}_{}", void.field_id);
        }
        Ok(())
    }
}
