//! Parses the expression of a `USING`. It is always read in the default dialect, as tables and files store it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, visit_expressions,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::cursor::Cursor;
use super::{ParseOptions, Script, foreign};
use crate::error::Result;
use crate::evolve::model::{Expression, Name, Path, Target, quote};

pub(super) const USING_IS_LAST: &str = "USING comes last. Move this in front of it.";

impl Expression {
    /// The expression that is all of `sql`.
    ///
    /// ```
    /// let using = datafusion_evolve::Expression::parse("cents\n  / 100.0 -- in euros")?;
    /// assert_eq!(using.to_string(), "cents / 100.0");
    /// # Ok::<(), datafusion_evolve::Error>(())
    /// ```
    pub fn parse(sql: &str) -> Result<Self> {
        Ok(whole(sql)?.0)
    }

    pub(crate) fn to_ast(&self) -> Result<Expr> {
        Ok(whole(&self.0)?.1)
    }

    /// The names of the column that the expression gives, if it does nothing to it but trim and cast.
    pub(crate) fn only_casts(&self) -> Option<Vec<Name>> {
        let ast = self.to_ast().ok()?;
        let mut expr = &ast;
        loop {
            expr = match expr {
                Expr::Cast { expr, .. } | Expr::Nested(expr) => expr,
                Expr::Trim { expr, trim_what: None, trim_characters: None, .. } => expr,
                Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
                    if ["trim", "btrim", "ltrim", "rtrim"].contains(&&*name.to_string().to_lowercase())
                        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(text))] = &list.args[..] =>
                {
                    text
                }
                other => return path_of(other),
            };
        }
    }

    /// The names of each column or field in the expression.
    pub(crate) fn paths(&self) -> Vec<Vec<Name>> {
        let mut paths = vec![];
        let _ = visit_expressions(&self.to_ast().ok(), |expr| {
            paths.extend(path_of(expr));
            ControlFlow::<()>::Continue(())
        });
        paths
    }

    /// The names of the functions that the expression calls, in lower case.
    pub(crate) fn functions(&self) -> Result<Vec<String>> {
        let mut names = vec![];
        let _ = visit_expressions(&self.to_ast()?, |expr| {
            if let Expr::Function(function) = expr {
                names.push(function.name.to_string().to_lowercase());
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(names)
    }
}

fn path_of(expr: &Expr) -> Option<Vec<Name>> {
    let name = |ident: &Ident| Name { text: ident.value.clone(), any_case: ident.quote_style.is_none() };
    match expr {
        Expr::Identifier(ident) => Some(vec![name(ident)]),
        Expr::CompoundIdentifier(idents) => Some(idents.iter().map(name).collect()),
        _ => None,
    }
}

fn whole(sql: &str) -> Result<(Expression, Expr)> {
    let script = Script::new(sql)?;
    let mut cursor = script.cursor(ParseOptions::default());
    let parsed = cursor.expression()?;
    cursor.finish(parsed)
}

impl<'a> Cursor<'a> {
    /// `USING expression`, if that comes next.
    pub fn using(&mut self) -> Result<Option<Expression>> {
        self.expression_after("USING")
    }

    /// `UNDO USING expression`, if that comes next.
    pub fn undo_using(&mut self) -> Result<Option<Expression>> {
        self.expression_after("UNDO USING")
    }

    /// The expression after `phrase`, if that comes next.
    pub fn expression_after(&mut self, phrase: &str) -> Result<Option<Expression>> {
        self.eat(phrase).then(|| Ok(self.expression()?.0)).transpose()
    }

    /// `path = expression`.
    pub fn assignment(&mut self) -> Result<(Path, Expression)> {
        let path = self.path()?;
        self.expect_token(&Token::Eq)?;
        Ok((path, self.expression()?.0))
    }

    /// Gives the target's column at `path` its `USING`, and the `UNDO USING` if one comes next.
    pub fn add_using(&mut self, target: &mut Target, path: Path, using: Expression) -> Result<()> {
        if let Some(undo) = self.undo_using()? {
            target.undo_using.push((path.clone(), undo));
        }
        target.using.push((path, using));
        Ok(())
    }

    fn expression(&mut self) -> Result<(Expression, Expr)> {
        let start = *self;
        let (tokens, ends) = self.tokens_of_item()?.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
        if tokens.is_empty() {
            return self.expected("an expression");
        }
        let item = &self.rest[..self.rest.len() - ends[ends.len() - 1].rest.len()];
        Cursor::new(self.text, item, ParseOptions::default()).check_depth()?;
        let (ast, length) = foreign::expression(tokens.clone(), &ParseOptions::default())?;
        let is_not_scalar = |expr: &Expr| match expr {
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break("subquery"),
            Expr::Function(function) if function.over.is_some() => ControlFlow::Break("window"),
            _ => ControlFlow::Continue(()),
        };
        if let ControlFlow::Break(what) = visit_expressions(&ast, is_not_scalar) {
            return start.fail(format!(
                "a USING reads one row at a time, so it can have no {what}. Write it with the row's own columns."
            ));
        }
        let tokens = &tokens[..length.clamp(1, tokens.len())];
        let from_end = |count: usize| tokens.len().checked_sub(count + 1).map_or(start, |before| ends[before]);
        // The parser would take it for IS NOT NULL.
        if from_end(2).at("NOT NULL") && !from_end(3).at("IS") {
            return from_end(2).fail(USING_IS_LAST);
        }
        *self = ends[tokens.len() - 1];
        Ok((Expression(spell(tokens)), ast))
    }

    /// The tokens up to the end of a list's item, each with the place after it. Strings and names are unescaped.
    fn tokens_of_item(mut self) -> Result<Vec<(TokenWithSpan, Cursor<'a>)>> {
        let mut tokens = vec![];
        let mut depth = 0usize;
        while let Some(lexeme) = self.rest.first() {
            match self.peek() {
                Token::Comma | Token::RParen if depth == 0 => break,
                Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
                Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
                _ => {}
            }
            let mut token = lexeme.expand(self.text);
            let text = self.peek_string();
            if let Token::Word(_) = self.peek() {
                let name = self.name("a name")?;
                if !name.any_case {
                    token.token = Token::make_word(name.as_str(), Some('"'));
                }
            } else {
                token.token = text.map_or(token.token, Token::SingleQuotedString);
                self.advance();
            }
            tokens.push((token, self));
        }
        Ok(tokens)
    }
}

/// The tokens as SQL on one line, with a space wherever the text had blanks or a comment.
fn spell(tokens: &[TokenWithSpan]) -> String {
    let mut sql = String::new();
    let mut end = None;
    for TokenWithSpan { token, span } in tokens {
        if end.is_some_and(|end| end != span.start) {
            sql.push(' ');
        }
        end = Some(span.end);
        sql += &match token {
            Token::SingleQuotedString(text) => quote(text),
            Token::Word(Word { value, quote_style: Some(_), .. }) => Name::exact(value).quoted(),
            other => other.to_string(),
        };
    }
    sql
}
