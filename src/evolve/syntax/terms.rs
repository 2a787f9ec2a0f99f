//! Parses partition and sort terms.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::error::Result;
use crate::evolve::model::{PartitionTerm, Path, SortTerm, Term, Transform};

impl Cursor<'_> {
    pub fn term(&mut self) -> Result<Term> {
        let start = *self;
        let path = self.path()?;
        let [function] = path.names() else { return Ok(Term { transform: Transform::Identity, source: path }) };
        if !self.eat_token(&Token::LParen) {
            return Ok(Term { transform: Transform::Identity, source: path });
        }
        let (transform, source) = match function.as_str().to_ascii_lowercase().as_str() {
            // Only quotes name a transform that this crate does not know, so that a typo makes none.
            _ if !function.any_case => (Transform::from(function.text.clone()), self.path()?),
            "identity" => (Transform::Identity, self.path()?),
            "year" | "years" => (Transform::Year, self.path()?),
            "month" | "months" => (Transform::Month, self.path()?),
            "day" | "days" | "date" => (Transform::Day, self.path()?),
            "hour" | "hours" | "date_hour" => (Transform::Hour, self.path()?),
            "void" => (Transform::Void, self.path()?),
            "bucket" => self.sized(Transform::Bucket, "a number of buckets from 1 to 2147483647")?,
            "truncate" => self.sized(Transform::Truncate, "a width from 1 to 2147483647")?,
            _ => return start.expected("a transform (year, month, day, hour, bucket or truncate)"),
        };
        self.expect_token(&Token::RParen)?;
        Ok(Term { transform, source })
    }

    /// Parses a number and a column: `16, id` as in Spark, or `id, 16` as in Trino.
    fn sized(&mut self, transform: fn(u32) -> Transform, what: &str) -> Result<(Transform, Path)> {
        let source = matches!(self.peek(), Token::Word(_)).then(|| self.path()).transpose()?;
        if source.is_some() && !self.eat_token(&Token::Comma) {
            return self.expected(&format!("',' and {what}"));
        }
        let transform = transform(self.number(what, |size: &i32| *size > 0)?.unsigned_abs());
        match source {
            Some(source) => Ok((transform, source)),
            None => self.expect_token(&Token::Comma).and_then(|()| Ok((transform, self.path()?))),
        }
    }

    pub fn partition_term(&mut self) -> Result<PartitionTerm> {
        let term = self.term()?;
        if { *self }.primitive().is_ok() {
            return self
                .fail("a partition field has no type. Put the column in the column list, and only its name here.");
        }
        let name = self.eat("AS").then(|| self.name("the partition field's name")).transpose()?;
        Ok(PartitionTerm { term, name })
    }

    pub fn sort_term(&mut self) -> Result<SortTerm> {
        let term = self.term()?;
        let descending = self.eat_any(&["ASC", "DESC"]) == Some("DESC");
        let nulls_first = if self.eat("NULLS") {
            self.eat_any(&["FIRST", "LAST"]).map_or_else(|| self.expected("FIRST or LAST"), Ok)? == "FIRST"
        } else {
            !descending
        };
        Ok(SortTerm { term, descending, nulls_first })
    }
}
