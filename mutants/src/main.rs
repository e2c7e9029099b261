//! Mutation testing with one build. cargo-mutants proposes the changes, but would build the tests
//! anew for each, which takes minutes. Here all go into one copy, and a variable turns one on.

mod hunt;
mod mutant;
mod reasons;
mod scratch;
mod shell;
#[allow(dead_code)]
mod switch;
mod test;
mod weave;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use hunt::{Fate, Hunt};
use mutant::Mutant;
use rayon::prelude::*;
use shell::{Outcome, workspace};

/// Runs the tests against each mutant, and fails if one survives that mutants/survivors.txt gives
/// no reason for.
#[derive(Parser)]
struct Options {
    /// Takes only the mutants whose names hold one of these, such as engine/credit.
    parts: Vec<String>,
    /// Passes over the mutants that an earlier run caught.
    #[arg(long)]
    uncaught: bool,
    /// Starts no further test for a mutant after so long, or after ten times that if it has no reason
    /// to survive. One test gets a third of it.
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    budget: Duration,
}

fn main() -> ExitCode {
    run(&Options::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run(Options { parts, uncaught, budget }: &Options) -> Outcome<()> {
    let is_chosen = |mutant: &Mutant| {
        let name = mutant.name.to_lowercase();
        parts.is_empty() || parts.iter().any(|part| name.contains(&part.trim().to_lowercase()))
    };
    let mut mutants = mutant::list()?;
    if !mutants.iter().any(is_chosen) {
        return Err(format!("no mutant's name holds any of {parts:?}").into());
    }
    let proposed = mutants.len();
    let programs = scratch::build(&mut mutants)?;
    println!("{} of {proposed} mutants compile behind a switch", mutants.len());
    let tests = test::survey(&programs, *budget / 3)?;
    let hunt = Hunt::new(&mutants, &tests)?;

    let reasons = fs::read_to_string(workspace().join("mutants/survivors.txt"))?;
    let excused = HashSet::<&str>::from_iter(reasons::excused(&reasons));
    let is_due =
        |mutant: &&Mutant| is_chosen(mutant) && !(*uncaught && hunt.catcher(mutant).is_some());
    let judge = |mutant| {
        let &Mutant { ref name, line, .. } = mutant;
        let is_excused = excused.contains(name.as_str());
        let fate = hunt.pursue(mutant, *budget * if is_excused { 1 } else { 10 })?;
        match (&fate, is_excused) {
            (Fate::Survived { reaching, tried }, false) => {
                println!("survives {tried} of {reaching} tests, in line {line} of {name}");
            }
            (Fate::Caught, true) => println!("is caught, and needs no reason: {name}"),
            _ => {}
        }
        Ok((mutant, matches!(fate, Fate::Caught)))
    };
    let due = mutants.iter().filter(is_due);
    let verdicts: Vec<_> = due.par_bridge().map(judge).collect::<Outcome<_>>()?;

    print_scores(&verdicts);
    let survivors = verdicts.iter().filter(|(_, is_caught)| !is_caught);
    match survivors.filter(|(mutant, _)| !excused.contains(mutant.name.as_str())).count() {
        0 => Ok(()),
        count => Err(format!("{count} survivors lack a test, or a reason in survivors.txt").into()),
    }
}

fn print_scores(verdicts: &[(&Mutant, bool)]) {
    let mut layers = BTreeMap::<&str, (u32, u32)>::new();
    for &(mutant, is_caught) in verdicts {
        let (layer, _) = mutant.name.split_once('/').unwrap_or_default();
        let (caught, all) = layers.entry(layer).or_default();
        (*caught, *all) = (*caught + u32::from(is_caught), *all + 1);
    }
    for (layer, (caught, all)) in layers {
        println!("{layer}: {caught} of {all} caught, {:.1}%", 100.0 * caught as f64 / all as f64);
    }
}
