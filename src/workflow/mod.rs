//! Work that spans many statements: migration folders, changesets, and the views that they may break.

pub(crate) mod changeset;
pub(crate) mod migration;
pub(crate) mod views;
