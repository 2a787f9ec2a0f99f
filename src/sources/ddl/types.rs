//! The types of other databases.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Dialect, Script, is_same};
use crate::error::Result;
use crate::evolve::model::{Column, MAX_DEPTH, Type};
use crate::sources::walk::{Walk, commented, typed};

impl Reader<'_> {
    /// Reads a type, as a column without a name. `script` has the types that it defines itself.
    pub fn data_type(&mut self, walk: &mut Walk, script: &Script) -> Result<Column> {
        let outer = self.depth;
        self.deepen(walk)?;
        let opens = matches!(self.peek(1), Token::Lt | Token::LParen);
        let mut column = match opens.then(|| self.eat_any(&["ARRAY", "MULTISET", "MAP", "ROW", "STRUCT"])).flatten() {
            Some(kind) => self.nested(kind, walk, script)?,
            None => self.named(walk, script)?,
        };
        while self.eat_list_suffix()? {
            self.deepen(walk)?;
            column = typed(Type::List(Box::new(Column { name: "element".into(), ..column })));
        }
        self.depth = outer;
        Ok(column)
    }

    fn deepen(&mut self, walk: &Walk) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH + 1 {
            Err(walk.fault(format_args!("is nested more than {MAX_DEPTH} levels deep, which is the limit.")))
        } else {
            Ok(())
        }
    }

    fn eat_list_suffix(&mut self) -> Result<bool> {
        let has_word = self.eat("ARRAY");
        if !self.eat_token(&Token::LBracket) {
            return Ok(has_word);
        }
        if matches!(self.peek(0), Token::Number(..)) {
            self.parser.advance_token();
        }
        self.expect(&Token::RBracket).map(|()| true)
    }

    fn nested(&mut self, kind: &str, walk: &mut Walk, script: &Script) -> Result<Column> {
        let close = if self.parser.next_token() == Token::Lt { Token::Gt } else { Token::RParen };
        let ty = match kind {
            "ROW" | "STRUCT" => return self.fields(&close, walk, script),
            "ARRAY" => Type::List(Box::new(self.child("element", walk, script)?)),
            "MULTISET" => {
                let key = self.child("key", walk, script)?.with_required(true);
                Type::Map(Box::new([key, Column::new("value", Type::Int).or_required()]))
            }
            _ => {
                let key = self.child("key", walk, script)?.with_required(true);
                self.expect(&Token::Comma)?;
                Type::Map(Box::new([key, self.child("value", walk, script)?]))
            }
        };
        self.expect(&close).map(|()| typed(ty))
    }

    fn fields(&mut self, close: &Token, walk: &mut Walk, script: &Script) -> Result<Column> {
        let mut fields = vec![];
        self.until(close, |reader| {
            let name = reader.name()?;
            reader.eat_token(&Token::Colon);
            let field = reader.child(&name, walk, script)?;
            if reader.eat("COLLATE") {
                reader.dotted()?;
            }
            let has_comment = reader.eat("COMMENT") || matches!(reader.peek(0), Token::SingleQuotedString(_));
            fields.push(commented(field, has_comment.then(|| reader.string()).transpose()?.as_deref()));
            Ok(())
        })?;
        walk.check_names(fields.iter().map(|field| field.name.as_str()))?;
        Ok(typed(Type::Struct(fields)))
    }

    /// Reads a field of a nested type. Only Flink prints a `NOT NULL` within a type.
    fn child(&mut self, name: &str, walk: &mut Walk, script: &Script) -> Result<Column> {
        let column = walk.field(name, |walk| self.data_type(walk, script))?;
        Ok(match self.eat_any(&["NOT NULL", "NULL"]) {
            Some("NOT NULL") => column.with_required(true),
            _ => column.or_required(),
        })
    }

    fn named(&mut self, walk: &mut Walk, script: &Script) -> Result<Column> {
        let unknown = self.error(format!("expected a type, found {}.", self.peek(0)));
        self.eat("NATIONAL");
        let name = self.dotted()?;
        if let Some(definition) = script.types.iter().find(|definition| is_same(&definition.name, &name)) {
            let mut reader = Reader::new(definition.rest, self.dialect);
            reader.depth = self.depth;
            return reader.defined(&name.join("."), walk, script);
        }
        let name = name.last().map(|name| name.to_lowercase()).unwrap_or_default();
        self.eat_any(&["PRECISION", "VARYING"]);
        let mut sizes = vec![];
        loop {
            if *self.peek(0) == Token::LParen {
                let text = |item: &&[_]| item.iter().map(ToString::to_string).collect::<String>();
                sizes = self.items()?.iter().map(text).map(|size| size.parse().ok()).collect();
            }
            let units = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", "TO"];
            if name != "interval" || self.eat_any(&units).is_none() {
                break;
            }
        }
        let zone = self.eat_any(&["WITH TIME ZONE", "WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]);
        let mut is_unsigned = false;
        while let Some(word) = self.eat_any(&["UNSIGNED", "ZEROFILL", "SIGNED", "BINARY"]) {
            is_unsigned |= word != "SIGNED";
        }
        let primitive =
            PrimitiveType { name: &name, sizes, is_unsigned, is_zoned: zone.map(|it| it != "WITHOUT TIME ZONE") };
        match primitive.column(self.dialect, walk) {
            Some(column) => Ok(column),
            None if self.dialect == Dialect::Other => Err(unknown),
            None => Ok(walk.without_counterpart(&name)),
        }
    }

    /// The rest of PostgreSQL's `CREATE TYPE name` or `CREATE DOMAIN name`.
    fn defined(&mut self, name: &str, walk: &mut Walk, script: &Script) -> Result<Column> {
        self.eat("AS");
        match self.eat_any(&["ENUM", "RANGE"]) {
            Some("ENUM") => Ok(typed(Type::String)),
            None if self.eat_token(&Token::LParen) => self.fields(&Token::RParen, walk, script),
            None if !self.at_end() => self.data_type(walk, script),
            _ => Ok(walk.without_counterpart(name)),
        }
    }
}

/// A type that has no others in it.
struct PrimitiveType<'a> {
    name: &'a str,
    /// The arguments in its parentheses; `None` for one that is no number.
    sizes: Vec<Option<i64>>,
    is_unsigned: bool,
    is_zoned: Option<bool>,
}

