//! One line of the protocol.

use std::fmt;

/// The longest line that is read. Values have at most 1,024 bytes under every known launcher, but
/// an argument of a spawn can be a path.
pub const MAX_LINE_BYTES: usize = 8192;

/// `cmd=NAME key=value ...`. No part of it holds white space.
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

    /// Appends a field. White space in `value` becomes `_`, as is the custom for messages.
    pub fn with(mut self, key: &str, value: impl fmt::Display) -> Self {
        let value = value.to_string().replace(|c: char| c.is_whitespace() || c.is_control(), "_");
        self.fields.push((key.to_owned(), value));
        self
    }

    /// Reads a line, with or without its end. Words that are no fields are skipped, since some
    /// launchers put spaces in their messages.
    pub fn parse(bytes: &[u8]) -> Result<Self, NotALine> {
        let is_text = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let text = str::from_utf8(bytes).ok().filter(is_text).ok_or(NotALine::NotText)?;
        let mut words = text.split_whitespace();
        let command = words.next().and_then(|word| word.strip_prefix("cmd="));
        let command = command.filter(|name| !name.is_empty()).ok_or(NotALine::NoCommand)?;
        let fields = words.filter_map(|word| word.split_once('='));
        Ok(fields.fold(Self::new(command), |line, (key, value)| line.with(key, value)))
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

/// Without the line's end.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cmd={}", self.command)?;
        self.fields.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
