//! Which files of a crate import from which.
//!
//! A file imports each item that it names, from the file that defines it, whatever re-exports lie
//! between. Declaring a module is no import, nor is a `pub use` of a name that the file does not
//! otherwise mention. Tokens are read and not syntax, so the paths inside a macro count too. A call
//! of a method is not seen, since only the compiler knows where that is defined.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path such as `super::a::B`.
type Segments = Vec<String>;

/// For each file, those that it imports from, each with one item that it takes.
pub type Graph = BTreeMap<PathBuf, BTreeMap<PathBuf, String>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each `use` calls its item, and where that is. A glob is called `*`.
    bindings: Vec<(String, Segments)>,
    /// Every path in it, except in re-exports.
    mentions: BTreeSet<Segments>,
}

struct Crate<'a> {
    read: &'a dyn Fn(&Path) -> Option<String>,
    /// By their paths from the root.
    modules: BTreeMap<Segments, Module>,
}

/// The imports of the crate whose root is the file `root`.
pub fn imports(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Graph {
    let mut krate = Crate { read, modules: BTreeMap::new() };
    assert!(krate.load(&[], root, root.parent().unwrap()), "there is no {}", root.display());
    let mut graph = Graph::new();
    for (at, Module { file, mentions, .. }) in &krate.modules {
        let sources = graph.entry(file.clone()).or_default();
        for path in mentions {
            let source = krate.resolve(at, path).filter(|source| *source != file);
            sources.extend(source.map(|source| (source.clone(), path.join("::"))));
        }
    }
    graph
}

impl Crate<'_> {
    /// Says whether `file` exists. Its modules' files are in `folder`.
    fn load(&mut self, at: &[String], file: &Path, folder: &Path) -> bool {
        let source = (self.read)(file);
        source.map(|source| self.scan(at, file, folder, source.parse().unwrap())).is_some()
    }

    fn module(&mut self, at: &[String]) -> &mut Module {
        self.modules.entry(at.to_vec()).or_default()
    }

    fn scan(&mut self, at: &[String], file: &Path, folder: &Path, tokens: TokenStream) {
        self.module(at).file = file.to_owned();
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_public) = (&tokens[..], false);
        while let [first, others @ ..] = rest {
            let was_public = std::mem::replace(&mut is_public, is(first, "pub"));
            match (first, others) {
                (TokenTree::Group(_), _) if was_public => (rest, is_public) = (others, true),
                (TokenTree::Group(group), _) => {
                    self.scan(at, file, folder, group.stream());
                    rest = others;
                }
                (_, [TokenTree::Ident(name), body, others @ ..]) if is(first, "mod") => {
                    let inner = [at, &[name.to_string()]].concat();
                    let folder = folder.join(name.to_string());
                    if let TokenTree::Group(body) = body {
                        self.scan(&inner, file, &folder, body.stream());
                    } else if !self.load(&inner, &folder.with_extension("rs"), &folder)
                        && !self.load(&inner, &folder.join("mod.rs"), &folder)
                    {
                        // A file with a `#[path]` is shared among crates, and so imports from none.
                        self.scan(&inner, &folder, &folder, TokenStream::new());
                    }
                    rest = others;
                }
                (_, [TokenTree::Ident(_) | TokenTree::Group(_), ..]) if is(first, "use") => {
                    rest = others;
                    for (name, path) in take_tree(&mut rest, Vec::new(), true) {
                        self.module(at).mentions.extend((!was_public).then(|| path.clone()));
                        self.module(at).bindings.push((name, path));
                    }
                }
                (_, [second, others @ ..]) if is(first, ".") && is(second, ".") => rest = others,
                (_, [TokenTree::Ident(_), others @ ..]) if is(first, ".") || is(first, "fn") => {
                    rest = others;
                }
                (TokenTree::Ident(_), _) => {
                    let paths = take_tree(&mut rest, Vec::new(), false);
                    self.module(at).mentions.extend(paths.into_iter().map(|(_, path)| path));
                }
                _ => rest = others,
            }
        }
    }

    /// The file that defines what `path` names in the module `at`. A module has none, and neither
    /// has an item of another crate.
    fn resolve(&self, at: &[String], path: &[String]) -> Option<&PathBuf> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => self.resolve_member(&[], rest),
            "super" => self.resolve_member(at.split_last()?.1, rest),
            "self" => self.resolve_member(at, rest),
            _ => self.follow(at, first, rest).unwrap_or_else(|| {
                let globs = self.modules[at].bindings.iter().filter(|(name, _)| name == "*");
                let mut relative =
                    globs.filter(|(_, glob)| ["crate", "super"].contains(&&*glob[0]));
                relative.find_map(|(_, glob)| {
                    let path = [&glob[..glob.len() - 1], path].concat();
                    self.resolve(at, &path).filter(|&file| Some(file) != self.resolve(at, glob))
                })
            }),
        }
    }

    /// The same for a path that is known to start with a member of `at`.
    fn resolve_member(&self, at: &[String], path: &[String]) -> Option<&PathBuf> {
        match path.split_first()? {
            (first, _) if first == "super" => self.resolve(at, path),
            (first, rest) => self.follow(at, first, rest).unwrap_or(Some(&self.modules[at].file)),
        }
    }

    /// Goes on through `name`, if that is a module of `at` or is bound there by a `use`.
    fn follow(&self, at: &[String], name: &str, rest: &[String]) -> Option<Option<&PathBuf>> {
        let inner = [at, &[name.to_owned()]].concat();
        if self.modules.contains_key(&inner) && !rest.is_empty() {
            return Some(self.resolve_member(&inner, rest));
        }
        // `use name;` exports a macro of this module, and `use name::name;` is another crate's.
        let is_it = |(bound, path): &&(String, Segments)| {
            bound == name && name != "*" && (path[0] != name || self.modules.contains_key(&inner))
        };
        match self.modules[at].bindings.iter().find(is_it) {
            Some((_, path)) => Some(self.resolve(at, &[path, rest].concat())),
            None => self.modules.contains_key(&inner).then_some(None),
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// Takes a path such as `a::{self, b::C as D}` from `tokens`, and gives its leaves and their names.
fn take_tree(
    tokens: &mut &[TokenTree],
    mut path: Segments,
    is_use: bool,
) -> Vec<(String, Segments)> {
    let Some(first) = tokens.split_off_first() else { return Vec::new() };
    match first {
        TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
            let list: Vec<_> = list.stream().into_iter().collect();
            let branches = list.split(|token| is(token, ","));
            return branches
                .flat_map(|mut branch| take_tree(&mut branch, path.clone(), is_use))
                .collect();
        }
        _ if is(first, "self") && !path.is_empty() => {}
        _ => path.push(first.to_string()),
    }
    match *tokens {
        [a, b, rest @ ..] if is(a, ":") && is(b, ":") => {
            *tokens = rest;
            take_tree(tokens, path, is_use)
        }
        [word, name @ TokenTree::Ident(_), rest @ ..] if is(word, "as") && is_use => {
            *tokens = rest;
            vec![(name.to_string(), path)]
        }
        _ => vec![(path[path.len() - 1].clone(), path)],
    }
}
