//! Writes the function by which Rust calls one of the library's.

use crate::header::{Function, HANDLES};

pub fn function(function: &Function) -> String {
    let Function { name, result, .. } = function;
    let (parameters, passed) = (parameters(function), numbered(function.arguments.len()));
    let (given, wrap) =
        if has_code(function) { ("Result".to_owned(), "checked") } else { (rust_type(result), "") };
    format!(
        "pub fn {name}({parameters}) -> {given} {{
            static FOUND: OnceLock<extern \"C-unwind\" fn({parameters}) -> {}> = OnceLock::new();
            {wrap}(FOUND.get_or_init(|| find(c\"PMPI_{name}\"))({passed}))
        }}\n",
        rust_type(result)
    )
}

/// Whether its result is an error code of the sort that error handlers hear of.
pub fn has_code(Function { name, result, .. }: &Function) -> bool {
    *result == "int" && !name.ends_with("_toint") && !name.starts_with("T_")
}

pub fn parameters(function: &Function) -> String {
    let typed = function.arguments.iter().enumerate();
    String::from_iter(typed.map(|(at, c)| format!("a{at}: {}, ", rust_type(c))))
}

/// So many arguments, each with a comma after it.
pub fn numbered(count: usize) -> String {
    (0..count).map(|at| format!("a{at}, ")).collect()
}

pub fn rust_type(c: &str) -> String {
    let bare = c.trim_start_matches("const ");
    match (bare, bare.strip_suffix('*').or(bare.strip_suffix("[]")).map(str::trim)) {
        ("int" | "MPI_T_cb_safety" | "MPI_T_source_order", _) => "c_int".to_owned(),
        ("double", _) => "f64".to_owned(),
        ("MPI_Aint", _) => "isize".to_owned(),
        ("MPI_Count" | "MPI_Offset", _) => "i64".to_owned(),
        ("char", _) => "u8".to_owned(),
        (_, Some(to)) if rust_type(to) != "Address" => format!("Ptr<{}>", rust_type(to)),
        _ => match bare.strip_prefix("MPI_") {
            Some(name) if HANDLES.contains(&name) || name == "Status" => name.to_owned(),
            _ => "Address".to_owned(),
        },
    }
}
