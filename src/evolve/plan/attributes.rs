//! Steps that change a column's type, nullability, default or comment, and the key.

use itertools::Itertools;

use super::draft::Draft;
use super::orphans::Part;
use super::row::Row;
use crate::error::{Result, invalid};
use crate::evolve::model::{Constant, Hazard, Path, Step, Type};

/// The fix for anything that needs format 3.
pub(super) const UPGRADE_TO_3: &str = "Set 'format-version' = '3', which the same statement may do.";

impl Draft<'_> {
    pub(super) fn change_type(&mut self, path: &Path, to: &Type) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        let from = self.tree.column(node).as_declared().ty;
        if from == *to {
            return Ok(None);
        }
        let step = Step::ChangeType { path: self.tree.path(node), to: to.clone() };
        let mut row = self.column_row(step, node).values(Some(from.to_string()), Some(to.to_string()));
        if row.is_blocked() {
            return Ok(Some(row));
        }
        if let Some(why) = why_no_promotion(&from, to, || self.how_to_convert(node, &from, to)) {
            row.block(why);
            return Ok(Some(row));
        }
        if from == Type::Date {
            if self.final_format < 3 {
                row.block(format!("DATE to {to} needs format 3. {UPGRADE_TO_3}"));
            }
            row.warn(Hazard::BreaksReaders, format!("Spark and other engines cannot read older DATE files as {to}."));
        }
        row.warn(Hazard::Irreversible, "Cannot be undone.");
        let field = self.tree.field_mut(node);
        for default in [&mut field.initial_default, &mut field.write_default].into_iter().flatten() {
            match Constant::widen(default, &from, to) {
                Some(widened) => **default = widened,
                None => row.block(format!("Its default {default} does not fit {to}.")),
            }
        }
        field.ty = to.clone();
        Ok(Some(row))
    }

    pub(super) fn set_nullability(&mut self, path: &Path, required: bool) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        if self.tree.field(node).required == required {
            return Ok(None);
        }
        let path = self.tree.path(node);
        let step = |required| Step::SetNullability { path: path.clone(), required };
        let text = |required| Some(if required { "NOT NULL" } else { "NULL" }.to_owned());
        let row = self.column_row(step(required), node).values(text(!required), text(required));
        self.tree.field_mut(node).required = required;
        Ok(Some(row.undone_by([step(!required)])))
    }

    pub(super) fn set_default(&mut self, path: &Path, value: &Option<Constant>) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        let path = self.tree.path(node);
        let field = self.tree.field(node);
        let json = match value.as_ref().map(|value| value.to_json(&field.ty)).transpose() {
            Ok(json) => json,
            Err(why) => invalid!("The default of {path} is wrong: {why}."),
        };
        let old = field.default();
        let new = json.as_ref().and_then(|json| Constant::from_json(json, &field.ty));
        if old == new {
            return Ok(None);
        }
        let step = |value: &Option<Constant>| Step::SetDefault { path: path.clone(), value: value.clone() };
        let text = |value: &Option<Constant>| value.as_ref().map(Constant::to_string);
        let mut row = self.column_row(step(&new), node).values(text(&old), text(&new));
        if !self.refuse_collection_child(&mut row, node, "have a default") && new.is_some() && self.final_format < 3 {
            row.block(format!("A default needs format 3. {UPGRADE_TO_3}"));
        }
        row.remark("Existing rows keep their values.");
        self.tree.field_mut(node).write_default = json.map(Box::new);
        Ok(Some(row.undone_by([step(&old)])))
    }

    pub(super) fn set_comment(&mut self, path: &Path, comment: &Option<String>) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        let old = std::mem::replace(&mut self.tree.field_mut(node).comment, comment.clone());
        if old == *comment {
            return Ok(None);
        }
        let step = |comment: &Option<String>| Step::SetComment { path: self.tree.path(node), comment: comment.clone() };
        let mut row = self.column_row(step(comment), node).undone_by([step(&old)]).values(old, comment.clone());
        self.refuse_collection_child(&mut row, node, "have a comment");
        Ok(Some(row))
    }

    pub(super) fn set_key(&mut self, paths: &[Path]) -> Result<Option<Row>> {
        let ids = paths.iter().map(|path| Ok(self.tree.field(self.column_at(path)?).id)).collect::<Result<Vec<_>>>()?;
        let ids: Vec<_> = ids.into_iter().sorted().dedup().collect();
        if ids == self.key {
            return Ok(None);
        }
        let old = std::mem::replace(&mut self.key, ids);
        let spell = |ids: &[i32]| ids.iter().map(|id| self.last_path(*id)).collect::<Vec<_>>();
        let text = |paths: &[Path]| (!paths.is_empty()).then(|| paths.iter().join(", "));
        let old_paths = spell(&old);
        let new_paths = spell(&self.key);
        let mut row = Row::new(Step::SetIdentifierFields(new_paths.clone())).values(text(&old_paths), text(&new_paths));
        if new_paths.is_empty() {
            row.remark("The table has no PRIMARY KEY any more, which writers that upsert may need.");
        }
        let undo = if self.leave_to_drop(Part::Key) { vec![] } else { old_paths };
        Ok(Some(row.undone_by([Step::SetIdentifierFields(undo)])))
    }
}

fn why_no_promotion(from: &Type, to: &Type, fix: impl Fn() -> String) -> Option<String> {
    Some(match (from, to) {
        _ if from.nests_like(to) => "A nested type changes field by field. Alter its fields, or use EVOLVE TO.".into(),
        _ if from.is_nested() || to.is_nested() => format!("Iceberg cannot change how a column is nested. {}", fix()),
        _ if from.promotes_to(to) => return None,
        (Type::Decimal { scale: old, .. }, Type::Decimal { scale: new, .. }) if old != new => {
            format!("Another scale would change the meaning of the stored values. {}", fix())
        }
        _ if to.promotes_to(from) => format!("{from} to {to} can lose values. {}", fix()),
        _ => format!("Iceberg cannot read {from} values as {to}. {}", fix()),
    })
}
