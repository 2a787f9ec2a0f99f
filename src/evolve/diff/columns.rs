//! The difference in columns, at every depth.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::fit::{check_are_typed, column_to_hold, decimal_to_hold, keeps_untyped, type_to_hold};
use super::matching::{Hint, Siblings};
use super::order::stay_in_place;
use super::using::Usings;
use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{
    Column, Constant, Definition, Dropped, Fit, Name, Origin, Path, Position, Step, Target, Type,
};

/// The column steps from `current` to `target`. `format` is the one that the table will have.
pub(super) fn diff(current: &Definition, target: &Target, format: u8, table_is_new: bool) -> Result<Vec<Step>> {
    let fields = || target.columns.iter().flat_map(Column::walk);
    let by_id = target.by_field_id && !table_is_new;
    if by_id && (!target.renames.is_empty() || fields().any(|field| matches!(field.origin, Origin::RenamedFrom(_)))) {
        invalid!("This target is matched by field ID, which already tells the renames. Remove the rename hints.");
    }
    let restores = by_id || fields().any(|field| field.origin == Origin::Restored);
    let differ = Differ {
        target,
        format,
        follows_hints: !table_is_new,
        using: if table_is_new { Usings::default() } else { Usings::of(target, current)? },
        add_only: target.add_only && !table_is_new,
        current_ids: by_id.then(|| current.schema.fields().map(|field| field.id).collect()),
        dropped: if restores { Dropped::of(current)? } else { Dropped::default() },
    };
    let hints = target.renames.iter().map(|(path, to)| (path.names(), to)).collect_vec();
    let mut steps = Steps::default();
    differ.siblings(&Parent::default(), &current.schema.columns, &target.columns, &hints, &mut steps)?;
    Ok(steps.in_order())
}

/// Steps by kind, since a plan runs them kind by kind.
#[derive(Default)]
struct Steps {
    drops: Vec<Step>,
    renames: Vec<Step>,
    types: Vec<Step>,
    additions: Vec<Step>,
    fills: Vec<Step>,
    nullability: Vec<Step>,
    defaults: Vec<Step>,
    comments: Vec<Step>,
    moves: Vec<Step>,
}

impl Steps {
    fn kinds(&mut self) -> [&mut Vec<Step>; 9] {
        let Self { drops, renames, types, additions, fills, nullability, defaults, comments, moves } = self;
        [drops, renames, types, additions, fills, nullability, defaults, comments, moves]
    }

    fn in_order(mut self) -> Vec<Step> {
        self.kinds().into_iter().flat_map(std::mem::take).collect()
    }

    fn append(&mut self, mut other: Self) {
        for (own, more) in self.kinds().into_iter().zip(other.kinds()) {
            own.append(more);
        }
    }

    /// Whether the steps inside a column make it another type, and have no `USING` of their own for that.
    fn need_conversion(&self) -> bool {
        let requires = self.nullability.iter().any(|step| matches!(step, Step::SetNullability { required: true, .. }));
        let has_using =
            !self.fills.is_empty() || self.types.iter().any(|step| matches!(step, Step::ConvertColumn { .. }));
        !has_using && (requires || [&self.drops, &self.types, &self.additions].iter().any(|steps| !steps.is_empty()))
    }
}

/// The holder of some sibling columns: a field, or the table itself.
#[derive(Default)]
struct Parent {
    id: Option<i32>,
    /// Its path before any rename. Drops run before the renames, and all other steps after those of their parents.
    before_renames: Path,
    path: Path,
}

struct Differ<'a> {
    target: &'a Target,
    format: u8,
    follows_hints: bool,
    using: Usings<'a>,
    add_only: bool,
    /// The table's field IDs, if columns match by ID.
    current_ids: Option<HashSet<i32>>,
    dropped: Dropped,
}

