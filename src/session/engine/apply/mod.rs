//! A whole file as one change: rehearsed first, and then committed all or nothing.

mod commit;
mod operations;
mod rehearse;
mod session;
