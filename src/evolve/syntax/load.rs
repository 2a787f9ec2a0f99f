//! Parses `INSERT .. BY NAME` and `COPY .. FROM`, which DataFusion lacks.

use super::Command;
use super::cursor::Cursor;
use crate::error::Result;

impl Cursor<'_> {
    /// Reads nothing, and gives `None`, for any other `INSERT` or `COPY`.
    pub fn load(&mut self) -> Result<Option<Command>> {
        let mut next = *self;
        let Some(verb) = next.eat_any(&["INSERT INTO", "COPY"]) else { return Ok(None) };
        if verb != "COPY" && !next.at("TABLE BY NAME") {
            next.eat("TABLE");
        }
        let Ok(table) = next.dotted("a table's name") else { return Ok(None) };
        let command = match verb {
            "COPY" if next.eat("FROM") => {
                let location = next.string("a file or folder in quotes")?;
                if !next.at_end() {
                    return next.fail("COPY .. FROM takes no options: a file's name tells its format. Leave them out.");
                }
                Command::CopyFrom { table, location }
            }
            "INSERT INTO" if next.eat("BY NAME") => Command::InsertByName { table, query: next.query()? },
            _ => return Ok(None),
        };
        *self = next;
        Ok(Some(command))
    }
}
