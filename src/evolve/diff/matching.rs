//! Matches a target's fields with those of a struct in the table. Renames are never guessed.

use std::collections::HashMap;

use smallvec::SmallVec;

use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{Column, Name, NameIndex, Origin, Path};

/// One entry of `RENAME (..)`, with the rest of its path below some depth.
pub(super) type Hint<'a> = (&'a [Name], &'a Name);

/// The fields of one struct, in the table and in the target.
pub(super) struct Siblings<'a> {
    /// The struct's path in the target.
    parent: &'a Path,
    current: Index<'a>,
    wanted: Index<'a>,
    /// For each wanted field, the current field that it is.
    matches: Vec<Option<usize>>,
    /// For each current field, the wanted field that it is.
    claims: Vec<Option<usize>>,
    /// The wanted fields that a hint or ID has matched, whose own spelling therefore counts.
    renamed: Vec<bool>,
    /// The current fields whose names a hint gives to other fields.
    displaced: Vec<usize>,
}

/// A wanted field's match.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub index: usize,
    pub takes_wanted_name: bool,
}

impl<'a> Siblings<'a> {
    pub fn new(parent: &'a Path, current: &'a [Column], wanted: &'a [Column]) -> Self {
        Self {
            parent,
            current: Index::new(current),
            wanted: Index::new(wanted),
            matches: vec![None; wanted.len()],
            claims: vec![None; current.len()],
            renamed: vec![false; wanted.len()],
            displaced: vec![],
        }
    }

    pub fn match_of(&self, wanted: usize) -> Option<Match> {
        self.matches[wanted].map(|index| Match { index, takes_wanted_name: self.renamed[wanted] })
    }

    pub fn is_listed(&self, current: usize) -> bool {
        self.claims[current].is_some()
    }

    pub fn is_displaced(&self, current: usize) -> bool {
        self.displaced.contains(&current)
    }

    pub fn match_by_id(&mut self) {
        let by_id: HashMap<_, _> =
            self.current.columns.iter().enumerate().map(|(index, column)| (column.id, index)).collect();
        for (wanted, column) in self.wanted.columns.iter().enumerate() {
            if let Some(&current) = by_id.get(&column.id) {
                self.pair(wanted, current, true);
            }
        }
    }

