//! Names and paths as a statement spells them.

use std::hash::{Hash, Hasher};

/// The name of a column, partition field or table.
///
/// Two names are equal when their text is.
#[derive(Clone, Debug, Eq)]
pub struct Name {
    pub(crate) text: String,
    /// Whether it was typed without quotes, and so matches an existing name in any letter case.
    pub(crate) any_case: bool,
}

impl Name {
    /// A name that matches only this spelling, as a quoted one does.
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), any_case: false }
    }

    /// A name that matches in any letter case, as an unquoted one does.
    pub fn any_case(text: impl Into<String>) -> Self {
        Self { text: text.into(), any_case: true }
    }

    /// The text, without quotes.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The candidate that this name means. An exact spelling wins over another letter case.
    pub(crate) fn pick<'a, T>(&self, candidates: &'a [T], name: impl Fn(&T) -> &str) -> Option<&'a T> {
        candidates.iter().find(|candidate| name(candidate) == self.text).or_else(|| {
            let folded = self.any_case.then(|| self.text.to_lowercase())?;
            candidates.iter().find(|candidate| name(candidate).to_lowercase() == folded)
        })
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::exact(text)
    }
}

/// The path from a table to one of its columns. It enters a list by `element`, a map by `key` or `value`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub(crate) Vec<Name>);

impl Path {
    /// The path of these exact names, outermost first.
    pub fn new<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Self {
        Self(names.into_iter().map(Name::exact).collect())
    }

    /// The names, outermost first.
    pub fn names(&self) -> &[Name] {
        &self.0
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self(self.0.iter().cloned().chain([Name::exact(name)]).collect())
    }

    pub(crate) fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// The names in lower case, to compare paths whatever their letter case.
    pub(crate) fn folded(&self) -> Vec<String> {
        self.0.iter().map(|name| name.text.to_lowercase()).collect()
    }

    /// The path as Iceberg spells it in properties and partition names: dotted, and never quoted.
    pub(crate) fn dotted(&self) -> String {
        self.0.iter().map(Name::as_str).collect::<Vec<_>>().join(".")
    }

    /// The path for result rows: dotted, with quotes only where a name holds a dot or a quote.
    pub(crate) fn plain(&self) -> String {
        let names =
            self.0.iter().map(|name| if name.text.contains(['.', '"']) { name.to_string() } else { name.text.clone() });
        names.collect::<Vec<_>>().join(".")
    }
}

/// The path of one top-level column; dots are part of its name.
impl From<&str> for Path {
    fn from(name: &str) -> Self {
        Self::new([name])
    }
}
