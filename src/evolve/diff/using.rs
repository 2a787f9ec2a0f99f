//! The `USING`s of a target, by the column that they are for.

use std::collections::BTreeMap;

use super::layout::resolve;
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Definition, Expression, Lineage, Path, Schema, Spent, Step, Target, Type};

#[derive(Default)]
pub(super) struct Usings<'a> {
    by_path: BTreeMap<Vec<String>, (Path, &'a Expression)>,
    undos: BTreeMap<Vec<String>, &'a Expression>,
    spent: Spent,
}

impl<'a> Usings<'a> {
    pub fn of(target: &'a Target, current: &Definition) -> Result<Self> {
        if target.using.is_empty() {
            return Ok(Self::default());
        }
        let schema = Schema { columns: target.columns.clone(), ..Schema::default() };
        let mut by_path = BTreeMap::new();
        for (path, using) in &target.using {
            let (_, path) = resolve(&schema, path, "USING")?;
            if by_path.insert(path.folded(), (path.clone(), using)).is_some() {
                invalid!("{path} is given USING twice. Keep one.");
            }
        }
        let undo = |(path, undo): &'a (Path, Expression)| Ok((resolve(&schema, path, "UNDO USING")?.1.folded(), undo));
        let undos = target.undo_using.iter().map(undo).collect::<Result<_>>()?;
        Ok(Self { by_path, undos, spent: Lineage::of(current)?.spent() })
    }

    pub fn get(&self, path: impl FnOnce() -> Path) -> Option<&'a Expression> {
        if self.by_path.is_empty() { None } else { self.by_path.get(&path().folded()).map(|(_, using)| *using) }
    }

    pub fn undo(&self, path: &Path) -> Option<Expression> {
        self.undos.get(&path.folded()).copied().cloned()
    }

    /// Whether `using` converts `column` to `to`. One that has stayed in a file since it ran must not change the values again.
    pub fn converts(&self, using: &Expression, column: &Column, to: &Type) -> bool {
        !self.spent.has(column.id, using) || !column.ty.promotes_to(to) && using.only_casts().is_some()
    }

    pub fn is_spent(&self, using: &Expression, column: &Column) -> bool {
        self.spent.has(column.id, using) && using.only_casts().is_none()
    }

    /// The steps that fill the new column at `path`, and then its fields.
    pub fn fills(&self, path: &Path) -> Vec<Step> {
        let start = path.folded();
        let within = self.by_path.range(start.clone()..).take_while(|(folded, _)| folded.starts_with(&start));
        let fill = |(own, using): &(Path, &Expression)| {
            let names = path.names().iter().chain(&own.names()[start.len()..]).cloned();
            Step::FillColumn { path: Path(names.collect()), using: Expression::clone(using) }
        };
        within.map(|(_, entry)| fill(entry)).collect()
    }
}
