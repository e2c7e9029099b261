//! Which processors each rank may use.

use std::collections::BTreeMap;
use std::fs;
use std::str::FromStr;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::program::parse_count;

/// A kind of part of the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Level {
    Thread,
    Core,
    Cache(u8),
    Numa,
    Package,
    #[default]
    Machine,
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "hwthread" => Self::Thread,
            "core" => Self::Core,
            "l1cache" => Self::Cache(1),
            "l2cache" => Self::Cache(2),
            "l3cache" => Self::Cache(3),
            "numa" => Self::Numa,
            "socket" | "package" => Self::Package,
            "none" | "node" | "slot" | "board" => Self::Machine,
            _ => Err(format!(
                "{text:?} is none of hwthread, core, l1cache, l2cache, l3cache, numa, socket, \
                 package, node, slot and none"
            ))?,
        })
    }
}

/// They allow what is always allowed here, or concern several machines.
const IDLE_MODIFIERS: [&str; 4] = ["oversubscribe", "overload-allowed", "if-supported", "span"];

/// `[ppr:RANKS:]LEVEL[:PE=CORES]`
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mapping {
    pub(super) level: Level,
    /// How many ranks one part gets before the next has its turn.
    pub(super) ranks_each: Option<u32>,
    /// The cores of one rank.
    pub(super) width: Option<u32>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, mut mapping) = (text.to_lowercase(), Self::default());
        let mut words = text.split([':', ',']).peekable();
        if words.next_if_eq(&"ppr").is_some() {
            mapping.ranks_each = Some(parse_count(words.next().unwrap_or_default())?);
        }
        if let Some(level) = words.next().filter(|level| !level.is_empty()) {
            mapping.level = level.parse()?;
        }
        for word in words.filter(|word| !IDLE_MODIFIERS.contains(word)) {
            let width = parse_count(word.strip_prefix("pe=").unwrap_or(word));
            mapping.width = Some(width.map_err(|_| format!("{word:?} is not PE=CORES"))?);
        }
        Ok(mapping)
    }
}

/// `LEVEL[:CORES]`
#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    level: Level,
    width: Option<u32>,
}

impl From<Level> for Binding {
    fn from(level: Level) -> Self {
        Self { level, width: None }
    }
}

impl FromStr for Binding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(|Mapping { level, width, .. }| Self { level, width })
    }
}

/// The processors that the launcher may use.
pub(super) struct Topology {
    cpus: Vec<usize>,
    /// Gives the same name for the processors of one part.
    part_of: fn(usize, Level) -> Option<String>,
}

impl Topology {
    pub(super) fn of_process() -> Result<Self, String> {
        let allowed = sched_getaffinity(None).map_err(|error| format!("no processors: {error}"))?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        Ok(Self { cpus, part_of: part_in_sysfs })
    }

    pub(super) fn count(&self, level: Level) -> u32 {
        self.parts(&self.cpus, level).len() as u32
    }

    /// What the ranks get in turn, or nothing if they are not pinned.
    pub(super) fn places(
        &self,
        mapping: Option<Mapping>,
        binding: Option<Binding>,
        core: Level,
    ) -> Vec<Vec<usize>> {
        let width = mapping.and_then(|it| it.width).or(binding.and_then(|it| it.width));
        let bound = binding.map(|it| it.level).or(width.map(|_| core));
        let Some(bound) = bound.filter(|&level| level != Level::Machine) else { return Vec::new() };
        let unit = if bound == Level::Thread { bound } else { core };
        let Mapping { level, ranks_each, .. } =
            mapping.unwrap_or(Mapping { level: bound, ..Mapping::default() });
        // Ranks of several cores cannot be dealt out over single cores.
        let is_small = [Level::Thread, unit].contains(&level);
        let level = if is_small && width.is_some() { Level::Machine } else { level };

        let (width, each) = (width.unwrap_or(1) as usize, ranks_each.unwrap_or(1) as usize);
        let mut turns = Vec::new();
        for part in self.parts(&self.cpus, level) {
            let mut seats =
                Vec::from_iter(self.parts(&part, unit).chunks(width).map(<[_]>::concat));
            seats = seats.iter().cycle().take(seats.len().max(each)).cloned().collect();
            turns.extend(seats.into_iter().enumerate().map(|(at, seat)| (at / each, seat)));
        }
        turns.sort_by_key(|&(turn, _)| turn);
        let parts = self.parts(&self.cpus, bound);
        let widen = |seat: Vec<usize>| {
            let touched = parts.iter().filter(|part| part.iter().any(|cpu| seat.contains(cpu)));
            touched.flatten().copied().collect()
        };
        turns.into_iter().map(|(_, seat)| widen(seat)).collect()
    }

    fn parts(&self, cpus: &[usize], level: Level) -> Vec<Vec<usize>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for &cpu in cpus {
            let name = match level {
                Level::Machine => None,
                Level::Thread => Some(cpu.to_string()),
                Level::Core => (self.part_of)(cpu, level).or(Some(cpu.to_string())),
                _ => (self.part_of)(cpu, level),
            };
            parts.entry(name).or_default().push(cpu);
        }
        let mut parts = Vec::from_iter(parts.into_values());
        parts.sort();
        parts
    }
}

fn part_in_sysfs(cpu: usize, level: Level) -> Option<String> {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let read = |file: &str| fs::read_to_string(format!("{folder}/{file}")).ok();
    match level {
        Level::Core => read("topology/thread_siblings_list"),
        Level::Package => read("topology/physical_package_id"),
        Level::Cache(wanted) => {
            let mut levels = (0..).map_while(|at| read(&format!("cache/index{at}/level")));
            let at = levels.position(|level| level.trim().parse() == Ok(wanted))?;
            read(&format!("cache/index{at}/shared_cpu_list"))
        }
        Level::Numa => {
            let mut names = fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.file_name());
            names.find_map(|name| name.into_string().ok().filter(|name| name.starts_with("node")))
        }
        Level::Thread | Level::Machine => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On two sockets of two cores, where the processors `n` and `n + 4` share a core.
    fn places(mapping: &str, binding: &str) -> String {
        let part_of = |cpu: usize, level| {
            Some(if level == Level::Core { cpu % 4 } else { cpu % 4 / 2 }.to_string())
        };
        let mapping = (!mapping.is_empty()).then(|| mapping.parse().unwrap());
        let binding = (!binding.is_empty()).then(|| binding.parse().unwrap());
        let topology = Topology { cpus: (0..8).collect(), part_of };
        let digits = |cpus: &Vec<usize>| cpus.iter().map(usize::to_string).collect::<String>();
        Vec::from_iter(topology.places(mapping, binding, Level::Core).iter().map(digits)).join(" ")
    }

    #[test]
    fn ranks_are_dealt_out_by_one_level_and_pinned_to_another() {
        assert_eq!(places("socket", ""), "");
        assert_eq!(places("core:PE=2", "none"), "");
        assert_eq!(places("", "hwthread"), "0 1 2 3 4 5 6 7");
        assert_eq!(places("", "core:overload-allowed"), "04 15 26 37");
        assert_eq!(places("socket", "core"), "04 26 15 37");
        assert_eq!(places("ppr:2:socket", "core"), "04 15 26 37");
        assert_eq!(places("core", "socket"), "0145 0145 2367 2367");
        assert_eq!(places("", "socket"), "0145 2367 0145 2367");
        assert_eq!(places("slot:PE=2", ""), "0415 2637");
        assert_eq!(places("", "core:2"), "0415 2637");
    }
}
