//! Puts parameters in the places of a statement's `?`.

use datafusion::config::Dialect;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use datafusion_evolve::{Error, Result, Statement};

/// The statements of `sql`. With literals, it must be one.
pub fn statements(context: &SessionContext, sql: &str, literals: &[String]) -> Result<Vec<Statement>> {
    let statements = Statement::split(sql)?;
    if literals.is_empty() {
        return Ok(statements);
    }
    let [statement] = &statements[..] else {
        return Err(Error::Invalid(format!("Parameters need one statement, and this is {}.", statements.len())));
    };
    // Another dialect may end a quoted text elsewhere, and read the rest of a value as SQL.
    if context.copied_config().options().sql_parser.dialect != Dialect::Generic {
        return Err(Error::Unsupported("Parameters need SET datafusion.sql_parser.dialect = 'generic'.".into()));
    }
    Statement::split(&substitute(statement.text(), literals)?)
}

fn substitute(sql: &str, literals: &[String]) -> Result<String> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
    let tokens = tokens.map_err(|error| Error::Invalid(error.to_string()))?;
    let marks = tokens.iter().filter(|token| matches!(&token.token, Token::Placeholder(mark) if mark == "?"));
    let places: Vec<_> = marks.map(|mark| mark.span.start).collect();
    if places.len() != literals.len() {
        let counts = format!("{} ? for {}", places.len(), literals.len());
        return Err(Error::Invalid(format!(
            "Each parameter needs one ? outside quotes, and the statement has {counts}."
        )));
    }
    let mut pending = places.into_iter().zip(literals).peekable();
    let mut bound = String::new();
    for (line, text) in (1..).zip(sql.split_inclusive('\n')) {
        for (column, character) in (1..).zip(text.chars()) {
            match pending.next_if(|(place, _)| *place == Location::new(line, column)) {
                // The spaces keep a literal from merging with its neighbours.
                Some((_, literal)) => bound.extend([" ", literal, " "]),
                None => bound.push(character),
            }
        }
    }
    Ok(bound)
}
