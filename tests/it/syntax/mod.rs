//! Splitting, parsing and rendering, without a session.

pub mod arbitrary;
mod limits;
mod round_trip;
mod scripts;
mod spellings;
