//! Writes `MPI_Name` and `PMPI_Name` for each declaration.
//!
//! Both call the function `name` of the module `calls`, and convert each argument with `into`. One
//! such function serves a whole family: the forms for large counts (`_c` and `_x`), and by a last
//! argument of the type `When` the blocking, the non-blocking and the persistent form.

use crate::header::{Function, HANDLES};

/// The forms for large counts whose arguments differ by more than their width.
const OWN_BODY: [&str; 4] =
    ["Op_create_c", "Register_datarep_c", "Type_get_contents_c", "Type_get_envelope_c"];

pub fn entries(all: &[Function]) -> String {
    let mut code = String::new();
    for function @ Function { name, result, arguments, .. } in all {
        let typed = arguments.iter().enumerate().map(|(at, c)| format!("a{at}: {}", rust_type(c)));
        let (parameters, result) = (typed.collect::<Vec<_>>().join(", "), rust_type(result));
        let signature = format!("({parameters}) -> {result}");
        let (body, passed) = (body(function, all), numbered(arguments.len(), "").join(", "));
        code += &format!(
            "#[inline(never)] extern \"C-unwind\" fn {name}{signature} {{ {body} }}\n\
             #[unsafe(no_mangle)] extern \"C-unwind\" fn MPI_{name}{signature} {{ {name}({passed}) }}\n\
             #[unsafe(no_mangle)] extern \"C-unwind\" fn PMPI_{name}{signature} {{ {name}({passed}) }}\n"
        );
    }
    code
}

fn numbered(count: usize, suffix: &str) -> Vec<String> {
    (0..count).map(|at| format!("a{at}{suffix}")).collect()
}

fn body(function: &Function, all: &[Function]) -> String {
    let Function { name, result, arguments } = function;
    let has_handler = |c: &&str| ["MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session"].contains(c);
    let comm = arguments.iter().position(has_handler);
    let comm = comm.map_or("abi::COMM_NULL".to_owned(), |at| format!("abi::Comm(a{at}.0)"));
    match *name {
        // The tool interface has no error handlers.
        _ if name.starts_with("T_") => format!("code_of(|| {})", call(function, all)),
        _ if name.ends_with("_toint") => "a0.0 as c_int".to_owned(),
        _ if name.ends_with("_fromint") => format!("{}(a0 as usize)", rust_type(result)),
        _ if *result != "int" => call(function, all),
        _ => format!("guard(\"MPI_{name}\", {comm}, || {})", call(function, all)),
    }
}

fn call(&Function { name, ref arguments, .. }: &Function, all: &[Function]) -> String {
    let narrow = name.strip_suffix("_c").or(name.strip_suffix("_x"));
    let name = narrow.filter(|_| !OWN_BODY.contains(&name)).unwrap_or(name).to_lowercase();
    let is_family = |name: &str| {
        let started = all.iter().find(|other| other.name.eq_ignore_ascii_case(&format!("i{name}")));
        started.is_some_and(|other| other.arguments.last() == Some(&"MPI_Request *"))
    };
    let last = arguments.len().saturating_sub(1);
    let persistent = name.strip_suffix("_init").filter(|_| arguments[last] == "MPI_Request *");
    let (name, own, when) = match (name.strip_prefix('i'), persistent) {
        (Some(family), _) if is_family(family) => (family, last, format!("When::Start(a{last})")),
        (_, Some(family)) => {
            let hints = usize::from(arguments[last - 1] == "MPI_Info");
            (family, last - hints, format!("When::Persist(a{last})"))
        }
        _ if !is_family(&name) => (&*name, arguments.len(), String::new()),
        _ if arguments[last] == "MPI_Status *" => (&*name, last, format!("When::Now(a{last})")),
        _ => (&*name, arguments.len(), "When::Now(Out::IGNORED)".to_owned()),
    };
    let passed = [numbered(own, ".into()"), vec![when]].concat();
    format!("calls::{name}({})", passed.join(", "))
}

fn rust_type(c: &str) -> String {
    let (pointer, bare) = c.strip_prefix("const ").map_or(("Out", c), |bare| ("In", bare));
    match (bare, bare.strip_suffix('*').or(bare.strip_suffix("[]")).map(str::trim)) {
        ("int", _) => "c_int".to_owned(),
        ("char", _) => "c_char".to_owned(),
        ("double", _) => "f64".to_owned(),
        ("MPI_Aint", _) => "isize".to_owned(),
        ("MPI_Count" | "MPI_Offset", _) => "i64".to_owned(),
        ("MPI_T_cb_safety" | "MPI_T_source_order", _) => "c_int".to_owned(),
        ("int[][3]", _) => "In<[c_int; 3]>".to_owned(),
        (_, Some("MPI_User_function")) => "Option<abi::UserFunction<c_int>>".to_owned(),
        (_, Some("MPI_User_function_c")) => "Option<abi::UserFunction<i64>>".to_owned(),
        (_, Some(to)) if to.ends_with("_errhandler_function") => {
            "Option<abi::ErrorFunction>".to_owned()
        }
        (_, Some(to)) if to == "void" || to.contains("_function") => "Address".to_owned(),
        (_, Some(to)) => format!("{pointer}<{}>", rust_type(to)),
        _ => match bare.strip_prefix("MPI_") {
            Some(name) if HANDLES.contains(&name) || name == "Status" => format!("abi::{name}"),
            _ if bare.starts_with("MPI_T_") => "usize".to_owned(),
            _ => panic!("mpi.h has the unknown type {c}"),
        },
    }
}
