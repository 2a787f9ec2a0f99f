//! The choice among a file's records, messages, models or tables.

use itertools::Itertools;

use super::FileTarget;
use crate::error::{Result, invalid, suggestion};
use crate::evolve::model::{Name, quote};

#[derive(Clone)]
pub(crate) struct Choice {
    /// The name of the table that is to change.
    pub table: String,
    /// `NAMED '..'`.
    pub named: Option<String>,
}

impl Choice {
    /// The candidate that `NAMED` names; without it the only one, or the one named like the table.
    /// A name may be given without its first parts, and an exact spelling wins.
    pub(super) fn pick<T>(&self, mut candidates: Vec<T>, kind: &str, names: impl Fn(&T) -> Vec<String>) -> Result<T> {
        let wanted = self.named.as_ref().unwrap_or(&self.table);
        let folded = wanted.to_lowercase();
        let names = candidates.iter().map(names).collect_vec();
        let ending = format!(".{folded}");
        let tests: [&dyn Fn(&String) -> bool; 3] =
            [&|name| name == wanted, &|name| name.to_lowercase() == folded, &|name| {
                name.to_lowercase().ends_with(&ending)
            }];
        let matches = tests.iter().map(|test| names.iter().positions(|names| names.iter().any(test)).collect_vec());
        let matches = matches.into_iter().find(|matches| !matches.is_empty()).unwrap_or_default();
        let first_names = || names.iter().filter_map(|names| names.first().map(String::as_str));
        let found = first_names().take(20).join(", ");
        match (names.len(), &matches[..], &self.named) {
            (0, ..) => invalid!("It has no {kind}."),
            (_, [index], _) => Ok(candidates.swap_remove(*index)),
            (1, _, None) => Ok(candidates.remove(0)),
            (_, [], Some(named)) => {
                let nearest = suggestion(named, first_names()).replace('"', "");
                invalid!("It has no {kind} named {}, only {found}.{nearest}", quote(named))
            }
            (_, [], None) => invalid!(
                "It has more than one {kind} ({found}), and none is named {}. Pick one with NAMED '..'.",
                Name::exact(wanted)
            ),
            _ if matches.iter().map(|index| &names[*index]).all_equal() => {
                invalid!("It defines {} more than once. Keep one.", Name::exact(wanted))
            }
            _ => {
                let full = matches.iter().filter_map(|index| names[*index].last()).take(20).join(", ");
                invalid!(
                    "It has more than one {kind} named {} ({full}). Pick one with NAMED '..'.",
                    Name::exact(wanted)
                )
            }
        }
    }

    /// Takes the one schema of a file whose format gives it no name.
    pub(super) fn only(&self, found: impl Into<FileTarget>) -> Result<FileTarget> {
        match self.named {
            Some(_) => invalid!("It has one schema, which has no name. Leave out NAMED."),
            None => Ok(found.into()),
        }
    }
}
