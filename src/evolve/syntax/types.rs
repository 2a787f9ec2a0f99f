//! Parses types as DataFusion, Spark, Trino and Iceberg spell them.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::columns::DeclaredIn;
use super::cursor::Cursor;
use crate::error::{Result, suggestion};
use crate::evolve::model::{MAX_DEPTH, MAX_FIELDS, Type};

/// The spellings that an error suggests.
const COMMON: &str = "BOOLEAN INT INTEGER BIGINT FLOAT DOUBLE DECIMAL DATE TIME TIMESTAMP TIMESTAMPTZ TIMESTAMP_NS \
                      TIMESTAMPTZ_NS STRING VARCHAR UUID FIXED BINARY VARIANT GEOMETRY GEOGRAPHY STRUCT ARRAY MAP";

impl Cursor<'_> {
    /// The type of a field that lies inside `depth` nested types.
    pub fn data_type(&mut self, declared_in: DeclaredIn, depth: usize) -> Result<Type> {
        if depth > MAX_DEPTH {
            return self.too_deep();
        }
        self.count_field()?;
        let opens = matches!(self.ahead().peek(), Token::Lt | Token::LParen | Token::Neq);
        let mut ty = match opens.then(|| self.eat_any(&["STRUCT", "ROW", "ARRAY", "LIST", "MAP"])).flatten() {
            Some(kind) => self.nested(kind, declared_in, depth + 1)?,
            None => self.primitive()?,
        };
        while self.eat_list_suffix()? {
            self.count_field()?;
            ty = Type::list(ty, false);
            if depth + height(&ty) > MAX_DEPTH {
                return self.too_deep();
            }
        }
        Ok(ty)
    }

    fn count_field(&mut self) -> Result<()> {
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            return self.fail(format!("there are more than {MAX_FIELDS} fields, which is the limit. Split the table."));
        }
        Ok(())
    }

    /// The end of `INT[]`, `INT[3]` or `INT ARRAY`. Iceberg's lists have no fixed length.
    fn eat_list_suffix(&mut self) -> Result<bool> {
        if !self.eat_token(&Token::LBracket) {
            return Ok(self.eat("ARRAY"));
        }
        self.signed_number();
        self.expect_token(&Token::RBracket).map(|()| true)
    }

    fn nested(&mut self, kind: &str, declared_in: DeclaredIn, depth: usize) -> Result<Type> {
        let is_struct = matches!(kind, "STRUCT" | "ROW");
        let close = match self.peek() {
            Token::Lt => Token::Gt,
            Token::LParen => Token::RParen,
            _ => return self.take(is_struct.then(|| Type::Struct(vec![])), "a type between '<' and '>'"),
        };
        self.advance();
        if is_struct {
            return Ok(Type::Struct(self.list_until(&close, |cursor| cursor.column(declared_in, depth))?));
        }
        let (first, first_required) = self.element(declared_in, depth)?;
        let ty = if kind == "MAP" {
            self.expect_token(&Token::Comma)?;
            let (value, required) = self.element(declared_in, depth)?;
            Type::map(first, value, required)
        } else {
            Type::list(first, first_required)
        };
        self.expect_token(&close)?;
        Ok(ty)
    }

    fn element(&mut self, declared_in: DeclaredIn, depth: usize) -> Result<(Type, bool)> {
        Ok((self.data_type(declared_in, depth)?, self.eat_any(&["NOT NULL", "NULL"]) == Some("NOT NULL")))
    }

    pub fn primitive(&mut self) -> Result<Type> {
        let start = *self;
        let word = self.take(self.word(), "a type")?.to_ascii_uppercase();
        Ok(match word.as_str() {
            "BOOLEAN" | "BOOL" => Type::Boolean,
            "TINYINT" | "SMALLINT" | "INT2" | "BYTE" | "SHORT" => self.integer(Type::Int, Type::Int)?,
            "INT" | "INTEGER" | "INT4" => self.integer(Type::Int, Type::Long)?,
            "BIGINT" | "INT8" | "LONG" => self.integer(Type::Long, Type::Decimal { precision: 20, scale: 0 })?,
            "FLOAT" => match self.size("a precision from 1 to 53 bits", 1, 53)? {
                Some(25..) => Type::Double,
                _ => Type::Float,
            },
            "REAL" | "FLOAT4" => Type::Float,
            "DOUBLE" | "FLOAT8" => {
                self.eat("PRECISION");
                Type::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "DATE" => Type::Date,
            "TIME" => {
                self.size("a precision from 0 to 6, as Iceberg's times are in microseconds", 0, 6)?;
                if self.zone() == Some(true) {
                    return start.fail("Iceberg has no time with a zone. Use TIME or TIMESTAMPTZ.");
                }
                Type::Time
            }
            "TIMESTAMP" => self.timestamp(self.spark)?,
            "TIMESTAMP_NTZ" => self.timestamp(false)?,
            "TIMESTAMPTZ" | "TIMESTAMP_LTZ" => self.timestamp(true)?,
            "TIMESTAMP_NS" => Type::TimestampNs,
            "TIMESTAMPTZ_NS" => Type::TimestamptzNs,
            "STRING" | "TEXT" | "VARCHAR" | "CHAR" | "CHARACTER" => {
                self.eat("VARYING");
                self.length()?;
                self.collation()?;
                Type::String
            }
            "UUID" => Type::Uuid,
            "FIXED" => self.fixed()?,
            "BINARY" => self.length()?.map_or(Type::Binary, Type::Fixed),
            "VARBINARY" | "BYTEA" => self.length().map(|_| Type::Binary)?,
            "UNKNOWN" | "VOID" => Type::Unknown,
            "VARIANT" => Type::Variant,
            "GEOMETRY" | "GEOGRAPHY" => self.spatial(&word)?,
            _ => return start.expected_with("a type", &advice(&word)),
        })
    }

    /// `(n)`, if it comes next.
    fn size(&mut self, what: &str, least: u32, most: u32) -> Result<Option<u32>> {
        if !self.eat_token(&Token::LParen) {
            return Ok(None);
        }
        let size = self.number(what, |size| (least..=most).contains(size))?;
        self.expect_token(&Token::RParen).map(|()| Some(size))
    }

    fn length(&mut self) -> Result<Option<u32>> {
        self.size("a length above 0", 1, i32::MAX.unsigned_abs())
    }

    /// Parses the rest of an integer type. Iceberg has no unsigned integers, so they take the next type that holds
    /// every value.
    fn integer(&mut self, signed: Type, unsigned: Type) -> Result<Type> {
        self.length()?;
        Ok(if self.eat("UNSIGNED") { unsigned } else { signed })
    }

    fn decimal(&mut self) -> Result<Type> {
        if !self.eat_token(&Token::LParen) {
            let (precision, scale) = if self.spark { (10, 0) } else { (38, 10) };
            return Ok(Type::Decimal { precision, scale });
        }
        let precision = self.number("a precision from 1 to 38", |precision| (1..=38).contains(precision))?;
        let scale = if self.eat_token(&Token::Comma) {
            self.number(&format!("a scale from 0 to {precision}"), |scale| *scale <= precision)?
        } else {
            0
        };
        self.expect_token(&Token::RParen).map(|()| Type::Decimal { precision, scale })
    }

    fn zone(&mut self) -> Option<bool> {
        let phrase = self.eat_any(&["WITHOUT TIME ZONE", "WITH TIME ZONE", "WITH LOCAL TIME ZONE"])?;
        Some(phrase != "WITHOUT TIME ZONE")
    }

    fn timestamp(&mut self, zoned: bool) -> Result<Type> {
        let nanoseconds = self.size("a precision from 0 to 9", 0, 9)? > Some(6);
        Ok(match (self.zone().unwrap_or(zoned), nanoseconds) {
            (false, false) => Type::Timestamp,
            (true, false) => Type::Timestamptz,
            (false, true) => Type::TimestampNs,
            (true, true) => Type::TimestamptzNs,
        })
    }

    /// `(16)`, or `[16]` as a metadata file has it.
    fn fixed(&mut self) -> Result<Type> {
        if self.eat_token(&Token::LBracket) {
            let length = self.number("a length above 0", |length: &i32| *length > 0)?;
            return self.expect_token(&Token::RBracket).map(|()| Type::Fixed(length.unsigned_abs()));
        }
        self.length()?.map_or_else(|| self.expected("a length, as in FIXED(16)"), |length| Ok(Type::Fixed(length)))
    }

    fn spatial(&mut self, kind: &str) -> Result<Type> {
        let mut crs = None;
        let mut algorithm = None;
        if self.eat_token(&Token::LParen) {
            crs = Some(self.spatial_argument("a reference system, such as 'srid:4326'")?);
            if kind == "GEOGRAPHY" && self.eat_token(&Token::Comma) {
                algorithm = Some(self.spatial_argument("an edge algorithm, such as 'spherical'")?);
            }
            self.expect_token(&Token::RParen)?;
        }
        Ok(match kind {
            "GEOMETRY" => Type::geometry(crs.as_deref()),
            _ => Type::geography(crs.as_deref(), algorithm.as_deref()),
        })
    }

    /// A string, or bare text such as `srid:4326`, as a metadata file has it.
    fn spatial_argument(&mut self, what: &str) -> Result<String> {
        if self.word().is_none() {
            return self.string(what);
        }
        let tokens = self.take_until(|next| *next.peek() == Token::Comma);
        Ok(tokens.iter().filter(|token| !token.is_blank()).map(|token| token.expand(self.text).to_string()).collect())
    }
}

/// The number of levels of fields below a field of this type.
fn height(ty: &Type) -> usize {
    ty.children().iter().map(|child| 1 + height(&child.ty)).max().unwrap_or(0)
}

fn advice(word: &str) -> String {
    match word {
        "STRUCT" | "ROW" => " Write STRUCT<name type, ..>.".into(),
        "ARRAY" | "LIST" => " Write ARRAY<type>.".into(),
        "MAP" => " Write MAP<type, type>.".into(),
        "JSON" | "JSONB" => " Iceberg has no such type: use STRING, or VARIANT in format 3.".into(),
        "INTERVAL" => " Iceberg has no such type: store a number of days or microseconds.".into(),
        "SERIAL" | "BIGSERIAL" => " Iceberg does not number rows: use BIGINT, and give the values.".into(),
        "DATETIME" => " Did you mean TIMESTAMP?".into(),
        _ => suggestion(word, COMMON.split(' ')).replace('"', ""),
    }
}
