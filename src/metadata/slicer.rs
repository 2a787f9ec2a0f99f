//! Cuts JSON into the text of its values, and checks it on the way.
//!
//! `serde_json`'s `RawValue` would read each value twice, which is most of the work on a table with a long history.

use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// A place in a JSON text. Its methods give `None` if the text is not what they read.
pub(super) struct Slicer<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Slicer<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// Reads an object that is all of the text. `value` reads the value of each key.
    pub fn object(mut self, mut value: impl FnMut(&mut Self, String) -> Option<()>) -> Option<()> {
        self.sequence("{", "}", |slicer| {
            let key = slicer.parse()?;
            slicer.eat(":")?;
            value(slicer, key)
        })?;
        (self.skip_blanks() == self.json.len()).then_some(())
    }

    /// Where the items of an array are.
    pub fn array(&mut self) -> Option<Vec<Range<usize>>> {
        let mut items = vec![];
        self.sequence("[", "]", |slicer| slicer.value().map(|item| items.push(item)))?;
        Some(items)
    }

    /// Where the next value is.
    pub fn value(&mut self) -> Option<Range<usize>> {
        let start = self.skip_blanks();
        self.parse::<IgnoredAny>().map(|_| start..self.at)
    }

    pub fn eat(&mut self, token: &str) -> Option<()> {
        let start = self.skip_blanks();
        self.json[start..].starts_with(token).then(|| self.at += token.len())
    }

    fn sequence(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(open)?;
        if self.eat(close).is_some() {
            return Some(());
        }
        item(self)?;
        while self.eat(",").is_some() {
            item(self)?;
        }
        self.eat(close)
    }

    fn parse<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(&self.json[self.at..]).into_iter();
        let value = values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(value)
    }

    fn skip_blanks(&mut self) -> usize {
        self.at += self.json[self.at..].bytes().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.at
    }
}