    /// Follows `RENAMED FROM`, aliases and this level's `hints`. Returns the deeper hints of each wanted field.
    pub fn match_by_hints(&mut self, hints: &[Hint<'a>]) -> Result<HashMap<usize, Vec<Hint<'a>>>> {
        let mut renames: Vec<(Name, usize)> = vec![];
        for (wanted, column) in self.wanted.columns.iter().enumerate() {
            match &column.origin {
                Origin::RenamedFrom(old) => renames.push((Name::clone(old), wanted)),
                Origin::Aliases(aliases) if self.current.find(&column.spelling()).is_none() => {
                    let is_former_name =
                        |name: &Name| self.current.find(name).is_some() && self.wanted.find(name).is_none();
                    renames.extend(aliases.iter().map(Name::exact).find(is_former_name).map(|old| (old, wanted)));
                }
                _ => {}
            }
        }
        for (path, to) in hints {
            if let [old] = path {
                let Some(wanted) = self.wanted.find(to) else {
                    let advice = suggestion(to.as_str(), self.wanted.names());
                    invalid!(
                        "Cannot rename {} to {to}: the target has no column {to}.{advice}",
                        self.path(old.as_str())
                    );
                };
                renames.push((old.clone(), wanted));
            }
        }
        let by_old_name = self.check_hints_are_distinct(&renames)?;
        for (old, wanted) in &renames {
            self.follow_hint(old, *wanted)?;
        }

        let mut deeper = HashMap::<_, Vec<_>>::new();
        for (path, to) in hints {
            if let [first, rest @ ..] = path
                && !rest.is_empty()
            {
                let renamed = by_old_name.get(&first.as_str().to_lowercase()).copied();
                let Some(wanted) = renamed.or_else(|| self.wanted.find_loosely(first)) else {
                    let advice = suggestion(first.as_str(), self.current.names());
                    return Err(Error::NotFound(format!(
                        "RENAME names {}, which is not in the target.{advice}",
                        self.path(first.as_str())
                    )));
                };
                deeper.entry(wanted).or_default().push((rest, *to));
            }
        }
        Ok(deeper)
    }

    /// Matches the wanted fields that are still free, and that `may_match`, by name.
    pub fn match_by_name(&mut self, may_match: impl Fn(&Column) -> bool) -> Result<()> {
        let mut next = 0;
        for (wanted, column) in self.wanted.columns.iter().enumerate() {
            // Most columns follow the one that they followed, and so need no search.
            let in_order =
                self.current.columns.get(next).is_some_and(|current| current.name == column.name).then_some(next);
            if self.matches[wanted].is_none()
                && may_match(column)
                && let Some(current) = in_order.or_else(|| self.current.find_text(&column.name, column.any_case))
                && !self.is_listed(current)
            {
                self.pair(wanted, current, false);
                next = current + 1;
            }
        }
        for (wanted, column) in self.wanted.columns.iter().enumerate() {
            if self.matches[wanted].is_some() && !self.renamed[wanted] {
                continue;
            }
            if self.wanted.find_any_case(&column.name).len() > 1 {
                invalid!("The target lists {} twice, letter case aside. Keep one.", self.path(&column.name));
            }
            let unlisted =
                self.current.find_any_case(&column.name).into_iter().find(|current| !self.is_listed(*current));
            if let Some(other) = unlisted
                && self.matches[wanted].is_none()
                && may_match(column)
            {
                let new = Name::exact(&column.name);
                let old = Name::exact(&self.current.columns[other].name);
                invalid!(
                    "{} differs from the column {old} only by letter case. To change the spelling, write {new} with \
                     RENAMED FROM {old}, or add RENAME ({} TO {new}).",
                    self.path(&column.name),
                    self.path(old.as_str())
                );
            }
        }
        Ok(())
    }

    /// Refuses two hints for one old or new name. Returns the wanted field for each old name, in lower case.
    fn check_hints_are_distinct(&self, renames: &[(Name, usize)]) -> Result<HashMap<String, usize>> {
        let mut by_old = HashMap::new();
        let mut by_new = HashMap::new();
        let new_name = |wanted: usize| Name::exact(&self.wanted.columns[wanted].name);
        for (old, wanted) in renames {
            if let Some(other) = by_old.insert(old.as_str().to_lowercase(), *wanted)
                && other != *wanted
            {
                let first = new_name(other);
                let second = new_name(*wanted);
                invalid!("Both {first} and {second} are renamed from {}. Keep one hint.", self.path(old.as_str()));
            }
            if let Some(other) = by_new.insert(*wanted, old)
                && other != old
            {
                invalid!(
                    "Both {other} and {old} are renamed to {}. Keep one hint.",
                    self.path(new_name(*wanted).as_str())
                );
            }
        }
        Ok(by_old)
    }

    fn follow_hint(&mut self, old: &Name, wanted: usize) -> Result<()> {
        let new = self.wanted.columns[wanted].spelling();
        let refusal = || format!("Cannot rename {} to {new}", self.path(old.as_str()));
        let holder = self.current.find(&new);
        let Some(current) = self.current.find(old) else {
            if holder.is_some() {
                // Already applied, which is what lets a script run twice.
                return Ok(());
            }
            let advice = suggestion(old.as_str(), self.current.names());
            return Err(Error::NotFound(format!("{}: the table has neither column.{advice}", refusal())));
        };
        let old_name = &self.current.columns[current].name;
        if self.wanted.find_any_case(old_name).iter().any(|other| *other != wanted) {
            invalid!(
                "{}: the target still lists {old}. Rename in one statement, and reuse the name in the next.",
                refusal()
            );
        }
        self.displaced.extend(self.current.find_any_case(new.as_str()).into_iter().filter(|other| *other != current));
        self.pair(wanted, current, true);
        Ok(())
    }

    fn pair(&mut self, wanted: usize, current: usize, renamed: bool) {
        self.matches[wanted] = Some(current);
        self.claims[current] = Some(wanted);
        self.renamed[wanted] = renamed;
    }

    fn path(&self, name: &str) -> Path {
        self.parent.child(name)
    }
}

/// Columns by lower-case name.
struct Index<'a> {
    columns: &'a [Column],
    by_name: NameIndex,
}

impl<'a> Index<'a> {
    fn new(columns: &'a [Column]) -> Self {
        let mut by_name = NameIndex::with_capacity(columns.len());
        for (index, column) in columns.iter().enumerate() {
            by_name.insert(0, &column.name, index);
        }
        Self { columns, by_name }
    }

    fn find_any_case(&self, name: &str) -> SmallVec<[usize; 2]> {
        self.by_name.find(0, name, |index| (0, &self.columns[index].name))
    }

    fn find(&self, name: &Name) -> Option<usize> {
        self.find_text(name.as_str(), name.any_case)
    }

    fn find_text(&self, name: &str, any_case: bool) -> Option<usize> {
        let same_name = self.find_any_case(name);
        let exact = same_name.iter().find(|index| self.columns[**index].name == name);
        if any_case { exact.or(same_name.first()).copied() } else { exact.copied() }
    }

    /// Finds a stored name in any letter case, since a target's columns may have been typed without quotes.
    fn find_loosely(&self, name: &Name) -> Option<usize> {
        self.find_text(name.as_str(), true)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}
