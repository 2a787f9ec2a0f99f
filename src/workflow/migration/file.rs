//! Reads a migration file, generated or written by hand.

use std::fmt::Display;

use super::Version;
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Step, Target};
use crate::evolve::syntax::{
    Change, ColumnSource, Command, Direction, IfAbsent, IfPresent, ParseOptions, Request, Script, Statement, TypedName,
    changed_table, checksum, render, unquote,
};

#[derive(Clone, Debug)]
pub(crate) struct MigrationFile {
    /// The file's name in its folder.
    pub name: String,
    pub version: Version,
    pub description: String,
    /// The table that it changes. `None` if the file only raises, and not even a comment names the table.
    pub table: Option<TypedName>,
    pub checksum: String,
    pub up: Action,
    pub down: Action,
}

/// The action of one direction of a file, which is one commit.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Change(Box<Change>),
    DropTable,
    Raise {
        line: u64,
        reason: String,
    },
    /// The section is absent or empty.
    Nothing,
}

/// The state of reading one file.
struct Reader<'a> {
    options: ParseOptions<'a>,
    table: Option<TypedName>,
}

impl MigrationFile {
    /// Parses a file. `folder` only serves to name it in errors.
    pub fn parse(folder: &str, name: &str, bytes: &[u8], options: &ParseOptions) -> Result<Self> {
        Self::read(name, bytes, options).map_err(|error| {
            Error::Invalid(match error {
                Error::Syntax { line, column, message } => {
                    format!("{folder}{name}, line {line}, column {column}: {message}")
                }
                Error::Invalid(message) => format!("{folder}{name}, {message}"),
                other => format!("{folder}{name}: {other}"),
            })
        })
    }

    fn read(name: &str, bytes: &[u8], options: &ParseOptions) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            on_line(line, "the file is not UTF-8. Save it in that encoding.")
        })?;
        let script = Script::new(text)?;
        let [up, down] = sections(&script)?;
        let (version, description) = identity(name, &script)?;
        let mut reader = Reader { options: ParseOptions { is_iceberg: &|_| true, ..*options }, table: None };
        let up_action = reader.action(&up, Direction::Up)?;
        let down_action = reader.action(&down, Direction::Down)?;
        if matches!(up_action, Action::Nothing) {
            return Err(on_line(1, "there is no statement under `-- migrate:up`. Write one, or delete the file."));
        }
        let table = reader.table.or_else(|| script.comments().find_map(|comment| changed_table(comment.text, options)));
        let checksum = checksum(up.iter().filter(|statement| matches!(statement.raised(), Ok(None))))?;
        Ok(Self { name: name.into(), version, description, table, checksum, up: up_action, down: down_action })
    }

    pub fn action(&self, direction: Direction) -> &Action {
        match direction {
            Direction::Up => &self.up,
            Direction::Down => &self.down,
        }
    }
}

fn on_line(line: impl Display, message: impl Display) -> Error {
    Error::Invalid(format!("line {line}: {message}"))
}

/// The statements of up and of down. A marker ends a statement, as a `;` does.
fn sections(script: &std::sync::Arc<Script>) -> Result<[Vec<Statement>; 2]> {
    let mut markers = Vec::new();
    for comment in script.comments() {
        match comment.marker() {
            Some(direction) if markers.iter().any(|(seen, _)| *seen == direction) => {
                return Err(on_line(
                    comment.line,
                    format!("`-- migrate:{}` is there twice. Keep one.", direction.name()),
                ));
            }
            Some(direction) => markers.push((direction, comment.index)),
            // Were a mistyped marker a mere comment, down would run as a part of up.
            None if comment.resembles_marker() => {
                return Err(on_line(
                    comment.line,
                    "a marker is `-- migrate:up` or `-- migrate:down`, and nothing more.",
                ));
            }
            None => {}
        }
    }
    if !markers.iter().any(|(direction, _)| *direction == Direction::Up) {
        let message = "this is not a migration, as it has no `-- migrate:up`. Add one, or move the file elsewhere.";
        return Err(on_line(1, message));
    }
    if let Some(stray) = script.statements(0..markers[0].1).first() {
        return Err(on_line(stray.line(), "this statement stands before `-- migrate:up`. Move it below."));
    }
    let mut sections = [vec![], vec![]];
    let mut end = script.token_count();
    for (direction, start) in markers.into_iter().rev() {
        sections[direction as usize] = script.statements(start..end);
        end = start;
    }
    Ok(sections)
}

