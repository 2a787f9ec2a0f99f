//! Parses the steps of `ALTER TABLE`.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Request;
use super::clauses::Guards;
use super::columns::DeclaredIn;
use super::cursor::{Cursor, END};
use crate::error::Result;
use crate::evolve::model::{Expiry, Name, PartitionRef, Path, Position, RefKind, Step};

const VERBS: [&str; 10] = ["ADD", "DROP", "RENAME", "RESTORE", "ALTER", "CHANGE", "REPLACE", "SET", "UNSET", "WRITE"];
/// The steps that rewrite or delete data. They count only with their second word, as a column may be called `fill`.
const DATA_STEPS: [&str; 5] = ["FILL COLUMN", "PURGE COLUMN", "CATCH UP", "REWRITE DATA", "EXPIRE SNAPSHOTS"];
const PARTITION_FIELD: &str = "a partition field's name";

impl Cursor<'_> {
    pub fn steps(&mut self) -> Result<(Request, Guards)> {
        let mut steps = self.step()?;
        while self.eat_token(&Token::Comma) && !self.after_steps() {
            steps.extend(self.step()?);
        }
        if self.at("UNDO USING") {
            return self.fail("UNDO USING follows only the USING that converts a column, after its type.");
        }
        if !self.after_steps() {
            return self.expected(&format!("',' or {END}"));
        }
        Ok((Request::Steps(steps), self.guards()?))
    }

    fn after_steps(self) -> bool {
        let next = self.ahead();
        self.at_end()
            || self.at("EXPECT VERSION")
            || (self.at("ALLOW") && *next.peek() != Token::Comma && !next.at_end())
            || (self.at("INTO") && next.peek_string().is_some())
    }

    /// Whether a step begins here, and not a column that is called like a step's verb.
    fn at_step(mut self) -> bool {
        self.eat_any(&DATA_STEPS).is_some()
            || self.eat_any(&VERBS).is_some()
                && self.word().is_some()
                && self.eat_any(&["ASC", "DESC", "NULLS"]).is_none()
    }

    /// A list in parentheses or, as Spark has it, without: then it runs up to the next step.
    fn loose_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.peek() == Token::LParen {
            return self.list(item);
        }
        let mut items = vec![item(self)?];
        while *self.peek() == Token::Comma && !self.ahead().at_step() && !self.ahead().after_steps() {
            self.advance();
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One clause, which may stand for several steps.
    fn step(&mut self) -> Result<Vec<Step>> {
        if let Some(step) = self.data_step()? {
            return Ok(vec![step]);
        }
        let Some(verb) = self.eat_any(&VERBS) else {
            return self.expected(
                "EVOLVE TO or a step (ADD, DROP, RENAME, RESTORE, ALTER, SET, UNSET, WRITE, FILL, PURGE, CATCH UP, \
                 REWRITE DATA or EXPIRE SNAPSHOTS)",
            );
        };
        let start = *self;
        let object =
            self.eat_any(&["COLUMN", "COLUMNS", "PARTITION", "IDENTIFIER", "TBLPROPERTIES"]).unwrap_or_default();
        match object {
            "PARTITION" => self.expect("FIELD")?,
            "IDENTIFIER" => self.expect("FIELDS")?,
            _ => {}
        }
        let step = match (verb, object) {
            ("ADD", "COLUMN" | "COLUMNS") => return self.column_steps("IF NOT EXISTS", Self::add_column),
            ("DROP", "COLUMN" | "COLUMNS") => {
                return self.column_steps("IF EXISTS", Self::drop_column);
            }
            (_, "COLUMN" | "COLUMNS") if self.at("IF EXISTS") || self.at("IF NOT EXISTS") => {
                return self.fail("only ADD and DROP take IF. For a change that can run twice, use EVOLVE TO.");
            }
            ("RENAME", "COLUMN") => self.renaming().map(|(path, to)| Step::RenameColumn { path, to })?,
            ("RESTORE", "COLUMN") => {
                let path = self.path()?;
                let field_id = self.eat("FIELD ID").then(|| self.number("a field ID", |_| true)).transpose()?;
                Step::RestoreColumn { path, field_id, position: self.position()? }
            }
            ("ALTER" | "CHANGE", "COLUMN" | "") => return self.alter_column(),
            ("SET", "IDENTIFIER") => Step::SetIdentifierFields(self.loose_list(Self::path)?),
            ("DROP", "IDENTIFIER") => {
                return start
                    .fail("name the key that remains with SET IDENTIFIER FIELDS (..). An empty list drops it.");
            }
            ("ADD", "PARTITION") => Step::AddPartitionField(self.partition_term()?),
            ("DROP", "PARTITION") => Step::RemovePartitionField(self.partition_ref()?),
            ("REPLACE", "PARTITION") => {
                let remove = Step::RemovePartitionField(self.partition_ref()?);
                self.expect("WITH")?;
                return Ok(vec![remove, Step::AddPartitionField(self.partition_term()?)]);
            }
            ("RENAME", "PARTITION") => {
                let from = self.name(PARTITION_FIELD)?;
                self.expect("TO")?;
                Step::RenamePartitionField { from, to: self.name(PARTITION_FIELD)? }
            }
            ("WRITE", "") => return self.write_layout(),
            ("SET", "TBLPROPERTIES") => return self.set_properties(),
            ("UNSET", "TBLPROPERTIES") => {
                self.eat("IF EXISTS");
                return self.list(|cursor| cursor.property_key().map(Step::RemoveProperty));
            }
            ("DROP", "") if let Some(kind) = self.eat_any(&["TAG", "BRANCH"]) => {
                let is_conditional = self.eat("IF EXISTS");
                let name = self.name(&format!("a {}'s name", kind.to_lowercase()))?;
                let kind = if kind == "TAG" { RefKind::Tag } else { RefKind::Branch };
                let snapshot_id = self.eat("EXPECT SNAPSHOT").then(|| self.snapshot_id()).transpose()?;
                let step = Step::DropRef { kind, name, snapshot_id };
                if is_conditional { Step::IfNeeded(step.into()) } else { step }
            }
            ("RENAME", "") if self.eat("TO") => {
                Step::RenameTable { from: vec![], to: self.dotted("the table's new name")? }
            }
            _ => return start.expected(objects_of(verb)),
        };
        Ok(vec![step])
    }

    /// A step for each column of a list. After `condition`, each runs only if it is needed.
    fn column_steps(&mut self, condition: &str, steps: fn(&mut Self) -> Result<Vec<Step>>) -> Result<Vec<Step>> {
        let is_conditional = self.eat(condition);
        let steps = self.loose_list(steps)?.into_iter().flatten();
        Ok(steps.map(|step| if is_conditional { Step::IfNeeded(step.into()) } else { step }).collect())
    }

    /// Parses what follows `WRITE`. As in Spark, a distribution without an order leaves the table unsorted.
    fn write_layout(&mut self) -> Result<Vec<Step>> {
        let is_distributed = self.eat("DISTRIBUTED BY PARTITION");
        let order = match self.eat_any(&["ORDERED BY", "LOCALLY ORDERED BY", "UNORDERED"]) {
            None if !is_distributed => return self.expected(objects_of("WRITE")),
            None | Some("UNORDERED") => vec![],
            Some(_) => self.loose_list(Self::sort_term)?,
        };
        let mut steps = vec![Step::SetSortOrder(order)];
        if is_distributed || self.eat("DISTRIBUTED BY PARTITION") {
            steps.push(Step::SetProperty { key: "write.distribution-mode".into(), value: "hash".into() });
        }
        Ok(steps)
    }

    fn data_step(&mut self) -> Result<Option<Step>> {
        let Some(phrase) = self.once(&DATA_STEPS, &mut vec![])? else { return Ok(None) };
        Ok(Some(match phrase {
            "FILL COLUMN" => {
                let path = self.path()?;
                Step::FillColumn { path, using: self.using()?.map_or_else(|| self.expected("USING"), Ok)? }
            }
            "PURGE COLUMN" => Step::PurgeColumn { path: self.path()?, drop: false },
            "REWRITE DATA" => Step::RewriteData { filter: self.expression_after("WHERE")? },
            "EXPIRE SNAPSHOTS" if self.at("HOLDING") => {
                self.expect("HOLDING COLUMN")?;
                Step::ExpireSnapshots(Expiry::HoldingColumn(self.path()?))
            }
            "EXPIRE SNAPSHOTS" => {
                Step::ExpireSnapshots(self.expression_after("OLDER THAN")?.map_or(Expiry::Due, Expiry::OlderThan))
            }
            _ => Step::CatchUp { using: if self.eat("USING") { self.list(Self::assignment)? } else { vec![] } },
        }))
    }

    fn snapshot_id(&mut self) -> Result<i64> {
        let start = *self;
        self.signed_number().and_then(|id| id.parse().ok()).map_or_else(|| start.expected("a snapshot's ID"), Ok)
    }

    fn drop_column(&mut self) -> Result<Vec<Step>> {
        let path = self.path()?;
        Ok(vec![if self.eat("PURGE") { Step::PurgeColumn { path, drop: true } } else { Step::DeleteColumn(path) }])
    }

    fn add_column(&mut self) -> Result<Vec<Step>> {
        let path = self.path()?;
        let mut parent = path.clone();
        let Some(name) = parent.0.pop() else { return self.expected("a column") };
        let mut column = Box::new(self.declaration(name, DeclaredIn::AddColumn, parent.0.len())?);
        let position = self.position()?;
        let Some(using) = self.using()? else { return Ok(vec![Step::AddColumn { parent, column, position }]) };
        let required = std::mem::take(&mut column.required);
        let mut steps =
            vec![Step::AddColumn { parent, column, position }, Step::FillColumn { path: path.clone(), using }];
        if required {
            steps.push(Step::SetNullability { path, required });
        }
        Ok(steps)
    }

    /// `path TO name`.
    pub fn renaming(&mut self) -> Result<(Path, Name)> {
        let path = self.path()?;
        self.expect("TO")?;
        let name = self.name("the new name")?;
        if *self.peek() == Token::Period {
            return self.fail("a renamed field stays in its struct. Give the new name alone, without a path.");
        }
        Ok((path, name))
    }

    /// A column and what becomes of it. Several actions may follow each other: `TYPE BIGINT COMMENT '..'`.
    fn alter_column(&mut self) -> Result<Vec<Step>> {
        let path = self.path()?;
        let mut steps = Vec::new();
        while let Some(step) = self.column_action(path.clone())? {
            let start = *self;
            match (step, self.using()?) {
                (step, None) => steps.push(step),
                (Step::ChangeType { path, to }, Some(using)) => {
                    steps.push(Step::ConvertColumn { path, to, using, undo: self.undo_using()? });
                }
                (step @ Step::SetNullability { required: true, .. }, Some(using)) => {
                    steps.extend([Step::FillColumn { path: path.clone(), using }, step]);
                }
                _ => return start.fail("USING goes straight after the type, or after SET NOT NULL."),
            }
        }
        if steps.is_empty() {
            return self.expected_with(
                "TYPE, SET NOT NULL, DROP NOT NULL, SET DEFAULT, DROP DEFAULT, COMMENT, DROP COMMENT, FIRST or AFTER",
                " A new name takes RENAME COLUMN.",
            );
        }
        Ok(steps)
    }

    fn column_action(&mut self, path: Path) -> Result<Option<Step>> {
        Ok(Some(if self.eat("TYPE") || self.eat("SET DATA TYPE") {
            Step::ChangeType { to: self.data_type(DeclaredIn::AddColumn, 0)?, path }
        } else if let Some(phrase) = self.eat_any(&["SET NOT NULL", "DROP NOT NULL"]) {
            Step::SetNullability { path, required: phrase == "SET NOT NULL" }
        } else if self.eat("SET DEFAULT") {
            Step::SetDefault { path, value: self.constant()? }
        } else if self.eat("DROP DEFAULT") {
            Step::SetDefault { path, value: None }
        } else if self.eat("COMMENT") {
            Step::SetComment { path, comment: Some(self.string("a comment in quotes")?) }
        } else if self.eat("DROP COMMENT") {
            Step::SetComment { path, comment: None }
        } else {
            return Ok(self.position()?.map(|position| Step::MoveColumn { path, position }));
        }))
    }

    fn position(&mut self) -> Result<Option<Position>> {
        match self.eat_any(&["FIRST", "AFTER"]) {
            Some("FIRST") => Ok(Some(Position::First)),
            Some(_) => Ok(Some(Position::After(self.name("the name of a column in the same struct")?))),
            None => Ok(None),
        }
    }

    fn partition_ref(&mut self) -> Result<PartitionRef> {
        let mut after_name = *self;
        let name = after_name.name(PARTITION_FIELD)?;
        if matches!(after_name.peek(), Token::LParen | Token::Period) {
            return self.term().map(PartitionRef::Term);
        }
        *self = after_name;
        Ok(PartitionRef::Name(name))
    }

    fn set_properties(&mut self) -> Result<Vec<Step>> {
        let start = *self;
        let step = |(key, value): (String, String)| match (key.as_str(), value.trim().parse()) {
            ("format-version", Ok(version)) => Ok(Step::UpgradeFormat(version)),
            ("format-version", Err(_)) => start.fail("'format-version' must be '1', '2' or '3'."),
            _ => Ok(Step::SetProperty { key, value }),
        };
        self.properties()?.into_iter().map(step).collect()
    }
}

fn objects_of(verb: &str) -> &'static str {
    match verb {
        "ADD" | "RENAME" => "COLUMN or PARTITION FIELD",
        "DROP" => "COLUMN, PARTITION FIELD, TAG or BRANCH",
        "REPLACE" => "PARTITION FIELD",
        "SET" => "TBLPROPERTIES or IDENTIFIER FIELDS",
        "UNSET" => "TBLPROPERTIES",
        "WRITE" => "ORDERED BY, UNORDERED or DISTRIBUTED BY PARTITION",
        _ => "COLUMN",
    }
}
