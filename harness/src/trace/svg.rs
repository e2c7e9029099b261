//! A sequence diagram. Each event has a row: its time, its mark on its rank's line, and its words.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::focus::{self, Row};
use super::{Event, Trace, What};
use crate::check::{MessageId, Violation};
use crate::inject::{Fault, Target};

const EVENTS: usize = 24;
const MARGIN: usize = 20;
const TIME_WIDTH: usize = 120;
const LANE_WIDTH: usize = 150;
const WORDS_WIDTH: usize = 470;
const ROW_HEIGHT: usize = 26;
const LINE_HEIGHT: usize = 20;
/// Generous for the font, so that wrapped lines fit in any viewer.
const LETTER_WIDTH: usize = 8;

const INK: &str = "#1f2933";
const FAINT: &str = "#8793a0";
const BLUE: &str = "#2563b8";
const RED: &str = "#c62828";

struct Diagram<'a> {
    trace: &'a Trace,
    rows: Vec<Row<'a>>,
    ranks: Vec<u32>,
    body: String,
}

pub(super) fn render(trace: &Trace) -> String {
    let rows = focus::rows(trace, EVENTS);
    let events = rows.iter().filter_map(Row::event);
    let ranks = events.flat_map(|event| [Some(event.rank), event.what.peer()]).flatten();
    let ranks = ranks.chain(trace.violation.as_ref().map(|violation| violation.rank));
    let ranks = Vec::from_iter(ranks.collect::<BTreeSet<_>>());
    Diagram { trace, rows, ranks, body: String::new() }.draw()
}

impl Diagram<'_> {
    fn draw(mut self) -> String {
        let (trace, width) = (self.trace, self.words_x() + WORDS_WIDTH + MARGIN);
        self.text((MARGIN, 30), INK, r#"font-weight="bold""#, &trace.title);
        let bottom = Self::y(self.rows.len());
        for rank in self.ranks.clone() {
            let x = self.x(rank);
            self.text(
                (x, 66),
                INK,
                r#"text-anchor="middle" font-weight="bold""#,
                &format!("rank {rank}"),
            );
            self.line((x, 76), (x, bottom), FAINT, "");
        }
        for place in 0..self.rows.len() {
            match self.rows[place] {
                Row::Event(event) => self.event(event, Self::y(place)),
                Row::Gap(count) => {
                    let words = format!("… {count} more");
                    self.text(
                        (self.words_x(), Self::y(place) + 5),
                        FAINT,
                        r#"font-style="italic""#,
                        &words,
                    );
                }
            }
        }
        let banner =
            trace.violation.as_ref().map_or(0, |violation| self.banner(violation, bottom, width));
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

    fn event(&mut self, event: &Event, y: usize) {
        let (here, is_blamed) = ((self.x(event.rank), y), self.is_blamed(event));
        let colour = match event.what {
            What::Fault { .. } | What::Killed => RED,
            _ if is_blamed => RED,
            What::Send { .. } | What::Receive { .. } => BLUE,
            _ => FAINT,
        };
        match event.what {
            What::Send { id, .. } => self.message(id, here, colour),
            What::Receive { id, .. } if self.y_of(|what| what.sends(id)).is_none() => {
                self.arrow((self.towards(id.to, id.from), y - ROW_HEIGHT / 2), here, colour, "");
            }
            What::Fault { to, target, .. } => {
                let there = (self.towards(event.rank, to), y);
                if self.y_of(|what| event.strikes().is_some_and(|id| what.sends(id))).is_none()
                    || matches!(target, Target::PartOf(_))
                {
                    self.line(here, there, RED, r#"stroke-dasharray="5 3""#);
                }
                self.cross(there);
            }
            _ => {}
        }
        match event.what {
            What::Fault { .. } => {}
            What::Killed => self.cross(here),
            _ => self.dot(here, 4, colour),
        }
        let time = self.trace.time_of(event);
        self.text((TIME_WIDTH, y + 5), FAINT, r#"text-anchor="end" font-size="12""#, &time);
        let words = wrap(&event.to_string(), WORDS_WIDTH / (LETTER_WIDTH - 1));
        let words = words[0].clone() + if words.len() > 1 { " …" } else { "" };
        self.text((self.words_x(), y + 5), if colour == RED { RED } else { INK }, "", &words);
    }

    /// An arrow to the receive, a line to the fault that it met, or else a stub.
    fn message(&mut self, id: MessageId, from: (usize, usize), colour: &str) {
        let received =
            self.y_of(|what| matches!(*what, What::Receive { id: other, .. } if other == id));
        let struck =
            self.rows.iter().position(|row| row.event().and_then(Event::strikes) == Some(id));
        let halfway = self.towards(id.from, id.to);
        match (received, struck) {
            (Some(y), _) if id.from == id.to => {
                self.line(from, (halfway, (from.1 + y) / 2), colour, "");
                self.arrow((halfway, (from.1 + y) / 2), (from.0, y), colour, "");
            }
            (Some(y), _) => self.arrow(from, (self.x(id.to), y), colour, ""),
            (None, Some(place)) => {
                let cross = (halfway, Self::y(place));
                self.line(from, cross, RED, "");
                let is_flip =
                    |event: &Event| matches!(event.what, What::Fault { fault: Fault::Flip(_), .. });
                if colour == RED && self.rows[place].event().is_some_and(is_flip) {
                    let end = (self.x(id.to), Self::y(self.rows.len()));
                    self.arrow(cross, end, RED, r#"stroke-dasharray="5 3""#);
                }
            }
            (None, None) => {
                let colour = if colour == RED { RED } else { FAINT };
                self.arrow(
                    from,
                    (halfway, from.1 + ROW_HEIGHT / 2),
                    colour,
                    r#"stroke-dasharray="2 3""#,
                );
            }
        }
    }

    /// Gives its height.
    fn banner(&mut self, violation: &Violation, top: usize, width: usize) -> usize {
        let inner = width - 2 * MARGIN;
        let lines = wrap(&violation.to_string(), (inner - MARGIN) / LETTER_WIDTH);
        let height = (lines.len() + 1) * LINE_HEIGHT;
        let _ = writeln!(
            self.body,
            r##"<rect x="{MARGIN}" y="{top}" width="{inner}" height="{height}" rx="6" fill="#fdecea" stroke="{RED}"/>"##
        );
        self.dot((self.x(violation.rank), top), 6, RED);
        for (number, line) in (1..).zip(&lines) {
            self.text((MARGIN + 12, top + number * LINE_HEIGHT + 6), RED, "", line);
        }
        height
    }

    fn is_blamed(&self, event: &Event) -> bool {
        let blamed = self.trace.violation.as_ref().and_then(|violation| violation.message);
        blamed.is_some_and(|id| event.what.sends(id))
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
        TIME_WIDTH + self.ranks.len() * LANE_WIDTH - LANE_WIDTH / 8
    }

    fn y(place: usize) -> usize {
        96 + place * ROW_HEIGHT
    }

    fn y_of(&self, is_it: impl Fn(&What) -> bool) -> Option<usize> {
        self.rows
            .iter()
            .position(|row| row.event().is_some_and(|event| is_it(&event.what)))
            .map(Self::y)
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
