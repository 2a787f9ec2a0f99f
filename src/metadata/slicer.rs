//! Cuts JSON into the text of its values, and checks it on the way.
//!
//! `serde_json`'s `RawValue` would read each value twice, which is most of the work on a table with a long history.

use std::ops::Range;
use std::thread::{self, ScopedJoinHandle};

use serde::Deserialize;
use serde::de::IgnoredAny;

/// From this size on, a second thread reads ahead from the middle of the text.
const LONG: usize = if cfg!(test) { 0 } else { 1 << 20 };

type Items = Vec<Range<usize>>;

/// A place in a JSON text. Its methods give `None` if the text is not what they read.
pub(super) struct Slicer<'a> {
    json: &'a str,
    at: usize,
    /// A guess at where an array's item starts, and the items from there on. They count only if reading arrives there.
    ahead: Option<(usize, ScopedJoinHandle<'a, Option<Items>>)>,
}

impl<'a> Slicer<'a> {
    /// Reads the object that is all of `json`. `value` reads the value of each key.
    pub fn object(json: &str, mut value: impl FnMut(&mut Slicer, String) -> Option<()>) -> Option<()> {
        thread::scope(|scope| {
            let middle = json.floor_char_boundary(json.len() / 2);
            let guess = (json.len() > LONG).then(|| json[middle..].find("},{")).flatten();
            let ahead = guess.map(|comma| middle + comma + 2).and_then(|at| {
                let read = move || Slicer { json, at, ahead: None }.items();
                Some((at, thread::Builder::new().spawn_scoped(scope, read).ok()?))
            });
            let mut slicer = Slicer { json, at: 0, ahead };
            slicer.eat("{")?;
            if slicer.eat("}").is_none() {
                loop {
                    let key = slicer.parse()?;
                    slicer.eat(":")?;
                    value(&mut slicer, key)?;
                    if slicer.eat(",").is_none() {
                        break slicer.eat("}")?;
                    }
                }
            }
            (slicer.skip_blanks() == json.len()).then_some(())
        })
    }

    /// Where the items of an array are.
    pub fn array(&mut self) -> Option<Items> {
        self.eat("[")?;
        if self.eat("]").is_some() {
            return Some(vec![]);
        }
        let items = self.items()?;
        self.eat("]").map(|()| items)
    }

    /// One or more values with commas between them.
    fn items(&mut self) -> Option<Items> {
        let mut items = vec![self.value()?];
        while self.eat(",").is_some() {
            if let Some((_, reader)) = self.ahead.take_if(|(start, _)| *start == self.at) {
                items.extend(reader.join().ok()??);
                self.at = items.last()?.end;
            } else {
                items.push(self.value()?);
            }
        }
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
