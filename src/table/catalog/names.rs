//! The names of tables and namespaces, and the errors about them.

use std::fmt::{self, Display};

use itertools::Itertools;

use crate::error::{Error, Result, invalid};
use crate::evolve::model::Name;

/// A namespace's levels, outermost first.
pub(crate) type Namespace = Vec<String>;

/// A table's place in its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct TableName {
    pub namespace: Namespace,
    pub name: String,
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.namespace.iter().chain([&self.name]).map(Name::exact).format("."))
    }
}

/// The errors that every kind of catalog words alike.
impl TableName {
    pub(crate) fn absent(&self) -> Error {
        Error::NotFound(format!("Table {self} does not exist."))
    }

    pub(crate) fn taken(&self) -> Error {
        Error::AlreadyExists(format!("Table {self} exists already."))
    }

    pub(super) fn unplaced(&self) -> Error {
        Error::Invalid(format!("Cannot place {self}: give it a LOCATION, or set the catalog's property warehouse."))
    }

    pub(super) fn conflict(&self) -> Error {
        Error::Conflict(format!("Another writer changed {self} first."))
    }

    pub(super) fn unknown_outcome(&self, cause: impl Display) -> Error {
        Error::UnknownOutcome(format!(
            "The outcome of the commit to {self} is unknown: it may have landed, or may yet. \
             Look at the table before you run the statement again. {cause}"
        ))
    }
}

/// A namespace as SQL spells it.
pub(crate) fn spell(namespace: &Namespace) -> impl Display {
    namespace.iter().map(Name::exact).join(".")
}

pub(super) fn namespace_absent(namespace: &Namespace) -> Error {
    Error::NotFound(format!("Schema {} does not exist.", spell(namespace)))
}

pub(super) fn namespace_taken(namespace: &Namespace) -> Error {
    Error::AlreadyExists(format!("Schema {} exists already.", spell(namespace)))
}

pub(super) fn namespace_not_empty(namespace: &Namespace) -> Error {
    Error::Invalid(format!("Schema {} is not empty. Drop its tables and nested schemas first.", spell(namespace)))
}

/// Refuses a name that, as a folder, would not stay inside its parent.
pub(super) fn check_folder_name(name: &str) -> Result<()> {
    if ["", ".", ".."].contains(&name) || name.contains(['/', '\\']) || name.contains(char::is_control) {
        invalid!("{name:?} cannot be the name of a folder. Choose a name without slashes that is more than dots.");
    }
    Ok(())
}