impl PrimitiveType<'_> {
    /// The column of this type, or `None` if the name is not known.
    fn column(&self, dialect: Dialect, walk: &Walk) -> Option<Column> {
        use Dialect::*;
        let size = |index: usize| self.sizes.get(index).copied().flatten();
        let decimal = |precision, scale| typed(Type::Decimal { precision, scale });
        let timestamp = |zoned: bool| match (self.is_zoned.unwrap_or(zoned), size(0) > Some(6)) {
            (false, false) => typed(Type::Timestamp),
            (true, false) => typed(Type::Timestamptz),
            (false, true) => typed(Type::TimestampNs).or_types([Type::Timestamp]),
            (true, true) => typed(Type::TimestamptzNs).or_types([Type::Timestamptz]),
        };
        Some(match (self.name, dialect) {
            ("boolean" | "bool", _) => typed(Type::Boolean),
            ("bit", MySql | Other) if size(0).is_none_or(|bits| bits == 1) => typed(Type::Boolean),
            ("bit", MySql) => typed(Type::Binary),
            // MySQL prints a BOOLEAN so, and lets it hold up to 127.
            ("tinyint", _) if size(0) == Some(1) => typed(Type::Int).or_types([Type::Boolean]),
            ("int" | "integer" | "int4", _) if self.is_unsigned => typed(Type::Long),
            ("bigint" | "int8", _) if self.is_unsigned => decimal(20, 0),
            ("ubigint" | "uint64", _) | ("serial", MySql) => decimal(20, 0),
            ("tinyint" | "smallint" | "mediumint" | "int" | "integer" | "int2" | "int4" | "int16" | "int32", _)
            | ("smallserial" | "serial" | "serial2" | "serial4" | "byteint" | "year" | "uint8" | "uint16", _) => {
                typed(Type::Int)
            }
            ("bigint" | "int8" | "int64" | "bigserial" | "serial8" | "oid" | "uinteger" | "uint32", _) => {
                typed(Type::Long)
            }
            ("float", _) if size(1).is_none() && size(0).is_some() => {
                typed(if size(0) > Some(24) { Type::Double } else { Type::Float })
            }
            ("float", PostgreSql) | ("real", MySql) | ("double" | "float8" | "float64" | "binary_double", _) => {
                typed(Type::Double)
            }
            ("float", Other) => typed(Type::Double).or_types([Type::Float]),
            ("float" | "real" | "float4" | "float32" | "binary_float", _) => typed(Type::Float),
            ("decimal" | "dec" | "numeric" | "number" | "bignumeric" | "bigdecimal", _) => {
                match (self.sizes.is_empty(), self.name, dialect) {
                    (false, ..) => match walk.decimal(size(0).unwrap_or(38), size(1).unwrap_or(0)) {
                        Ok(ty) => typed(ty),
                        Err(_) => {
                            walk.untyped("has more than 38 digits, which no Iceberg type holds.").or_decimal(0, 0)
                        }
                    },
                    (_, "bignumeric" | "bigdecimal", _) | (.., PostgreSql) => {
                        let fault = format!(
                            "has the type {} without a precision, and a DECIMAL has at most 38 digits. \
                             Give it a precision, there or in the table.",
                            self.name
                        );
                        walk.untyped(fault).or_decimal(0, 0).or_types([Type::Double])
                    }
                    (_, "number", _) | (.., Trino) => decimal(38, 0).or_decimal(0, 0),
                    (.., Other) => decimal(38, 10).or_decimal(0, 0),
                    _ => decimal(10, 0),
                }
            }
            ("money", PostgreSql) => decimal(19, 2),
            ("money", _) => decimal(21, 4).or_decimal(0, 2),
            ("smallmoney", _) => decimal(10, 4),
            ("date" | "date32", _) => typed(Type::Date),
            ("time", _) if self.is_zoned != Some(true) => typed(Type::Time),
            ("time" | "timetz", _) => walk.without_counterpart("time with time zone"),
            ("timestamp", MySql) => timestamp(true),
            // Athena prints both of Iceberg's so.
            ("timestamp", Athena) => timestamp(false).or_types([Type::Timestamptz]),
            ("timestamp" | "timestamp_ntz" | "timestampntz", _) => timestamp(false),
            ("datetime" | "datetime2" | "smalldatetime", _) => typed(Type::Timestamp),
            ("timestamptz" | "timestamp_tz" | "timestamp_ltz" | "timestampltz", _) => timestamp(true),
            ("datetimeoffset", _) => typed(Type::Timestamptz),
            ("json" | "jsonb" | "super", _) => typed(Type::String).or_types([Type::Variant]),
            ("char" | "character" | "varchar" | "nchar" | "nvarchar" | "varchar2" | "nvarchar2" | "bpchar", _)
            | ("string" | "text" | "tinytext" | "mediumtext" | "longtext" | "ntext" | "citext" | "clob" | "nclob", _)
            | ("enum" | "set" | "xml" | "inet" | "cidr" | "macaddr" | "macaddr8" | "ipaddress" | "name", _)
            | ("tsvector" | "ltree", _) => typed(Type::String).or_types([Type::Uuid]),
            ("uuid" | "uniqueidentifier", _) => typed(Type::Uuid).or_types([Type::String]),
            ("binary", MySql | Flink) => match u32::try_from(size(0).unwrap_or(1)) {
                Ok(length @ 1..=0x7fff_ffff) => typed(Type::Fixed(length)).or_types([Type::Binary]),
                _ => typed(Type::Binary),
            },
            (
                "binary" | "varbinary" | "bytea" | "bytes" | "blob" | "tinyblob" | "mediumblob" | "longblob" | "raw",
                _,
            ) => typed(Type::Binary).or_types([Type::Fixed(1), Type::Uuid]),
            ("variant", _) => typed(Type::Variant),
            ("hstore", _) => typed(Type::map(Type::String, Type::String, false)),
            ("geometry" | "geography" | "point" | "polygon", _) => {
                walk.without_counterpart(self.name).or_types([Type::geometry(None), Type::geography(None, None)])
            }
            ("interval" | "hugeint" | "int128" | "int256", _) => walk.without_counterpart(self.name),
            _ => return None,
        })
    }
}