impl Differ<'_> {
    fn siblings(
        &self,
        parent: &Parent,
        current: &[Column],
        wanted: &[Column],
        hints: &[Hint],
        steps: &mut Steps,
    ) -> Result<()> {
        let mut siblings = Siblings::new(&parent.path, current, wanted);
        let mut deeper_hints = HashMap::new();
        if self.current_ids.is_some() {
            siblings.match_by_id();
        } else if self.follows_hints {
            deeper_hints = siblings.match_by_hints(hints)?;
        }
        siblings.match_by_name(|column| {
            self.current_ids.is_none() || self.dropped.with_id(parent.id, column.id).is_none()
        })?;
        let matches = (0..wanted.len()).map(|index| siblings.match_of(index)).collect_vec();
        let names = wanted.iter().zip(&matches).map(|(column, found)| match found {
            Some(found) if !found.takes_wanted_name || self.add_only => current[found.index].name.as_str(),
            _ => column.name.as_str(),
        });
        let mut names = names.collect_vec();

        let keeps_others = self.target.keep_other_columns || self.add_only;
        let is_displaced = |index: usize| siblings.is_displaced(index) && !self.add_only;
        let stays = |index: &usize| siblings.is_listed(*index) || keeps_others && !is_displaced(*index);
        let (kept, unlisted): (Vec<_>, Vec<_>) = (0..current.len()).partition(stays);
        steps.drops.extend(
            unlisted.iter().map(|index| Step::DeleteColumn(parent.before_renames.child(&current[*index].name))),
        );
        let renames = matches
            .iter()
            .zip(&names)
            .filter_map(|(found, name)| Some((current[found.as_ref()?.index].name.as_str(), *name)));
        steps.renames.extend(ordered_renames(&parent.path, renames.filter(|(old, new)| old != new).collect()));

        // Columns that stay, and new ones placed after them, are in the right order; the rest move last.
        let reorders = !keeps_others && self.target.fit != Fit::Data;
        let mut in_place = stay_in_place(&matches.iter().flatten().map(|found| found.index).collect_vec()).into_iter();
        let mut anchor = None;
        let mut anchor_is_last = kept.is_empty();
        for (index, column) in wanted.iter().enumerate() {
            let hints = deeper_hints.get(&index).map_or(&[][..], Vec::as_slice);
            let Some(found) = matches[index] else {
                let position = (reorders && !anchor_is_last).then(|| after(anchor));
                names[index] = self.add_or_restore(parent, column, hints, position, steps)?;
                anchor = Some(names[index]);
                continue;
            };
            if in_place.next() == Some(true) {
                anchor = Some(names[index]);
                anchor_is_last = kept.last() == Some(&found.index);
            } else if reorders {
                let position = after(index.checked_sub(1).map(|previous| names[previous]));
                steps.moves.push(Step::MoveColumn { path: parent.path.child(names[index]), position });
            }
            self.column(parent, names[index], &current[found.index], column, hints, steps)?;
        }
        Ok(())
    }

    /// Adds or restores `wanted`, and returns the name it gets.
    fn add_or_restore<'a>(
        &'a self,
        parent: &Parent,
        wanted: &'a Column,
        hints: &[Hint],
        position: Option<Position>,
        steps: &mut Steps,
    ) -> Result<&'a str> {
        let path = parent.path.child(&wanted.name);
        let Some(earlier) = self.earlier_column(parent, wanted, &path)? else {
            self.check_nothing_is_hinted(&path, wanted, hints)?;
            check_are_typed(std::slice::from_ref(wanted))?;
            let mut column = Box::new(wanted.as_declared());
            if self.target.fit == Fit::Data {
                column_to_hold(&mut column, self.format);
            }
            let may_be_required = match self.target.fit {
                Fit::Records => !self.follows_hints,
                Fit::Declared => !self.add_only,
                Fit::Exact | Fit::Data => true,
            };
            column.required &= may_be_required;
            steps.fills.extend(self.using.fills(&path));
            if self.using.get(|| path.clone()).is_some() && column.required {
                column.required = false;
                steps.nullability.push(Step::SetNullability { path, required: true });
            }
            steps.additions.push(Step::AddColumn { parent: parent.path.clone(), column, position });
            return Ok(&wanted.name);
        };
        let field_id = self.current_ids.as_ref().map(|_| earlier.id);
        let name = if field_id.is_some() { &wanted.name } else { &earlier.name };
        steps.additions.push(Step::RestoreColumn { path: parent.path.child(name), field_id, position });

        // It must be back before it can change. Whether it comes back required depends on the data.
        let earlier = Column { name: name.clone(), required: earlier.required && !wanted.required, ..earlier.clone() };
        let parent = Parent { id: parent.id, before_renames: parent.path.clone(), path: parent.path.clone() };
        let mut changes = Steps::default();
        self.column(&parent, name, &earlier, wanted, hints, &mut changes)?;
        if changes.fills.is_empty() && changes.types.is_empty() {
            changes.fills = self.using.fills(&parent.path.child(name));
        }
        steps.additions.extend(changes.in_order());
        Ok(name)
    }

    fn earlier_column(&self, parent: &Parent, wanted: &Column, path: &Path) -> Result<Option<&Column>> {
        if let Some(current_ids) = &self.current_ids {
            if current_ids.contains(&wanted.id) {
                invalid!(
                    "Field {} is not where the target has it, at {path}. A field cannot move between structs. Add a field there, and fill it with USING.",
                    wanted.id
                );
            }
            return Ok(self.dropped.with_id(parent.id, wanted.id));
        }
        if wanted.origin != Origin::Restored || !self.follows_hints {
            return Ok(None);
        }
        self.dropped.last_named(parent.id, &wanted.spelling()).map(Some).ok_or_else(|| {
            let advice = suggestion(&wanted.name, self.dropped.names_under(parent.id));
            Error::NotFound(format!(
                "Cannot restore {path}: no stored schema has a dropped column of that name.{advice}"
            ))
        })
    }

    fn check_nothing_is_hinted(&self, path: &Path, new: &Column, hints: &[Hint]) -> Result<()> {
        let is_hinted = |field: &Column| matches!(field.origin, Origin::RenamedFrom(_) | Origin::Restored);
        if self.follows_hints && (!hints.is_empty() || new.walk().skip(1).any(is_hinted)) {
            invalid!(
                "{path} is a new column, so nothing in it can be renamed or restored. If it is not new, give it RENAMED FROM."
            );
        }
        Ok(())
    }

    /// The steps for a column that is in both, and will be called `name`.
    fn column(
        &self,
        parent: &Parent,
        name: &str,
        current: &Column,
        wanted: &Column,
        hints: &[Hint],
        steps: &mut Steps,
    ) -> Result<()> {
        let fit = self.target.fit;
        let path = || parent.path.child(name);
        let mut default = current.default();
        let unstated = wanted.unstated();
        let using = if self.add_only { None } else { self.using.get(path) };
        let mut converts = false;
        if current.ty.nests_like(&wanted.ty) {
            let parent = Parent {
                id: Some(current.id),
                before_renames: parent.before_renames.child(&current.name),
                path: path(),
            };
            let mut inside = Steps::default();
            self.children(&parent, &current.ty, &wanted.ty, hints, &mut inside)?;
            converts = using.is_some_and(|using| !self.using.is_spent(using, current)) && inside.need_conversion();
            if !converts {
                steps.append(inside);
            }
        }
        if self.add_only {
            return Ok(());
        }
        let new_type = if converts { Some(wanted.as_declared().ty) } else { self.new_type(&current.ty, wanted)? };
        let fill = if new_type.is_none() && wanted.required { using } else { None };
        if let (Some(to), Some(using)) = (&new_type, using)
            && self.using.converts(using, current, to)
        {
            default = current.converted(to).default();
            steps.types.push(Step::ConvertColumn {
                path: path(),
                to: to.clone(),
                using: using.clone(),
                undo: self.using.undo(&path()),
            });
        } else if let Some(to) = new_type {
            let widened = current.write_default.as_ref().and_then(|value| Constant::widen(value, &current.ty, &to));
            default = widened.and_then(|value| Constant::from_json(&value, &to));
            let is_legal = current.ty.promotes_to(&to);
            steps.types.push(Step::ChangeType { path: path(), to });
            if !is_legal {
                // The step is blocked, and a default of the wanted type would not fit the column.
                default = wanted.default();
            }
        }
        let is_in_key = || self.target.key.iter().flatten().any(|key| key.folded() == path().folded());
        if current.required != wanted.required
            && !unstated.nullability
            && (matches!(fit, Fit::Exact | Fit::Declared) || current.required || is_in_key())
        {
            steps.fills.extend(fill.map(|using| Step::FillColumn { path: path(), using: using.clone() }));
            steps.nullability.push(Step::SetNullability { path: path(), required: wanted.required });
        }
        if fit == Fit::Exact && !unstated.default && default != wanted.default() {
            steps.defaults.push(Step::SetDefault { path: path(), value: wanted.default() });
        }
        let states_comment = fit == Fit::Exact || (fit != Fit::Data && wanted.comment.is_some());
        if states_comment && current.comment != wanted.comment {
            steps.comments.push(Step::SetComment { path: path(), comment: wanted.comment.clone() });
        }
        Ok(())
    }

    fn new_type(&self, current: &Type, wanted: &Column) -> Result<Option<Type>> {
        if current.nests_like(&wanted.ty) || wanted.unstated().accepts(current) || keeps_untyped(current, wanted) {
            return Ok(None);
        }
        check_are_typed(std::slice::from_ref(wanted))?;
        Ok(match self.target.fit {
            Fit::Data => decimal_to_hold(current, wanted).or_else(|| type_to_hold(current, &wanted.ty)),
            _ => (*current != wanted.ty).then(|| wanted.as_declared().ty),
        })
    }

    fn children(
        &self,
        parent: &Parent,
        current: &Type,
        wanted: &Type,
        hints: &[Hint],
        steps: &mut Steps,
    ) -> Result<()> {
        if let Type::Struct(fields) = current {
            return self.siblings(parent, fields, wanted.children(), hints, steps);
        }
        let enters =
            |(path, _): &Hint, child: &Column| path.len() > 1 && path[0].as_str().eq_ignore_ascii_case(&child.name);
        if let Some((path, _)) = hints.iter().find(|hint| !current.children().iter().any(|child| enters(hint, child))) {
            let path = parent.path.child(path[0].as_str());
            let children = current.children().iter().map(|child| &child.name).join(" or ");
            invalid!(
                "Cannot rename {path}. Inside {}, the path goes through {children}, and then names the field.",
                parent.path
            );
        }
        current.children().iter().zip(wanted.children()).try_for_each(|(current, wanted)| {
            let hints =
                hints.iter().filter(|hint| enters(hint, current)).map(|(path, to)| (&path[1..], *to)).collect_vec();
            self.column(parent, &current.name, current, wanted, &hints, steps)
        })
    }
}

