//! The `USING`s of a target, by the column that they are for.

use std::collections::BTreeMap;

use super::layout::resolve;
use crate::error::{Result, invalid};
use crate::evolve::model::{Expression, Path, Schema, Step, Target};

#[derive(Default)]
pub(super) struct Usings<'a>(BTreeMap<Vec<String>, (Path, &'a Expression)>);

impl<'a> Usings<'a> {
    pub fn of(target: &'a Target) -> Result<Self> {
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
        Ok(Self(by_path))
    }

    pub fn get(&self, path: impl FnOnce() -> Path) -> Option<&'a Expression> {
        if self.0.is_empty() { None } else { self.0.get(&path().folded()).map(|(_, using)| *using) }
    }

    /// The steps that fill the new column at `path`, and then its fields.
    pub fn fills(&self, path: &Path) -> Vec<Step> {
        let start = path.folded();
        let within = self.0.range(start.clone()..).take_while(|(folded, _)| folded.starts_with(&start));
        let fill = |(own, using): &(Path, &Expression)| {
            let names = path.names().iter().chain(&own.names()[start.len()..]).cloned();
            Step::FillColumn { path: Path(names.collect()), using: Expression::clone(using) }
        };
        within.map(|(_, entry)| fill(entry)).collect()
    }
}
