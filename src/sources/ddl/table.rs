//! One table of a script: its columns and key, with what later statements add to them.

use datafusion::sql::sqlparser::ast::ColumnOption;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Dialect, Named, Script, is_same, layout};
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Engine, Fit, MAX_DEPTH, Name, Path, Target};
use crate::sources::sql::with_required_key;
use crate::sources::walk::{Walk, commented};

/// The most tokens in a column's options. sqlparser builds a tree of a default or a check, and drops it by recursion.
const MAX_OPTION_TOKENS: usize = 10_000;

/// The options of a column that sqlparser does not take in every dialect, and that mean nothing to a table of ours.
const WORDS_WITHOUT_EFFECT: [&str; 6] =
    ["METADATA", "PERSISTENT", "AUTO_INCREMENT", "NO INHERIT", "NOT ENFORCED", "ENFORCED"];

pub(super) fn read(script: &Script, named: &Named, dialect: Dialect) -> Result<Target> {
    let (fit, printed_by) = match dialect {
        Dialect::Trino => (Fit::Declared, Some(Engine::Trino)),
        Dialect::Athena => (Fit::Declared, Some(Engine::Athena)),
        Dialect::Flink => (Fit::Declared, Some(Engine::Flink)),
        // Such a table feeds ours, whose older rows lack its newer columns.
        Dialect::PostgreSql | Dialect::MySql | Dialect::Other => (Fit::Records, None),
    };
    let target = Target { fit, printed_by, ..Target::default() };
    let mut table = Table { script, target, walk: Walk::default(), ancestors: 0, not_null: vec![] };
    table.create(&mut Reader::new(named.rest, dialect))?;
    for alteration in script.alterations.iter().filter(|it| is_same(&it.name, &named.name)) {
        table.alter(&mut Reader::new(alteration.rest, dialect))?;
    }
    table.comments(&named.name, dialect)?;

    let Table { mut target, walk, not_null, .. } = table;
    for name in not_null {
        match target.columns.iter_mut().find(|column| column.name == name) {
            Some(column) => column.required = true,
            None => invalid!("A NOT NULL constraint names {}, which is no column of the table.", Name::exact(name)),
        }
    }
    walk.check_names(target.columns.iter().map(|column| column.name.as_str()))?;
    Ok(with_required_key(target))
}

struct Table<'a> {
    script: &'a Script<'a>,
    target: Target,
    walk: Walk,
    /// The number of tables that it has inherited from.
    ancestors: usize,
    /// The columns that a constraint of the table makes `NOT NULL`. They may be listed after it, or inherited.
    not_null: Vec<String>,
}

