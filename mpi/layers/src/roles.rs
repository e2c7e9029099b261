//! Reads `tables/roles.txt`.

use std::collections::BTreeMap;

use crate::header::Function;

/// What the type of an argument does not tell.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub word: &'static str,
    /// An expression in C.
    pub length: Option<&'static str>,
    pub is_read_too: bool,
}

/// By the name of the function in lower case, and the position.
pub struct Roles(BTreeMap<String, BTreeMap<usize, Role>>);

impl Roles {
    pub fn new(all: &[Function]) -> Self {
        let mut roles = BTreeMap::<_, BTreeMap<_, _>>::new();
        let lines = include_str!("../tables/roles.txt").lines().filter(|it| !it.starts_with('#'));
        for (names, entries) in lines.filter_map(|line| line.split_once(": ")) {
            for name in names.split(' ') {
                assert!(all.iter().any(|function| function.name == name), "there is no {name}");
                let parsed = entries.split(' ').map(|entry| parse(entry).expect(entry));
                roles.entry(name.to_lowercase()).or_default().extend(parsed);
            }
        }
        Self(roles)
    }

    pub fn of(&self, function: &str, position: usize) -> Role {
        let name = function.to_lowercase();
        let narrow = name.strip_suffix("_c").unwrap_or(&name);
        let blocking = narrow.strip_suffix("_init").or(narrow.strip_prefix('i')).unwrap_or(narrow);
        let listed = [&name, narrow, blocking].into_iter().find_map(|name| self.0.get(name));
        listed.and_then(|roles| roles.get(&position)).copied().unwrap_or_default()
    }
}

fn parse(entry: &'static str) -> Option<(usize, Role)> {
    let (position, role) = entry.split_once('=')?;
    let (role, is_read_too) = (role.trim_end_matches('!'), role.ends_with('!'));
    let (word, length) = match role.split_once('[') {
        Some((word, rest)) => (word, Some(rest.strip_suffix(']')?)),
        None => (role, None),
    };
    Some((position.parse().ok()?, Role { word, length, is_read_too }))
}
