//! A sequence diagram. Each event has a row: its time, its mark on its rank's line, and its words.

use std::collections::BTreeSet;
use std::fmt::Write;

const MARGIN: usize = 20;
const TIME_WIDTH: usize = 120;
const LANE_WIDTH: usize = 150;
/// Of the words in a row. More are left out.
const MAX_LETTERS: usize = 140;
const MIN_LETTERS: usize = 58;
const ROW_HEIGHT: usize = 26;
const LINE_HEIGHT: usize = 20;
/// Generous for the font, so that wrapped lines fit in any viewer.
const LETTER_WIDTH: usize = 8;

const INK: &str = "#1f2933";
const FAINT: &str = "#8793a0";
const BLUE: &str = "#2563b8";
const RED: &str = "#c62828";
const DASHED: &str = r#"stroke-dasharray="5 3""#;
const DOTTED: &str = r#"stroke-dasharray="2 3""#;

/// What is to be drawn.
#[derive(Debug, Default)]
pub struct Diagram {
    /// The lines above it.
    pub heading: Vec<String>,
    /// In order of time.
    pub rows: Vec<Row>,
    /// What went wrong, which goes below it.
    pub failure: Option<String>,
    /// The rank that met the failure.
    pub blamed: Option<u32>,
}

/// One row.
#[derive(Debug)]
pub enum Row {
    /// Something that happened.
    Event(Event),
    /// So many events are left out.
    Gap(usize),
}

/// What one rank did, or what was done to it.
#[derive(Debug)]
pub struct Event {
    /// The rank.
    pub rank: u32,
    /// When, for people.
    pub time: String,
    /// What, for people.
    pub words: String,
    /// What stands for it on the rank's line.
    pub mark: Mark,
    /// Whether it bears on the failure, and so is red.
    pub is_suspect: bool,
}

/// What stands for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A dot.
    Dot,
    /// A cross.
    Killed,
    /// The start of an arrow.
    Send(Message),
    /// Its end.
    Receive(Message),
    /// A cross on the way to a rank.
    Fault {
        /// That rank.
        to: u32,
        /// The message that it struck, if any.
        message: Option<Message>,
        /// Whether that went on all the same.
        goes_on: bool,
    },
}

/// Names a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its sender.
    pub from: u32,
    /// Its receiver.
    pub to: u32,
    /// Its number among those between the two.
    pub number: u64,
}

impl Diagram {
    /// The text of an SVG file.
    pub fn to_svg(&self) -> String {
        let ends = |(_, event): (_, &Event)| match event.mark {
            Mark::Send(it) | Mark::Receive(it) => [it.from, it.to],
            Mark::Fault { to, .. } => [event.rank, to],
            Mark::Dot | Mark::Killed => [event.rank; 2],
        };
        let ranks: BTreeSet<_> = self.events().flat_map(ends).chain(self.blamed).collect();
        let ranks = Vec::from_iter(ranks);
        Canvas { diagram: self, ranks, top: MARGIN, body: String::new() }.draw()
    }

    /// Each with its row.
    fn events(&self) -> impl Iterator<Item = (usize, &Event)> {
        self.rows.iter().enumerate().filter_map(|(place, row)| match row {
            Row::Event(event) => Some((place, event)),
            Row::Gap(_) => None,
        })
    }
}

struct Canvas<'a> {
    diagram: &'a Diagram,
    ranks: Vec<u32>,
    /// Where the heading ends.
    top: usize,
    body: String,
}

