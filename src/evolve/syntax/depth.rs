//! Refuses a statement whose tree would be too deep for the stack.
//!
//! The parser's own limit counts only parentheses and the like. It builds `1 + 1 + ..` or `INT[][]..` in a loop, but
//! whatever walks, copies or frees the tree then recurses once for each term.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::error::Result;
use crate::evolve::model::MAX_DEPTH;

/// The most operators and brackets between a statement and one of its values.
const MAX_OPERATORS: usize = 4_096;
/// The most joins, set operations and named queries in a statement.
const MAX_JOINS: usize = 4_096;

const OPERATORS: &str = "AND OR XOR NOT IS NOTNULL IN BETWEEN LIKE ILIKE RLIKE REGEXP SIMILAR MATCH AT COLLATE OPERATOR OVERLAPS MEMBER DIV";
const JOINS: &str = "JOIN APPLY PIVOT UNPIVOT UNION EXCEPT INTERSECT MINUS";
const AFTER_FROM: &str = "SELECT WHERE GROUP ORDER WINDOW";

#[derive(Clone, Copy, Default, PartialEq)]
enum Construct {
    #[default]
    List,
    /// A `FROM` clause, whose commas are joins.
    From,
    /// The `<..>` of a type.
    Type,
    Case,
}

/// The tokens between a pair of brackets.
#[derive(Default)]
struct Group {
    kind: Construct,
    /// The operators of its current item, and the depth of the deepest group in that item.
    operators: usize,
    inner: usize,
    /// The depth of the deepest earlier item.
    deepest: usize,
}

#[derive(Default)]
struct DepthCounter {
    group: Group,
    outer: Vec<Group>,
    joins: usize,
    /// Words that the parser recurses on without counting.
    prefixes: usize,
    open_types: usize,
    /// The length of the last run of `[]`.
    dimensions: usize,
    /// Whether `arrow_cast` has been seen, after which strings may spell types.
    has_arrow_cast: bool,
}

impl Cursor<'_> {
    /// Fails if the tokens that are left pass a limit of depth.
    pub fn check_depth(mut self) -> Result<()> {
        let mut counter = DepthCounter::default();
        let mut previous = self;
        while !self.at_end() {
            counter.count(previous, self);
            if counter.prefixes > self.options.recursion_limit {
                return self.fail(too_deep(self.options.recursion_limit));
            }
            if counter.open_types + counter.dimensions > MAX_DEPTH {
                return self.too_deep();
            }
            if counter.group.depth() + counter.outer.len() > MAX_OPERATORS {
                return self.fail(format!(
                    "this expression has more than {MAX_OPERATORS} operators in a row, which is the limit. \
                     Use IN (..) for a list of values, or group the terms in parentheses."
                ));
            }
            if counter.joins > MAX_JOINS {
                return self.fail(format!(
                    "the statement has more than {MAX_JOINS} joins, set operations and named queries, \
                     which is the limit. Split it."
                ));
            }
            previous = self;
            self.advance();
        }
        Ok(())
    }

    fn at_one_of(self, words: &str) -> bool {
        self.word().is_some_and(|word| words.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
    }
}

pub(super) fn too_deep(limit: usize) -> String {
    format!(
        "the statement is nested more than {limit} levels deep. \
         Simplify it, or raise datafusion.sql_parser.recursion_limit."
    )
}

impl Group {
    fn depth(&self) -> usize {
        self.deepest.max(self.operators + self.inner)
    }

    fn next_item(&mut self) {
        self.deepest = self.depth();
        self.operators = 0;
        self.inner = 0;
    }
}

impl DepthCounter {
    fn count(&mut self, previous: Cursor, next: Cursor) {
        match next.peek() {
            Token::LParen | Token::LBrace => {
                self.joins += usize::from(previous.at_one_of("AS MATERIALIZED"));
                self.open(Construct::List);
            }
            Token::LBracket => {
                self.dimensions = if *previous.peek() == Token::RBracket { self.dimensions + 1 } else { 1 };
                self.group.operators += 1;
                self.open(Construct::List);
            }
            Token::Lt if previous.at_one_of("ARRAY STRUCT MAP") && matches!(next.ahead().peek(), Token::Word(_)) => {
                self.dimensions = 0;
                self.open(Construct::Type);
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                // A column may be named `map` or `case`.
                while self.close_if(Construct::Type) || self.close_if(Construct::Case) {}
                self.close_if(self.group.kind);
            }
            Token::Gt if self.close_if(Construct::Type) => {}
            Token::ShiftRight if self.close_if(Construct::Type) => _ = self.close_if(Construct::Type),
            Token::Comma => {
                self.joins += usize::from(self.group.kind == Construct::From);
                self.group.next_item();
            }
            Token::VerticalBarRightAngleBracket => {
                self.joins += 1;
                self.group.kind = Construct::List;
            }
            Token::Word(_) => self.count_word(previous, next),
            Token::Period => self.group.operators += usize::from(*next.ahead().ahead().peek() == Token::Period),
            Token::Number(..) | Token::HexStringLiteral(_) | Token::Placeholder(_) => {}
            _ => match next.peek_string() {
                Some(text) if self.has_arrow_cast => self.dimensions = nesting(&text),
                Some(_) => {}
                None => self.group.operators += 1,
            },
        }
    }

    fn count_word(&mut self, previous: Cursor, word: Cursor) {
        self.prefixes += usize::from(word.at("EXPLAIN") || word.at("INTERVAL INTERVAL"));
        self.has_arrow_cast |= word.at_one_of("arrow_cast arrow_try_cast");
        self.group.operators += usize::from(word.at_one_of(OPERATORS));
        if word.at_one_of(JOINS) {
            self.joins += 1;
            self.group.next_item();
        }
        match self.group.kind {
            _ if word.at("CASE") => self.open(Construct::Case),
            Construct::Case if word.at_one_of("WHEN THEN ELSE") => self.group.next_item(),
            Construct::Case if word.at("END") => _ = self.close_if(Construct::Case),
            Construct::List if word.at("FROM") && !previous.at("DISTINCT") => self.group.kind = Construct::From,
            Construct::From if word.at_one_of(AFTER_FROM) => self.group.kind = Construct::List,
            _ => {}
        }
    }

    fn open(&mut self, kind: Construct) {
        self.open_types += usize::from(kind == Construct::Type);
        self.outer.push(std::mem::replace(&mut self.group, Group { kind, ..Group::default() }));
    }

    fn close_if(&mut self, kind: Construct) -> bool {
        let Some(outer) = self.outer.pop_if(|_| self.group.kind == kind) else { return false };
        let closed = std::mem::replace(&mut self.group, outer);
        self.group.inner = self.group.inner.max(closed.depth() + 1);
        self.open_types = self.open_types.saturating_sub(usize::from(kind == Construct::Type));
        true
    }
}

/// The depth of the parentheses in `text`.
fn nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
