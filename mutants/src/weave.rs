//! Puts all of a file's mutants into it at once, each behind a switch.
//!
//! The smallest expression around a change becomes `if !is_on(ID) { as it was } else { changed }`.
//! Only one mutant is ever on, so the second branch needs no switches, and nesting adds little.

use std::cmp::Reverse;
use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr};

use crate::mutant::{Id, Mutant};

/// A file with switches in it.
#[derive(Default)]
pub struct Woven {
    pub text: String,
    /// Where each piece that was put in lies, and whose it is.
    pieces: Vec<(Range<usize>, Id)>,
    /// The mutants that no switch can hold: a second type for an `impl Trait`, or `||` between `let`s.
    pub left_out: Vec<Id>,
}

impl Woven {
    /// Whose piece holds the byte at `offset`.
    pub fn owner(&self, offset: usize) -> Option<Id> {
        self.pieces.iter().find(|(piece, _)| piece.contains(&offset)).map(|&(_, id)| id)
    }
}

/// Orders the pieces at one offset, so that they nest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Nesting {
    Closes { start: Reverse<usize>, id: Reverse<Id> },
    Returns,
    Opens { end: Reverse<usize>, id: Id },
}

pub fn weave(source: &str, mutants: &[&Mutant]) -> syn::Result<Woven> {
    let (file, mut woven) = (syn::parse_file(source)?, Woven::default());
    let mut expressions = Expressions::default();
    expressions.visit_file(&file);

    let mut pieces = Vec::new();
    for Mutant { id, name, bytes, replacement, is_body, .. } in mutants {
        let (id, is_on) = (*id, format!("crate::switch::is_on({id})"));
        if *is_body && name.contains("-> impl ") {
            woven.left_out.push(id);
            continue;
        } else if *is_body {
            let piece = format!("if {is_on} {{ return {replacement}; }} ");
            pieces.push((bytes.start, Nesting::Returns, id, piece));
            continue;
        }
        let Some((Range { start, end }, expression)) = expressions.around(bytes) else {
            woven.left_out.push(id);
            continue;
        };
        // A `match` may be a statement, and in parentheses would lack its semicolon.
        let (open, close) = if let Expr::Match(_) = expression { ("", "") } else { ("(", ")") };
        let changed = [&source[start..bytes.start], replacement, &source[bytes.end..end]].concat();
        let opens = Nesting::Opens { end: Reverse(end), id };
        let closes = Nesting::Closes { start: Reverse(start), id: Reverse(id) };
        pieces.push((start, opens, id, format!("{open}if !{is_on} {{ ")));
        pieces.push((end, closes, id, format!(" }} else {{ {changed} }}{close}")));
    }
    pieces.sort();

    let mut copied = 0;
    for (offset, _, id, piece) in pieces {
        woven.text += &source[copied..offset];
        woven.pieces.push((woven.text.len()..woven.text.len() + piece.len(), id));
        woven.text += &piece;
        copied = offset;
    }
    woven.text += &source[copied..];
    Ok(woven)
}

#[derive(Default)]
struct Expressions<'a>(Vec<(Range<usize>, &'a Expr)>);

impl<'a> Visit<'a> for Expressions<'a> {
    fn visit_expr(&mut self, expression: &'a Expr) {
        self.0.push((expression.span().byte_range(), expression));
        visit::visit_expr(self, expression);
    }
}

impl<'a> Expressions<'a> {
    /// The smallest one that holds `bytes`, unless it binds names for the block behind it.
    fn around(&self, bytes: &Range<usize>) -> Option<(Range<usize>, &'a Expr)> {
        let holders =
            self.0.iter().filter(|(at, _)| at.start <= bytes.start && bytes.end <= at.end);
        holders.min_by_key(|(at, _)| at.len()).filter(|(_, smallest)| !binds(smallest)).cloned()
    }
}

fn binds(expression: &Expr) -> bool {
    match expression {
        Expr::Binary(both) if matches!(both.op, BinOp::And(_)) => {
            binds(&both.left) || binds(&both.right)
        }
        other => matches!(other, Expr::Let(_)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn woven(source: &str, changes: &[(&str, &str, bool)]) -> Woven {
        let mutants = changes.iter().enumerate().map(|(id, &(old, new, is_body))| {
            let (start, (name, file, line)) = (source.find(old).unwrap(), Default::default());
            let (bytes, replacement) = (start..start + old.len(), new.into());
            Mutant { id, name, file, line, bytes, replacement, is_body }
        });
        weave(source, &Vec::from_iter(&Vec::from_iter(mutants))).unwrap()
    }

    #[test]
    fn switches_nest_and_each_changed_branch_has_one_change() {
        let changes = [("*", "/", false), ("+", "-", false), ("é * b + c", "0", true)];
        let woven = woven("fn f() { é * b + c }", &changes);
        assert_eq!(
            woven.text.replace("crate::switch::is_", ""),
            "fn f() { if on(2) { return 0; } \
             (if !on(1) { (if !on(0) { é * b } else { é / b }) + c } else { é * b - c }) }"
        );
        let owner = |piece| woven.owner(woven.text.find(piece).unwrap());
        assert_eq!(["/", "-", "return", "+"].map(owner), [Some(0), Some(1), Some(2), None]);
    }

    #[test]
    fn a_chain_of_lets_stays_whole() {
        let source = "fn f() { if let Some(a) = b && a > 1 {} }";
        let woven = woven(source, &[("&&", "||", false), (">", "<", false)]);
        assert_eq!(woven.left_out, [0]);
        assert!(
            woven.text.contains("= b && (if !crate::switch::is_on(1) { a > 1 } else { a < 1 })")
        );
    }
}