/// The version and description. The name's version wins over the heading's, so that renaming a file renumbers it.
fn identity(name: &str, script: &Script) -> Result<(Version, String)> {
    let heading = script.comments().next().and_then(|comment| {
        let (version, text) = comment.text.split_once(':')?;
        Some((Version::of_migration(version).ok()?, unquote(text.trim()).unwrap_or_else(|| text.trim().into())))
    });
    let from_name = Version::of_file_name(name).map_err(|error| on_line(1, format!("{error} Rename the file.")))?;
    let Some(version) = from_name.or(heading.as_ref().map(|(version, _)| *version)) else {
        return Err(on_line(1, "the file has no version. Start its name with four digits, as in 0007_add_email.sql."));
    };
    let words = || {
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        stem.trim_start_matches(|c: char| c.is_ascii_digit()).replace(['_', '-'], " ").trim().to_owned()
    };
    Ok((version, heading.map_or_else(words, |(_, description)| description)))
}

impl Reader<'_> {
    fn action(&mut self, statements: &[Statement], direction: Direction) -> Result<Action> {
        let mut action = Action::Nothing;
        let mut raise = None;
        for statement in statements {
            match statement.raised()? {
                Some(reason) => raise = raise.or(Some(Action::Raise { line: statement.line(), reason })),
                None => {
                    let next = self.single(statement.parse(&self.options)?, direction);
                    action = next.and_then(|next| join(action, next)).map_err(|why| on_line(statement.line(), why))?;
                }
            }
        }
        Ok(raise.unwrap_or(action))
    }

    /// The action of one statement, or why a migration cannot run it.
    fn single(&mut self, command: Command, direction: Direction) -> Result<Action, String> {
        let (table, action) = match (command, direction) {
            (Command::Change(change), _) => {
                (change.table.clone(), Action::Change(Box::new(checked(change, direction)?)))
            }
            (Command::DropTable { expected, .. }, Direction::Down) if expected.is_empty => {
                return Err("a migration cannot check EXPECT EMPTY. Leave it out.".into());
            }
            (Command::DropTable { table, .. }, Direction::Down) => (table, Action::DropTable),
            (Command::DropTable { .. }, Direction::Up) => {
                return Err(
                    "an up cannot drop its table, which is where its record is kept. Run DROP TABLE by itself.".into(),
                );
            }
            _ => {
                return Err("a migration cannot run this statement. It takes ALTER TABLE, CREATE TABLE, \
                            CREATE OR EVOLVE TABLE, RAISE and, in its down, DROP TABLE."
                    .into());
            }
        };
        match self.table.get_or_insert_with(|| table.clone()) {
            first if *first == table => Ok(action),
            first => Err(format!(
                "a file changes one table, but this one names {} and {}. Give each table its own file.",
                render::table(first),
                render::table(&table)
            )),
        }
    }
}

fn checked(mut change: Change, direction: Direction) -> Result<Change, String> {
    if matches!(&change.request, Request::Target { source, .. } if !matches!(source, ColumnSource::ColumnList)) {
        return Err("a migration must mean the same everywhere, so it cannot take columns from elsewhere. \
                    List them, or let EXPLAIN MIGRATION .. INTO write the steps."
            .into());
    }
    if change.expect_version.is_some() {
        return Err(
            "EXPECT VERSION holds for one copy of a table, and a migration serves them all. Leave it out.".into()
        );
    }
    if direction == Direction::Down && change.if_present != IfPresent::Change {
        return Err("a down cannot create its table, which exists once the up has run. Write ALTER TABLE.".into());
    }
    // To skip an absent table would leave the migration without a record.
    if change.if_absent == IfAbsent::Skip {
        change.if_absent = IfAbsent::Fail;
    }
    Ok(change)
}

/// Two statements as one commit.
fn join(first: Action, second: Action) -> Result<Action, String> {
    let apart = "a file makes one commit, and this statement cannot share one with the statement before. \
                 Merge them, or give it its own file.";
    let (mut first, second) = match (first, second) {
        (Action::Nothing, second) => return Ok(second),
        (Action::Change(first), Action::Change(second)) => (first, second),
        _ => return Err(apart.into()),
    };
    match (&mut first.request, second.request) {
        (Request::Steps(steps), Request::Steps(more)) => steps.extend(more),
        (Request::Target { target, .. }, Request::Steps(steps)) if first.if_present == IfPresent::Fail => {
            **target = altered(target, &steps).map_err(|error| error.to_string())?;
        }
        _ => return Err(apart.into()),
    }
    first.allow.extend(second.allow);
    Ok(Action::Change(first))
}

/// The new table that `target` and then `steps` make.
fn altered(target: &Target, steps: &[Step]) -> Result<Target> {
    let table = Definition::create(target)?.apply(steps)?;
    Ok(Target { location: target.location.clone(), ..Target::from(&table) })
}