impl Table<'_> {
    fn create(&mut self, reader: &mut Reader) -> Result<()> {
        reader.expect(&Token::LParen)?;
        reader.until(&Token::RParen, |reader| self.element(reader))?;
        // A dump has what its database printed. In any other file, an unknown word may be a slip.
        let mut skips = matches!(reader.dialect, Dialect::PostgreSql | Dialect::MySql);
        while !reader.at_end() {
            if reader.eat("COMMENT") {
                reader.eat_token(&Token::Eq);
                self.target.properties.insert("comment".into(), reader.string()?);
            } else if reader.eat("INHERITS") {
                self.inherit(reader)?;
            } else if reader.dialect != Dialect::Other && reader.eat("PARTITIONED BY") {
                self.partitioned_by(reader)?;
            } else if reader.at("WITH") && *reader.peek(1) == Token::LParen {
                reader.eat("WITH");
                let options = reader.items()?;
                if reader.dialect == Dialect::Trino {
                    layout::of_trino(&options, &mut self.target)?;
                }
            } else if reader.dialect == Dialect::Athena && reader.eat("TBLPROPERTIES") {
                layout::of_athena(&reader.items()?, &mut self.target)?;
            } else if reader.dialect == Dialect::Athena && reader.eat("LOCATION") {
                reader.string()?;
            } else if *reader.peek(0) == Token::LParen && skips {
                reader.items()?;
            } else {
                let storage = ["PARTITION BY", "CLUSTER BY", "CLUSTERED BY", "DISTRIBUTED", "TABLESPACE", "ROW FORMAT"];
                skips |= storage.iter().chain(&["STORED"]).any(|clause| reader.at(clause));
                if !skips || reader.at("CREATE") || reader.at("ALTER") {
                    return reader.expected("the end of the statement");
                }
                reader.parser.advance_token();
            }
        }
        Ok(())
    }

    /// A column, a constraint or an index.
    fn element(&mut self, reader: &mut Reader) -> Result<()> {
        let is_constraint = reader.eat("CONSTRAINT");
        if is_constraint && !["PRIMARY", "FOREIGN", "UNIQUE", "CHECK"].iter().any(|kind| reader.at(kind)) {
            reader.name()?;
        }
        if reader.eat("PRIMARY KEY") {
            return self.key(reader);
        }
        if reader.eat("NOT NULL") {
            let name = reader.name()?;
            reader.eat("NO INHERIT");
            // Older rows may then hold nulls.
            self.not_null.extend((!reader.eat("NOT VALID")).then_some(name));
            reader.item();
            return Ok(());
        }
        let mut others = vec!["FOREIGN KEY", "UNIQUE", "CHECK", "EXCLUDE USING", "WATERMARK FOR", "PERIOD FOR"];
        if reader.dialect == Dialect::MySql {
            others.extend(["KEY", "INDEX", "FULLTEXT", "SPATIAL"]);
        }
        if is_constraint || others.iter().any(|other| reader.at(other)) {
            reader.item();
            return Ok(());
        }
        if reader.at("LIKE") {
            return Err(reader.error("LIKE is not followed. List the columns.".into()));
        }
        let column = self.column(reader)?;
        self.target.columns.extend(column);
        Ok(())
    }

    fn key(&mut self, reader: &mut Reader) -> Result<()> {
        reader.eat_any(&["USING BTREE", "USING HASH", "CLUSTERED", "NONCLUSTERED"]);
        let items = reader.items()?;
        let path = |item| Ok(Path(vec![Name::any_case(Reader::new(item, reader.dialect).name()?)]));
        self.target.key = Some(items.into_iter().map(path).collect::<Result<_>>()?);
        reader.item();
        Ok(())
    }

    /// Reads a column. `None` if it is computed when it is read, as Flink's can be.
    fn column(&mut self, reader: &mut Reader) -> Result<Option<Column>> {
        let name = reader.name()?;
        if reader.at("AS") {
            reader.item();
            return Ok(None);
        }
        let mut column = self.walk.field(&name, |walk| reader.data_type(walk, self.script))?;
        let tokens = reader.item();
        let mut options = Reader::new(tokens, reader.dialect);
        if tokens.len() > MAX_OPTION_TOKENS {
            return Err(options.error(format!("the definition of {} is too long.", Name::exact(name))));
        }
        while !options.at_end() {
            if options.eat("CONSTRAINT") {
                options.name()?;
            } else if options.eat_any(&["METADATA FROM", "COMPRESSION", "ENCODE"]).is_some() {
                options.parser.advance_token();
            } else if reader.dialect == Dialect::Flink && options.eat("VIRTUAL") {
                return Ok(None);
            } else if *options.peek(3) == Token::LParen && options.eat("GENERATED ALWAYS AS") {
                options.items()?;
                options.eat_any(&["VIRTUAL", "STORED"]);
            } else if options.eat_any(&WORDS_WITHOUT_EFFECT).is_none() {
                match options.read(Parser::parse_optional_column_option)? {
                    Some(ColumnOption::NotNull) => column.required = true,
                    Some(ColumnOption::Comment(text)) => column = commented(column, Some(&text)),
                    Some(ColumnOption::PrimaryKey(_)) => self.target.key = Some(vec![Path(vec![column.spelling()])]),
                    Some(_) => {}
                    None => return options.expected(&format!("an option of the column {}", Name::exact(name))),
                }
            }
        }
        // Athena has no NOT NULL to print.
        Ok(Some(if reader.dialect == Dialect::Athena && !column.required { column.or_required() } else { column }))
    }

    /// Reads `PARTITIONED BY (..)`. Hive's partition columns are declared here, and come last.
    fn partitioned_by(&mut self, reader: &mut Reader) -> Result<()> {
        let mut terms = vec![];
        for item in reader.items()? {
            let is_column = matches!(item.get(1).map(|second| &second.token), Some(Token::Word(_)));
            if is_column {
                self.element(&mut Reader::new(item, reader.dialect))?;
            }
            let words = item.iter().take(if is_column { 1 } else { item.len() });
            terms.push(layout::partition_term(&words.map(ToString::to_string).collect::<String>())?);
        }
        self.target.partitioning = Some(terms);
        Ok(())
    }

    /// Reads `INHERITS (..)`. PostgreSQL puts the columns of a table's parents first, and passes on no key.
    fn inherit(&mut self, reader: &mut Reader) -> Result<()> {
        let own = std::mem::take(&mut self.target);
        let mut columns: Vec<Column> = vec![];
        for item in reader.items()? {
            let name = Reader::new(item, reader.dialect).dotted()?;
            self.ancestors += 1;
            let parent = self.script.tables.iter().find(|table| is_same(&table.name, &name));
            let parent = match parent {
                Some(parent) if self.ancestors <= MAX_DEPTH => parent,
                _ => invalid!("The table inherits from {}, which is not in the file. Dump that too.", name.join(".")),
            };
            self.create(&mut Reader::new(parent.rest, reader.dialect))?;
            merge(&mut columns, std::mem::take(&mut self.target).columns);
        }
        self.target = own;
        merge(&mut columns, std::mem::take(&mut self.target.columns));
        self.target.columns = columns;
        Ok(())
    }

    /// Takes what dumps add to a table afterwards. Any other change of its columns would go unseen, and is refused.
    fn alter(&mut self, reader: &mut Reader) -> Result<()> {
        while !reader.at_end() {
            let item = reader.item();
            let mut action = Reader::new(item, reader.dialect);
            let says = |word: &str| item.iter().any(|token| token.to_string().eq_ignore_ascii_case(word));
            let is_on_column = !["CONSTRAINT", "INDEX", "KEY"].iter().any(|word| says(word));
            match action.eat_any(&["ADD", "MODIFY", "DROP", "RENAME", "CHANGE", "ALTER"]) {
                Some("ADD" | "MODIFY") => {
                    action.eat("COLUMN");
                    action.eat("IF NOT EXISTS");
                    let earlier = std::mem::take(&mut self.target.columns);
                    self.element(&mut action)?;
                    let added = std::mem::replace(&mut self.target.columns, earlier);
                    merge(&mut self.target.columns, added);
                }
                Some("ALTER") if !says("TYPE") && (!says("NULL") || says("DEFAULT")) => {}
                Some(_) if is_on_column => {
                    return Err(action.error("this changes the table's columns. Give the table as it is now.".into()));
                }
                _ => {}
            }
            reader.parser.advance_token();
        }
        Ok(())
    }

    fn comments(&mut self, table: &[String], dialect: Dialect) -> Result<()> {
        let text = |comment: &Named| {
            let mut reader = Reader::new(comment.rest, dialect);
            (reader.eat("IS") && !reader.at("NULL")).then(|| reader.string()).transpose()
        };
        for comment in self.script.table_comments.iter().filter(|comment| is_same(&comment.name, table)) {
            self.target.properties.extend(text(comment)?.map(|text| ("comment".to_owned(), text)));
        }
        for comment in &self.script.column_comments {
            if let Some((name, _)) = comment.name.split_last().filter(|(_, owner)| is_same(owner, table))
                && let Some(column) = self.target.columns.iter_mut().find(|column| column.name == *name)
            {
                column.comment = text(comment)?;
            }
        }
        Ok(())
    }
}

/// Adds the `later` columns, each in the place of an earlier one of its name if there is one.
fn merge(columns: &mut Vec<Column>, later: Vec<Column>) {
    for column in later {
        match columns.iter_mut().find(|earlier| earlier.name == column.name) {
            Some(earlier) => *earlier = column,
            None => columns.push(column),
        }
    }
}
