//! The `datafusion-evolve` command, for programs that ship it under their own `main`.

/// Like `eprintln!`, but a closed standard error is no reason to panic.
macro_rules! say {
    ($($message:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($message)*);
    }};
}

mod args;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod completion;
mod format;
mod history;
mod interrupt;
mod json;
mod layout;
mod output;
mod plans;
mod progress;
mod prompt;
mod review;
mod runner;
mod script;
mod setup;
mod stores;

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, stdin};
use std::thread;

use self::args::Args;
#[cfg(feature = "cluster")]
pub use self::cluster::run_cluster;
use self::runner::{Shell, Stop};
use self::script::Script;
use crate::SqlFile;
pub use crate::table::format::hide_decoder_panics;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const DIFFERS: u8 = 3;
const CANNOT_RUN: u8 = 4;
/// The exit code that shells report for a process that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// The stack of each thread. DataFusion recurses once for each term of a long expression. Only the pages in use take
/// memory.
const STACK_BYTES: usize = 256 << 20;

/// Runs the shell and returns its exit code. `args` starts with the program's name.
///
/// The shell owns the process: it reads standard input, handles Ctrl-C, and starts its own async
/// runtime, so it cannot be called from inside one.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    run_on_large_stack(args.into_iter().collect())
}

/// Runs the shell on a thread of its own. It is not generic, so that the shell is compiled here and not again in each
/// caller.
fn run_on_large_stack(args: Vec<OsString>) -> u8 {
    match thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run_with(args)) {
        Ok(shell) => shell.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => {
            Stop::from(error).report();
            FAILED
        }
    }
}

fn run_with(args: Vec<OsString>) -> u8 {
    let args = match Args::read(args) {
        Ok(args) => args,
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() { BAD_USAGE } else { 0 };
        }
    };
    hide_decoder_panics();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let result = runtime.map_err(Stop::from).and_then(|runtime| {
        let result = runtime.block_on(session(&args));
        // An abandoned query may still be running.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|stop| {
        stop.report();
        if matches!(stop, Stop::Interrupted(_)) { INTERRUPTED } else { FAILED }
    })
}

async fn session(args: &Args) -> Result<u8, Stop> {
    let has_scripts = !args.file.is_empty() || !args.command.is_empty() || args.apply.is_some();
    let interactive = !has_scripts && stdin().is_terminal();

    // All are read first, so that an unreadable file stops the run before anything has changed.
    let home = if interactive && args.rc.is_empty() { dirs::home_dir() } else { None };
    let home_rc = home.map(|home| home.join(".datafusionrc")).filter(|path| path.is_file());
    let mut scripts = home_rc.iter().chain(&args.rc).map(|path| Script::read(path)).collect::<Result<Vec<_>, _>>()?;
    for files in &args.file {
        for path in &files.paths {
            let mut script = Script::read(path)?;
            script.is_in_schema_folder = files.is_folder;
            scripts.push(script);
        }
    }
    scripts.extend(args.command.iter().map(|text| Script::typed(text)));
    let to_apply = args.apply.as_ref().map(SqlFile::read).transpose()?;
    if let Some(folder) = &args.data_path {
        std::env::set_current_dir(folder)?;
    }

    if let Some(reason) = setup::unknown_catalog(args)? {
        say!("Error: {reason}");
        return Ok(BAD_USAGE);
    }
    let mut shell = setup::open(args).await?;
    shell.records = args.needs_whole_run();
    let ended = async {
        shell.run(&scripts).await?;
        if let Some(files) = &to_apply {
            review::apply(&mut shell, files, args.save_undo.as_deref()).await?;
        }
        match (has_scripts, interactive) {
            (true, _) => Ok(()),
            (false, true) => prompt::run(&mut shell, args).await,
            (false, false) => run_piped(&mut shell).await,
        }
    };
    let ended = ended.await;
    shell.session.finish_withdrawals().await;
    review::conclude(&mut shell, args, ended).await
}

/// Runs each statement as soon as it has arrived, so that a program can converse through a pipe.
async fn run_piped(shell: &mut Shell) -> Result<(), Stop> {
    let unreadable = |error| Stop::Failed(format!("Cannot read standard input: {error}"));
    let mut script = Script::named("stdin");
    // A dry run loads all its tables together, and only a whole migration file is known for one and refused.
    let mut needs_whole = shell.is_dry_run();
    for line in stdin().lock().split(b'\n') {
        let line = line.and_then(|line| String::from_utf8(line).map_err(io::Error::other)).map_err(unreadable)?;
        needs_whole |= line.trim_start().starts_with("--") && line.to_lowercase().replace(' ', "").contains("migrate:");
        if script.push_line(&line) && !needs_whole && script.is_complete() {
            shell.run(&[script.take()]).await?;
        }
    }
    shell.run(&[script]).await
}
