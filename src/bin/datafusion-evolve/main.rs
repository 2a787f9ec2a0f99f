//! The `datafusion-evolve` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    datafusion_evolve::shell::run(std::env::args_os()).into()
}
