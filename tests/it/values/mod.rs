//! A value is right, or its statement is refused.

mod large;
mod routes;
