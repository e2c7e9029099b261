//! A request to spawn, which is the one request of several lines.

use std::collections::BTreeMap;

use super::program::{Program, parse_count};

const MAX_FIELDS: usize = 1 << 14;

/// A request as far as it has been read. It has a block of `key=value` lines for each program.
#[derive(Debug, Default)]
pub(super) struct Spawn {
    pub(super) programs: Vec<Program>,
    /// What the new job's key-value space starts with.
    pub(super) values: Vec<(String, String)>,
    block: BTreeMap<String, String>,
    fields: usize,
}

impl Spawn {
    pub(super) const FIRST_LINE: &str = "mcmd=spawn";

    /// Takes the next line, and says whether it was the last.
    pub(super) fn read(&mut self, line: &str) -> Result<bool, String> {
        if line.trim() == "endcmd" {
            return self.end_block();
        }
        self.fields += 1;
        let field = line.split_once('=').filter(|_| self.fields <= MAX_FIELDS);
        let (key, value) = field.ok_or("a spawn that does not end in endcmd")?;
        self.block.insert(key.to_owned(), value.to_owned());
        Ok(false)
    }

    fn end_block(&mut self) -> Result<bool, String> {
        let block = std::mem::take(&mut self.block);
        let text = |key: &str| block.get(key).cloned().ok_or(format!("a spawn without {key}"));
        let number = |key: &str| block.get(key).and_then(|n| n.trim().parse().ok()).unwrap_or(0u32);
        let pairs = |kind: &str| {
            let pair =
                |i| Ok((text(&format!("{kind}_key_{i}"))?, text(&format!("{kind}_val_{i}"))?));
            (0..number(&format!("{kind}_num"))).map(pair).collect::<Result<Vec<_>, String>>()
        };
        let args = (1..=number("argcnt")).map(|i| text(&format!("arg{i}")).map(Into::into));
        let directory = pairs("info")?.into_iter().find(|(key, _)| key == "wdir");
        self.values.extend(pairs("preput")?);
        self.programs.push(Program {
            count: parse_count(&text("nprocs")?)?,
            path: text("execname")?.into(),
            args: args.collect::<Result<_, _>>()?,
            directory: directory.map(|(_, path)| path.into()),
            variables: Vec::new(),
        });
        Ok(number("spawnssofar") >= number("totspawns"))
    }
}
