//! Writes `MPI_Name` and `PMPI_Name` for each declaration, as `calls.txt` says.

use crate::header::Function;
use crate::real::{has_code, numbered, parameters, rust_type};

/// The objects that a program must free.
const OWNED: [&str; 6] =
    ["MPI_Comm *", "MPI_Datatype *", "MPI_File *", "MPI_Group *", "MPI_Op *", "MPI_Win *"];
/// They give handles that the program need not free.
const LENDERS: [&str; 4] = ["Type_commit", "Type_create_f90", "Type_match", "Type_get_value"];

pub fn entries(all: &[Function], table: &str) -> String {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    let rules = Vec::from_iter(lines.filter_map(|line| line.split_once(": ")));
    let mut code = String::new();
    for function @ Function { name, result, arguments } in all {
        let signature = format!("({}) -> {}", parameters(function), rust_type(result));
        let body = match has_code(function) {
            true => guarded(function, &rules),
            false => format!("real::{name}({})", numbered(arguments.len())),
        };
        code += &format!("#[inline(never)] fn {name}{signature} {{ {body} }}\n");
        for prefix in ["MPI", "PMPI"] {
            code += &format!(
                "#[unsafe(no_mangle)] extern \"C-unwind\" fn {prefix}_{name}{signature} {{ {name}({}) }}\n",
                numbered(arguments.len())
            );
        }
    }
    code
}

/// The name of the blocking form, for small counts.
fn family(name: &str) -> String {
    let narrow = name.trim_end_matches("_c").to_lowercase();
    narrow.strip_suffix("_init").or(narrow.strip_prefix('i')).unwrap_or(&narrow).to_owned()
}

fn guarded(function: &Function, rules: &[(&str, &str)]) -> String {
    let Function { name, arguments, .. } = function;
    let rule_for = |name: &str| {
        let fits = |word: &str| {
            let start =
                word.strip_suffix('*').map_or(name, |it| name.get(..it.len()).unwrap_or(""));
            start.eq_ignore_ascii_case(word.trim_end_matches('*'))
        };
        rules.iter().find(|(words, _)| words.split(' ').any(fits)).map(|&(_, rule)| rule)
    };
    let rule = rule_for(name.trim_end_matches("_c")).or_else(|| rule_for(&family(name)));
    let rule = rule.unwrap_or("anytime unsupported()");
    let (scope, action) = match rule.split_once(' ') {
        Some(("anytime", action)) => ("Anytime", action),
        Some(("local", action)) => ("Local", action),
        _ => ("Followed", rule),
    };
    let real = format!("real::{name}({})", numbered(arguments.len()));
    let action = match action {
        "real()" => real,
        _ => {
            format!("{{ let real = move || {real}; {} {action} }}", bindings(function, action))
        }
    };
    let comm = arguments.iter().position(|c| *c == "MPI_Comm");
    let comm = comm.map_or("COMM_SELF".to_owned(), |at| format!("a{at}"));
    format!("guard(\"MPI_{name}\", Scope::{scope}, {comm}, || {})", counted(function, action))
}

/// The variables that `action` uses. Every integer becomes an `i64`, so that one function serves all forms.
fn bindings(function: &Function, action: &str) -> String {
    let Function { name, arguments, .. } = function;
    let last = arguments.len().saturating_sub(1);
    let (own, when) = match arguments.last().copied() {
        Some("MPI_Request *") if name.contains("_init") => {
            (last - usize::from(arguments[last - 1] == "MPI_Info"), format!("Persist(a{last})"))
        }
        Some("MPI_Request *") => (last, format!("Start(a{last})")),
        Some("MPI_Status *") => (last, format!("Now(a{last})")),
        _ => (arguments.len(), "Now(Ptr::NULL)".to_owned()),
    };
    let passed = numbered(own);
    let finished = match own == arguments.len() {
        true => "real".to_owned(),
        false => format!("move || finish(|it| real::{name}({passed} it))"),
    };
    let variables = [
        ("last", format!("a{last}")),
        ("when", format!("When::{when}")),
        ("finished", finished),
        ("rehearsal", format!("move || rehearse(|it| real::{name}({passed} INFO_NULL, it))")),
    ];
    let used = variables.iter().filter(|(variable, _)| action.contains(variable));
    let mut code =
        String::from_iter(used.map(|(variable, value)| format!("let {variable} = {value}; ")));
    for (at, c) in arguments.iter().enumerate() {
        code += &match *c {
            "int" | "MPI_Aint" => format!("let a{at} = a{at} as i64; "),
            "const int[]" | "const MPI_Aint[]" | "const MPI_Count[]" => {
                format!("let a{at} = Numbers::from(a{at}); ")
            }
            _ => String::new(),
        };
    }
    code
}

/// Has `action` also keep count of the objects that it makes or frees.
fn counted(Function { name, arguments, .. }: &Function, action: String) -> String {
    let frees = ["_free", "_close", "_disconnect"].iter().any(|end| name.ends_with(end));
    let owned = arguments.iter().enumerate().filter(|(_, c)| OWNED.contains(c));
    let owned = owned.filter(|_| !LENDERS.iter().any(|lender| name.starts_with(lender)));
    let counter = if frees { "freeing" } else { "making" };
    owned.fold(action, |action, (at, _)| format!("leaks::{counter}(a{at}, || {action})"))
}
