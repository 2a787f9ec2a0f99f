//! The interactive prompt.

use std::borrow::Cow;

use datafusion::config::Dialect;
use datafusion_cli::helper::CliHelper;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper};

use super::args::Args;
use super::runner::{Shell, Stop};
use super::script::Script;
use super::{completion, history};
use crate::Session;

const HISTORY_ENTRIES: usize = 1000;

pub(super) async fn run(shell: &mut Shell, args: &Args) -> Result<(), Stop> {
    let config = Config::builder().max_history_size(HISTORY_ENTRIES)?;
    let config = config.behavior(Behavior::PreferTerm).completion_type(CompletionType::List).build();
    let mut editor = Editor::<PromptHelper, FileHistory>::with_config(config.clone())?;
    editor.set_helper(Some(PromptHelper(CliHelper::new(&Dialect::Generic, args.color), shell.session.clone())));
    if let Some(path) = history::path() {
        // The first session has none.
        let _ = editor.load_history(&path);
    }
    if !args.quiet {
        let version = env!("CARGO_PKG_VERSION");
        say!("datafusion-evolve {version}. End statements with a semicolon. \\? for help, \\q to quit.");
    }
    let prompt = if shell.is_dry_run() { "dry run> " } else { "> " };
    loop {
        let entry = match editor.readline(prompt) {
            Ok(entry) if entry.trim().is_empty() => continue,
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(&entry)?;
        // A home folder that is read-only must not stop the work.
        let _ = history::save(&entry, &config);
        if is_exit(&entry) {
            return Ok(());
        }
        shell.session.begin_run();
        let ended = shell.run(&[Script::typed(&entry)]).await;
        if shell.output.held.as_ref().is_some_and(|plans| !plans.is_empty()) {
            shell.output.print_held()?;
        }
        if !shell.records {
            // They have been reported, and as any error at the prompt they are no failure of the shell.
            shell.run.failures.clear();
        }
        match ended {
            Ok(()) => {}
            Err(Stop::Quit) => return Ok(()),
            Err(stop) => stop.report(),
        }
    }
}

fn is_exit(entry: &str) -> bool {
    ["exit", "quit"].iter().any(|word| entry.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl From<ReadlineError> for Stop {
    fn from(error: ReadlineError) -> Self {
        Self::Failed(format!("Cannot read from the terminal: {error}"))
    }
}

/// `datafusion-cli`'s highlighter, without its check of the input, which refuses our statements.
struct PromptHelper(CliHelper, Session);

impl Helper for PromptHelper {}

impl Hinter for PromptHelper {
    type Hint = String;
}

impl Validator for PromptHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_ready = is_exit(context.input()) || Script::typed(context.input()).is_complete();
        Ok(if is_ready { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Highlighter for PromptHelper {
    fn highlight<'l>(&self, line: &'l str, position: usize) -> Cow<'l, str> {
        self.0.highlight(line, position)
    }

    fn highlight_char(&self, line: &str, position: usize, kind: CmdKind) -> bool {
        self.0.highlight_char(line, position, kind)
    }
}

/// Completes file names inside a string and after `\i`, and elsewhere keywords and names.
impl Completer for PromptHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, context: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line.starts_with("\\i ") || line[..position].matches('\'').count() % 2 == 1 {
            FilenameCompleter::new().complete(line, position, context)
        } else {
            let (start, words) = completion::complete(&self.1, line, position);
            Ok((start, words.into_iter().map(|word| Pair { display: word.clone(), replacement: word }).collect()))
        }
    }
}
