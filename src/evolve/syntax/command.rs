//! Tells our statements from DataFusion's, and parses their outlines.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::Guards;
use super::cursor::Cursor;
use super::unsupported::{COMMENT_ON, TRANSACTIONS};
use super::{
    Browse, Change, Command, Destination, Expected, IfAbsent, IfPresent, Migrate, Request, Subject, TypedName,
};
use crate::error::{Error, Result};
use crate::evolve::model::{Name, Step};

const TABLE: &str = "a table's name";
const FOLDER: &str = "a folder in quotes";

impl Cursor<'_> {
    /// The whole statement, or `None` if it is DataFusion's.
    pub fn command(&mut self) -> Result<Option<Command>> {
        let command = if self.eat("EXPLAIN MIGRATION") {
            self.explain()?
        } else if self.eat("MIGRATE") {
            Command::Migrate(self.migrate()?)
        } else if self.eat("SHOW MIGRATIONS") {
            self.expect("FROM")?;
            Command::ShowMigrations { folder: self.string(FOLDER)? }
        } else if self.eat("CREATE CATALOG") {
            self.create_catalog()?
        } else if self.eat("SHOW CATALOGS") {
            Command::Browse(Browse::Catalogs)
        } else if self.eat_any(&["SHOW SCHEMAS", "SHOW NAMESPACES", "SHOW DATABASES"]).is_some() {
            let catalog = self.eat_any(&["IN", "FROM"]).map(|_| self.name("a catalog's name"));
            Command::Browse(Browse::Schemas(catalog.transpose()?))
        } else if self.eat("SHOW VIEWS") {
            let schema = self.eat_any(&["IN", "FROM"]).map(|_| self.dotted("a schema's name"));
            Command::Browse(Browse::Views(schema.transpose()?.unwrap_or_default()))
        } else if TRANSACTIONS.iter().chain(COMMENT_ON).any(|phrase| self.at(phrase)) {
            return self.expected("a statement that is supported");
        } else if self.is_our_change() {
            Command::Change(self.change()?)
        } else if let Some(command) = self.load()? {
            command
        } else if let Some(command) = self.on_iceberg_name()? {
            command
        } else {
            return Ok(None);
        };
        self.finish(Some(command))
    }

    /// Whether `EXPLAIN MIGRATION` could stand before this.
    pub fn is_explainable(self) -> bool {
        self.at("MIGRATE") || self.is_our_change()
    }

    fn is_our_change(mut self) -> bool {
        if self.at("CREATE OR EVOLVE") {
            return true;
        }
        if self.eat_any(&["ALTER TABLE", "CREATE TABLE"]).is_none() {
            return false;
        }
        self.eat_any(&["IF EXISTS", "IF NOT EXISTS"]);
        self.dotted(TABLE).is_ok_and(|table| self.at("EVOLVE") || (self.options.is_iceberg)(&table))
    }

    /// The statements that DataFusion has too. They are ours only for a name in an Iceberg catalog.
    fn on_iceberg_name(&mut self) -> Result<Option<Command>> {
        let Some(head) = self.eat_any(&[
            "SHOW CREATE TABLE",
            "SHOW TBLPROPERTIES",
            "DESCRIBE TABLE",
            "DESC TABLE",
            "SHOW TABLES IN",
            "SHOW TABLES FROM",
            "USE",
            "DROP TABLE",
            "CREATE OR REPLACE TABLE",
            "CREATE SCHEMA",
            "CREATE NAMESPACE",
            "DROP SCHEMA",
            "DROP NAMESPACE",
        ]) else {
            return Ok(None);
        };
        let guarded = match head.split(' ').next() {
            Some("CREATE") => self.eat("IF NOT EXISTS"),
            Some("DROP") => self.eat("IF EXISTS"),
            _ => false,
        };
        // Spark's longer forms, unless that is the table's name.
        if head.starts_with("DESC") && matches!(self.ahead().peek(), Token::Word(_)) {
            self.eat_any(&["EXTENDED", "FORMATTED"]);
        }
        let Ok(name) = self.dotted(TABLE) else { return Ok(None) };
        let names_table = head.ends_with("TABLE") || head == "SHOW TBLPROPERTIES";
        let any_table = (!names_table).then(|| Name::exact(""));
        if !(self.options.is_iceberg)(&name.iter().cloned().chain(any_table).collect::<TypedName>()) {
            return Ok(None);
        }
        Ok(Some(match head {
            "SHOW CREATE TABLE" => Command::Browse(Browse::CreateTable(name)),
            "SHOW TBLPROPERTIES" => Command::Browse(Browse::Properties(name)),
            "SHOW TABLES IN" | "SHOW TABLES FROM" => Command::Browse(Browse::Tables(name)),
            // A metadata table, such as `orders$files`.
            "DESCRIBE TABLE" | "DESC TABLE" if name.iter().any(|part| part.as_str().contains('$')) => return Ok(None),
            "DESCRIBE TABLE" | "DESC TABLE" => Command::Browse(Browse::Describe(name)),
            "USE" => Command::Browse(Browse::Use(name)),
            "CREATE OR REPLACE TABLE" => {
                return Err(Error::Unsupported(
                    "CREATE OR REPLACE TABLE is not supported, as it would discard the table's history. \
                     Use CREATE OR EVOLVE TABLE, or DROP TABLE first."
                        .into(),
                ));
            }
            "DROP TABLE" if self.eat("PURGE") => Command::PurgeTable { table: name, if_exists: guarded },
            "DROP TABLE" => {
                let version = self.eat("EXPECT VERSION").then(|| self.string("a table's version in quotes"));
                let version = version.transpose()?;
                let creation =
                    self.eat("EXPECT CREATION").then(|| self.string("the mark of a creation in quotes")).transpose()?;
                let expected = Expected { version, creation, is_empty: self.eat("EXPECT EMPTY") };
                Command::DropTable { table: name, if_exists: guarded, expected }
            }
            "CREATE SCHEMA" | "CREATE NAMESPACE" => Command::CreateSchema { name, if_not_exists: guarded },
            _ => {
                self.eat("RESTRICT");
                Command::DropSchema { name, if_exists: guarded }
            }
        }))
    }

    /// Parses a change up to its table's name, and gives what it does if the table is absent and if it is present.
    pub fn change_head(&mut self) -> Result<(TypedName, IfAbsent, IfPresent)> {
        let (if_absent, if_present) = if self.eat("ALTER TABLE") {
            (if self.eat("IF EXISTS") { IfAbsent::Skip } else { IfAbsent::Fail }, IfPresent::Change)
        } else if self.eat("CREATE OR EVOLVE") {
            self.expect("TABLE")?;
            (IfAbsent::Create, IfPresent::Change)
        } else if self.eat("CREATE TABLE") {
            (IfAbsent::Create, if self.eat("IF NOT EXISTS") { IfPresent::Skip } else { IfPresent::Fail })
        } else {
            return self.expected("ALTER TABLE, CREATE TABLE or CREATE OR EVOLVE TABLE");
        };
        Ok((self.dotted(TABLE)?, if_absent, if_present))
    }

    pub fn change(&mut self) -> Result<Change> {
        let (table, if_absent, if_present) = self.change_head()?;
        let start = *self;
        let early_hint =
            (if_absent == IfAbsent::Create && self.eat("RENAMED FROM")).then(|| self.dotted(TABLE)).transpose()?;
        let (mut request, guards) = if if_absent == IfAbsent::Create {
            self.target(if_present != IfPresent::Change)?
        } else if self.eat("EVOLVE") {
            self.expect("TO")?;
            self.target(false)?
        } else {
            self.steps()?
        };
        let Guards { allow, expect_version, renamed_from } = guards;
        if early_hint.is_some() && renamed_from.is_some() {
            return start.fail("RENAMED FROM is given twice. Keep one.");
        }
        let renamed_from = renamed_from.or(early_hint);
        if renamed_from.is_some() && if_present != IfPresent::Change {
            return start
                .fail("a new table has no earlier name. Write CREATE OR EVOLVE TABLE, or leave out RENAMED FROM.");
        }
        if let Request::Steps(steps) = &mut request {
            match &mut steps[..] {
                [Step::RenameTable { from, .. }] => from.clone_from(&table),
                steps if steps.iter().any(|step| matches!(step, Step::RenameTable { .. })) => {
                    return start
                        .fail("RENAME TO is a statement of its own. Put the other steps in another ALTER TABLE.");
                }
                _ => {}
            }
        }
        Ok(Change { table, request, if_absent, if_present, allow, expect_version, renamed_from })
    }

    fn explain(&mut self) -> Result<Command> {
        let verbose = self.eat("VERBOSE");
        let subject =
            if self.eat("MIGRATE") { Subject::Migrate(self.migrate()?) } else { Subject::Change(self.change()?) };
        if self.at("INTO") && matches!(subject, Subject::Migrate(_)) {
            return self.fail("INTO writes the file for one change, and MIGRATE runs files that exist. Leave it out.");
        }
        let into = self.eat("INTO").then(|| self.destination()).transpose()?;
        Ok(Command::ExplainMigration { verbose, subject, into })
    }

    fn destination(&mut self) -> Result<Destination> {
        let path = self.string("a file or folder in quotes")?;
        let mut destination = Destination { path, version: None, description: None, overwrite: false };
        let mut seen = Vec::new();
        while let Some(option) = self.once(&["VERSION", "DESCRIPTION", "OVERWRITE"], &mut seen)? {
            match option {
                "VERSION" => destination.version = Some(self.version()?),
                "DESCRIPTION" => destination.description = Some(self.string("a description in quotes")?),
                _ => destination.overwrite = true,
            }
        }
        Ok(destination)
    }

    fn migrate(&mut self) -> Result<Migrate> {
        let Some(direction) = self.eat_any(&["UP", "DOWN"]) else { return self.expected("UP or DOWN") };
        self.expect("FROM")?;
        let folder = self.string(FOLDER)?;
        let to = self.eat("TO").then(|| self.version()).transpose()?;
        match (direction, to) {
            ("UP", to) => Ok(Migrate::Up { folder, to }),
            (_, Some(to)) => {
                let allow = if self.eat("ALLOW") { self.allowances()? } else { vec![] };
                Ok(Migrate::Down { folder, to, allow })
            }
            _ => self.expected_with("TO", " Name the last version to keep; TO '0000' undoes them all."),
        }
    }

    fn version(&mut self) -> Result<String> {
        let version = self.peek_string().filter(|text| text.len() == 4 && text.bytes().all(|b| b.is_ascii_digit()));
        self.take(version, "a version of four digits in quotes, such as '0007'")
    }

    fn create_catalog(&mut self) -> Result<Command> {
        self.secret = true;
        let name = self.name("the catalog's name")?;
        self.expect("WITH")?;
        let properties = self.properties()?.into_iter().collect();
        let mut rebases = Vec::new();
        while self.eat("REBASE") || (!rebases.is_empty() && self.eat_token(&Token::Comma) && !self.at_end()) {
            self.eat("REBASE");
            let old = self.string("a stored location in quotes")?;
            self.expect("TO")?;
            rebases.push((old, self.string("a location in quotes")?));
        }
        Ok(Command::CreateCatalog { name, properties, rebases })
    }
}
