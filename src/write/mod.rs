//! The write module.
