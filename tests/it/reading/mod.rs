//! Reading and writing rows, and the facts that plans draw from them.

mod damage;
mod deletes;
mod engines;
mod evolved;
mod extremes;
mod facts;
pub mod forge;
mod freshness;
mod imported;
mod model;
mod pruning;
mod quirks;
mod races;
mod routes;
mod samples;
mod shuffled;
mod travel;
