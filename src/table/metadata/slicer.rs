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
    /// Reads the object that is all of `json`. `value` reads the value of each key.
    pub fn object(json: &str, mut value: impl FnMut(&mut Slicer, String) -> Option<()>) -> Option<()> {
        let mut slicer = Slicer { json, at: 0 };
        slicer.sequence("{", "}", |slicer| {
            let key = slicer.parse()?;
            slicer.eat(":")?;
            value(slicer, key)
        })?;
        (slicer.skip_blanks() == json.len()).then_some(())
    }

    /// Where the items of an array are.
    pub fn array(&mut self) -> Option<Vec<Range<usize>>> {
        let mut items = vec![];
        self.sequence("[", "]", |slicer| slicer.value().map(|item| items.push(item)))?;
        Some(items)
    }

    /// Any number of items between two brackets, with commas between them.
    fn sequence(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(open)?;
        if self.eat(close).is_some() {
            return Some(());
        }
        loop {
            item(self)?;
            if self.eat(",").is_none() {
                return self.eat(close);
            }
        }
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
