//! One line of the protocol.

use std::fmt;

/// The longest line that is read. Values have at most 1,024 bytes under every known launcher, but
/// an argument of a spawn can be a path.
pub const MAX_LINE_BYTES: usize = 8192;

/// The fields whose values may hold white space.
const TEXTS: [&str; 5] = ["value", "service", "port", "msg", "message"];

/// `cmd=NAME key=value ...`.
///
/// The protocol has no quotes. So a value that may hold white space runs up to the next word with
/// `=` in it, and that of a `put`, if it comes after the key, to the end of the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    command: String,
    fields: Vec<(String, String)>,
}

/// Why bytes are not a [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotALine {
    /// They are not UTF-8, or hold control characters.
    #[error("it is not text")]
    NotText,
    /// The first word is not `cmd=NAME`.
    #[error("it does not start with a command")]
    NoCommand,
}

impl Line {
    /// A line with no fields yet.
    pub fn new(command: &str) -> Self {
        Self { command: command.to_owned(), fields: Vec::new() }
    }

    /// Appends a field. What a line cannot hold in `value` becomes `_`.
    pub fn with(mut self, key: &str, value: impl fmt::Display) -> Self {
        let value = value.to_string().replace(|c: char| c.is_control() && c != '\t', "_");
        self.fields.push((key.to_owned(), value));
        self
    }

    /// Reads a line, with or without its end. Words that belong to no field are skipped.
    pub fn parse(bytes: &[u8]) -> Result<Self, NotALine> {
        let is_text = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let text = str::from_utf8(bytes).ok().filter(is_text).ok_or(NotALine::NotText)?;
        let (first, mut rest) = split_word(text.trim_start().trim_end_matches(['\r', '\n']));
        let command = first.strip_prefix("cmd=").filter(|name| !name.is_empty());
        let mut line = Self::new(command.ok_or(NotALine::NoCommand)?);
        while let Some((key, after)) = rest[next_field(rest)..].split_once('=') {
            let value;
            (value, rest) = if line.is_last(key) {
                (after, "")
            } else if TEXTS.contains(&key) {
                let end = after.len() - split_word(after).1.len();
                let (value, rest) = after.split_at(end + next_field(&after[end..]));
                (value.trim_end(), rest)
            } else {
                split_word(after)
            };
            line.fields.push((key.to_owned(), value.to_owned()));
        }
        Ok(line)
    }

    /// Whether a field named `key`, after the present ones, takes the rest of the line.
    fn is_last(&self, key: &str) -> bool {
        self.command == "put" && key == "value" && self.get("key").is_some()
    }

    /// The word after `cmd=`.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// The value of the first field named `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Whether an answer reports success, as one without `rc` does.
    pub fn is_success(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }
}

/// What comes before the first white space, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

/// Where the first word with `=` in it starts, or else the end of `text`.
fn next_field(text: &str) -> usize {
    let start_of_word = |at| text[..at].trim_end_matches(|c: char| !c.is_whitespace()).len();
    text.find('=').map_or(text.len(), start_of_word)
}

/// Without the line's end.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cmd={}", self.command)?;
        self.fields.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
