//! A value is right, or its statement is refused.

mod differential;
mod large;
mod routes;
