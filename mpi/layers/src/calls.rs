//! The functions of a layer.

use crate::argument::{Language, Passing, Type, passing};
use crate::header::{self, Function, HANDLES};
use crate::roles::Roles;
use crate::table::{REMOVED, Table};

/// The macro by which `layer.h` makes its table of the library's functions.
pub fn list(all: &[Function]) -> String {
    let each = String::from_iter(all.iter().map(|function| format!(" DO({})", function.name)));
    format!("#define EACH_CALL(DO){each}\n")
}

pub fn is_in_fortran(name: &str) -> bool {
    !name.starts_with("T_") && !["_c", "_toint", "_fromint"].iter().any(|end| name.ends_with(end))
}

/// Whether its form in Fortran has a last argument for the error code.
pub fn has_code(function: &Function) -> bool {
    function.result == "int" && function.name != "Pcontrol" && !function.name.ends_with("_toint")
}

pub fn source(all: &[Function], (table, roles): (&Table, &Roles), language: Language) -> String {
    let removed = header::functions(REMOVED);
    let mut code = "#include \"layer.h\"\n#include \"removed.h\"\n".to_owned();
    for function in all {
        let is_wanted = match language {
            Language::C => !table.lacks(function.name),
            Language::Fortran => is_in_fortran(function.name),
        };
        let is_own = ["Error_class", "Error_string", "Abi_get_fortran_info"]
            .contains(&function.name)
            || removed.iter().any(|it| it.name == function.name);
        if is_wanted {
            code += &call(function, if is_own { "layers_" } else { "ours." }, roles, language);
        }
    }
    if language == Language::C {
        let names = HANDLES.map(|kind| (kind, if kind == "Datatype" { "Type" } else { kind }));
        code.extend(names.map(|(kind, name)| format!("TO_AND_FROM_FORTRAN({kind}, {name})\n")));
    }
    code
}

fn call(function: &Function, home: &str, roles: &Roles, language: Language) -> String {
    let Function { name, result, arguments, .. } = function;
    let all = Vec::from_iter(arguments.iter().enumerate().map(|(at, c)| {
        let next = (arguments.get(at + 1) == Some(&"int *")).then_some(at + 1);
        passing(c, roles.of(name, at), language, next)
    }));
    let pieces = |piece: fn(&Passing) -> Option<&str>| {
        let numbered = |(at, it)| Some(piece(it)?.replace('@', &format!("{at}")));
        Vec::from_iter(all.iter().enumerate().filter_map(numbered).filter(|it| !it.is_empty()))
    };

    let mut parameters = pieces(|it| it.parameter.as_deref());
    let mut steps = [pieces(|it| Some(&it.first)), pieces(|it| Some(&it.before))].concat();
    if steps.iter().any(|step| step.contains("&arena")) {
        steps.insert(0, "ARENA(arena);".to_owned());
    }
    let obstacles =
        pieces(|it| it.obstacle).into_iter().map(|it| it + " ? too_many_callbacks() : ");
    let (obstacles, passed) = (String::from_iter(obstacles), pieces(|_| Some("b@")).join(", "));
    steps.push(format!("{result} code = {obstacles}{home}{name}({passed});"));
    steps.extend(pieces(|it| Some(&it.after)));

    let kind = Type::new(result).base;
    let (result, last) = match language {
        Language::Fortran if has_code(function) => {
            parameters.push("int *error".to_owned());
            ("void".to_owned(), "*error = f_out_error(code);".to_owned())
        }
        _ if has_code(function) => ("int".to_owned(), "return c_out_error(code);".to_owned()),
        _ if HANDLES.contains(&kind) => {
            (format!("c_{kind}"), format!("return c_out_{kind}(code);"))
        }
        _ => ((*result).to_owned(), "return code;".to_owned()),
    };
    parameters.extend(pieces(|it| it.has_length.then_some("size_t n@")));
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    let head = match language {
        Language::C => format!("C_CALL({result}, {name}, ({parameters}))"),
        Language::Fortran => format!("F_CALL({result}, {}, ({parameters}))", name.to_lowercase()),
    };
    format!("{head} {{\n    {}\n    {last}\n}}\n", steps.join("\n    "))
        .replace('$', language.prefix())
}
