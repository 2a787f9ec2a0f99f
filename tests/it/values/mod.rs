//! A value is right, or its statement is refused.

mod differential;
mod json;
mod large;
mod routes;