fn after(previous: Option<&str>) -> Position {
    previous.map_or(Position::First, |name| Position::After(Name::exact(name)))
}

/// Orders renames so that each new name is free. Matching by ID can swap names, which takes a spare one.
fn ordered_renames(parent: &Path, renames: Vec<(&str, &str)>) -> Vec<Step> {
    let step = |old: &str, new: &str| Step::RenameColumn { path: parent.child(old), to: Name::exact(new) };
    let mut pending: HashMap<_, _> = renames.iter().map(|rename| (rename.0.to_lowercase(), *rename)).collect();
    let mut steps = vec![];
    for (start, _) in renames {
        // Each link wants the name that the next one has.
        let first = pending.remove(&start.to_lowercase());
        let chain = std::iter::successors(first, |(_, new)| pending.remove(&new.to_lowercase())).collect_vec();
        match &chain[..] {
            [(old, new), rest @ ..]
                if rest.last().is_some_and(|(_, last)| last.to_lowercase() == old.to_lowercase()) =>
            {
                let spare = format!("{old}__renaming");
                steps.push(step(old, &spare));
                steps.extend(rest.iter().rev().map(|(old, new)| step(old, new)));
                steps.push(step(&spare, new));
            }
            chain => steps.extend(chain.iter().rev().map(|(old, new)| step(old, new))),
        }
    }
    steps
}