impl Canvas<'_> {
    fn draw(mut self) -> String {
        let diagram = self.diagram;
        let letters = diagram.events().map(|(_, event)| event.words.chars().count()).max();
        let words = letters.unwrap_or(0).clamp(MIN_LETTERS, MAX_LETTERS) * LETTER_WIDTH;
        let width = self.words_x() + words + MARGIN;
        let fit = (width - 2 * MARGIN) / (LETTER_WIDTH + 1);
        for line in diagram.heading.iter().flat_map(|line| wrap(line, fit)) {
            self.text((MARGIN, self.top + 10), INK, r#"font-weight="bold""#, &line);
            self.top += LINE_HEIGHT;
        }
        let bottom = self.y(diagram.rows.len());
        for rank in self.ranks.clone() {
            let (x, style) = (self.x(rank), r#"text-anchor="middle" font-weight="bold""#);
            self.text((x, self.top + 26), INK, style, &format!("rank {rank}"));
            self.line((x, self.top + 36), (x, bottom), FAINT, "");
        }
        for (place, row) in diagram.rows.iter().enumerate() {
            match row {
                Row::Event(event) => self.event(event, place),
                Row::Gap(count) => {
                    let at = (self.words_x(), self.y(place) + 5);
                    self.text(at, FAINT, r#"font-style="italic""#, &format!("… {count} more"));
                }
            }
        }
        let banner = diagram.failure.as_ref().map_or(0, |text| self.banner(text, bottom, width));
        let height = bottom + banner + MARGIN;
        let heads = [BLUE, RED, FAINT].map(|colour| {
            format!(
                r#"<marker id="head{}" viewBox="0 0 10 10" refX="12" refY="5" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L10 5L0 10z" fill="{colour}"/></marker>"#,
                &colour[1..]
            )
        });
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="14">
<defs>{}</defs>
<rect width="100%" height="100%" fill="white"/>
{}</svg>
"#,
            heads.concat(),
            self.body
        )
    }

    fn event(&mut self, event: &Event, place: usize) {
        let here @ (_, y) = (self.x(event.rank), self.y(place));
        let colour = match event.mark {
            Mark::Fault { .. } | Mark::Killed => RED,
            _ if event.is_suspect => RED,
            Mark::Send(_) | Mark::Receive(_) => BLUE,
            Mark::Dot => FAINT,
        };
        let is_sent = |it| self.diagram.events().any(|(_, event)| event.mark == Mark::Send(it));
        match event.mark {
            Mark::Send(message) => self.message(message, place, colour),
            Mark::Receive(it) if !is_sent(it) => {
                self.arrow((self.towards(it.to, it.from), y - ROW_HEIGHT / 2), here, colour, "");
            }
            Mark::Fault { to, .. } => {
                self.line(here, (self.towards(event.rank, to), y), RED, DASHED);
            }
            _ => {}
        }
        match event.mark {
            Mark::Fault { to, .. } => self.cross((self.towards(event.rank, to), y)),
            Mark::Killed => self.cross(here),
            _ => self.dot(here, 4, colour),
        }
        self.text((TIME_WIDTH, y + 5), FAINT, r#"text-anchor="end" font-size="12""#, &event.time);
        let words = wrap(&event.words, MAX_LETTERS);
        let words = words[0].clone() + if words.len() > 1 { " …" } else { "" };
        self.text((self.words_x(), y + 5), if colour == RED { RED } else { INK }, "", &words);
    }

    /// An arrow to the receive, a line to the fault that it met, or else a stub. `place` is its send's.
    fn message(&mut self, it: Message, place: usize, colour: &str) {
        let later = || self.diagram.events().filter(|&(row, _)| row > place);
        let received = later().find(|(_, event)| event.mark == Mark::Receive(it));
        let struck = later().find_map(|(row, event)| match event.mark {
            Mark::Fault { message, goes_on, .. } if message == Some(it) => Some((row, goes_on)),
            _ => None,
        });
        let (from, halfway) = ((self.x(it.from), self.y(place)), self.towards(it.from, it.to));
        match (received.map(|(row, _)| self.y(row)), struck) {
            (Some(y), _) if it.from == it.to => {
                self.line(from, (halfway, (from.1 + y) / 2), colour, "");
                self.arrow((halfway, (from.1 + y) / 2), (from.0, y), colour, "");
            }
            (Some(y), _) => self.arrow(from, (self.x(it.to), y), colour, ""),
            (None, Some((row, goes_on))) => {
                let cross = (halfway, self.y(row));
                self.line(from, cross, RED, "");
                if colour == RED && goes_on {
                    self.arrow(
                        cross,
                        (self.x(it.to), self.y(self.diagram.rows.len())),
                        RED,
                        DASHED,
                    );
                }
            }
            (None, None) => {
                let colour = if colour == RED { RED } else { FAINT };
                self.arrow(from, (halfway, from.1 + ROW_HEIGHT / 2), colour, DOTTED);
            }
        }
    }

    /// Gives its height.
    fn banner(&mut self, failure: &str, top: usize, width: usize) -> usize {
        let inner = width - 2 * MARGIN;
        let fit = (inner - MARGIN) / LETTER_WIDTH;
        let lines = Vec::from_iter(failure.lines().flat_map(|line| wrap(line, fit)));
        let height = (lines.len() + 1) * LINE_HEIGHT;
        let _ = writeln!(
            self.body,
            r##"<rect x="{MARGIN}" y="{top}" width="{inner}" height="{height}" rx="6" fill="#fdecea" stroke="{RED}"/>"##
        );
        if let Some(rank) = self.diagram.blamed {
            self.dot((self.x(rank), top), 6, RED);
        }
        for (number, line) in (1..).zip(&lines) {
            self.text((MARGIN + 12, top + number * LINE_HEIGHT + 6), RED, "", line);
        }
        height
    }

    fn x(&self, rank: u32) -> usize {
        let lane = self.ranks.binary_search(&rank).expect("every rank that is named has a lane");
        TIME_WIDTH + LANE_WIDTH / 3 + lane * LANE_WIDTH
    }

    /// Half a lane from `rank`, on the side of `peer`.
    fn towards(&self, rank: u32, peer: u32) -> usize {
        if peer < rank { self.x(rank) - LANE_WIDTH / 2 } else { self.x(rank) + LANE_WIDTH / 2 }
    }

    fn words_x(&self) -> usize {
        TIME_WIDTH + self.ranks.len().max(1) * LANE_WIDTH - LANE_WIDTH / 8
    }

    fn y(&self, place: usize) -> usize {
        self.top + 56 + place * ROW_HEIGHT
    }

    fn text(&mut self, (x, y): (usize, usize), colour: &str, style: &str, text: &str) {
        // XML has no way to write most control characters.
        let is_unfit =
            |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace(is_unfit, " ");
        let _ =
            writeln!(self.body, r#"<text x="{x}" y="{y}" fill="{colour}" {style}>{text}</text>"#);
    }

    fn line(
        &mut self,
        (x1, y1): (usize, usize),
        (x2, y2): (usize, usize),
        colour: &str,
        style: &str,
    ) {
        let _ = writeln!(
            self.body,
            r#"<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}" stroke-width="1.5" {style}/>"#
        );
    }

    fn arrow(&mut self, from: (usize, usize), to: (usize, usize), colour: &str, style: &str) {
        self.line(from, to, colour, &format!(r#"{style} marker-end="url(#head{})""#, &colour[1..]));
    }

    fn dot(&mut self, (x, y): (usize, usize), radius: usize, colour: &str) {
        let _ = writeln!(self.body, r#"<circle cx="{x}" cy="{y}" r="{radius}" fill="{colour}"/>"#);
    }

    fn cross(&mut self, (x, y): (usize, usize)) {
        let _ = writeln!(
            self.body,
            r#"<path d="M{x} {y}m-6 -6l12 12m0 -12l-12 12" stroke="{RED}" stroke-width="3"/>"#
        );
    }
}

/// At least one line, each of at most `letters` unless a word is longer.
fn wrap(text: &str, letters: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in text.split_whitespace() {
        let line = lines.last_mut().expect("there is one");
        if line.is_empty() {
            *line += word;
        } else if line.chars().count() + word.chars().count() < letters {
            *line += &format!(" {word}");
        } else {
            lines.push(word.to_owned());
        }
    }
    lines
}
