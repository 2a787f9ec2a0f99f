//! Tells whose DDL a file is, and tokenizes it.

use datafusion::sql::sqlparser::dialect::{self as sql, GenericDialect, MySqlDialect, PostgreSqlDialect};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::error::{Error, Result, invalid};

/// The most DDL in one file. Tokens take some fifty times the room of their text.
const MAX_DDL_MIB: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sources) enum Dialect {
    PostgreSql,
    MySql,
    Trino,
    /// Athena, and Hive, whose DDL it has.
    Athena,
    Flink,
    /// A dialect that nothing gives away.
    Other,
}

/// The signs of each dialect, in capitals and without blanks. The first that is found counts. A sign is sure if our own
/// SQL would take the file too, but miss a part of what it means.
const SIGNS: [(Option<Dialect>, bool, &[&str]); 11] = [
    (Some(Dialect::PostgreSql), true, &["--POSTGRESQLDATABASEDUMP"]),
    (Some(Dialect::MySql), true, &["--MYSQLDUMP", "--MARIADBDUMP"]),
    (None, true, &[")USINGICEBERG", "CREATEOREVOLVE"]),
    (Some(Dialect::PostgreSql), true, &[";ALTERTABLEONLY", "FROMSTDIN;"]),
    (Some(Dialect::Athena), true, &["'TABLE_TYPE'='ICEBERG'"]),
    (Some(Dialect::Other), true, &[";COMMENTONCOLUMN"]),
    (Some(Dialect::MySql), false, &[")ENGINE=", "AUTO_INCREMENT"]),
    (Some(Dialect::Flink), false, &["WITH('", "WATERMARKFOR"]),
    (Some(Dialect::Trino), false, &["WITH(FORMAT", "PARTITIONING=ARRAY", "PARTITIONED_BY=", "LOCATION='", ",FORMAT='"]),
    (Some(Dialect::Athena), false, &["CREATEEXTERNALTABLE", "STOREDAS", "ROWFORMAT"]),
    (Some(Dialect::Other), false, &[""]),
];

impl Dialect {
    /// The dialect, and whether that is sure. `None` is our own SQL.
    pub fn of(script: &str) -> Option<(Self, bool)> {
        let text: String = script.split_whitespace().map(str::to_ascii_uppercase).collect();
        let (dialect, is_sure, _) = SIGNS.iter().find(|(_, _, signs)| signs.iter().any(|sign| text.contains(sign)))?;
        match ((*dialect)?, *is_sure) {
            (Self::Other, false) if has_hash_comment(script) => Some((Self::MySql, true)),
            found => Some(found),
        }
    }

    pub(super) fn parser(self) -> &'static dyn sql::Dialect {
        match self {
            Self::PostgreSql => &PostgreSqlDialect {},
            // Hive's strings have backslash escapes too.
            Self::MySql | Self::Athena => &MySqlDialect {},
            _ => &GenericDialect,
        }
    }

    /// The script's tokens, without blanks and comments.
    pub(super) fn tokenize(self, script: &str) -> Result<Vec<TokenWithSpan>> {
        let script = without_data(script);
        if script.len() > MAX_DDL_MIB << 20 {
            invalid!(
                "It has more than {MAX_DDL_MIB} MiB of statements, which is the limit. Dump only this table's schema."
            );
        }
        let tokens = Tokenizer::new(self.parser(), &script).tokenize_with_location().map_err(|error| {
            Error::Syntax { line: error.location.line, column: error.location.column, message: error.message }
        })?;
        // Some dialects would take it for a letter.
        let has_odd_space = |token: &&TokenWithSpan| matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.contains('\u{a0}'));
        if let Some(at) = tokens.iter().find(has_odd_space).map(|token| token.span.start) {
            let message = "this has a no-break space, as text from a web page can. Use a plain one.".into();
            return Err(Error::Syntax { line: at.line, column: at.column, message });
        }
        let tokens = tokens.into_iter().flat_map(|TokenWithSpan { token, span }| {
            let (token, count) = match token {
                Token::Whitespace(_) => (token, 0),
                Token::ShiftRight if !matches!(self, Self::PostgreSql | Self::MySql) => (Token::Gt, 2),
                token => (token, 1),
            };
            std::iter::repeat_n(TokenWithSpan::new(token, span), count)
        });
        Ok(tokens.collect())
    }
}

/// Whether the script has a comment that starts with `#`, as only MySQL's can. PostgreSQL has the operators `#>` and `#-`.
fn has_hash_comment(script: &str) -> bool {
    let is_comment = |pair: &[Token]| match pair {
        [Token::Word(_), _] => false,
        [_, Token::Whitespace(Whitespace::SingleLineComment { prefix, comment })] => {
            prefix == "#" && !comment.starts_with(['>', '-'])
        }
        _ => false,
    };
    let tokens = || Tokenizer::new(&MySqlDialect {}, &format!("\n{script}")).tokenize().unwrap_or_default();
    script.contains('#') && script.len() <= MAX_DDL_MIB << 20 && tokens().windows(2).any(is_comment)
}

/// The script with empty lines in place of a dump's rows, and of psql's own commands.
fn without_data(script: &str) -> String {
    let mut kept = String::new();
    let mut in_copy = false;
    let mut in_statement = false;
    for line in script.lines() {
        let stands_alone = line.starts_with('\\') || (line.starts_with("INSERT INTO `") && line.ends_with(");"));
        let is_data = in_copy || (stands_alone && !in_statement);
        if !is_data && !line.trim().is_empty() && !line.starts_with("--") {
            in_statement = !line.trim_end().ends_with(';');
        }
        in_copy = if in_copy { line != "\\." } else { line.starts_with("COPY ") && line.ends_with("FROM stdin;") };
        kept.extend([if is_data { "" } else { line }, "\n"]);
        if kept.len() > MAX_DDL_MIB << 20 {
            break;
        }
    }
    kept
}
