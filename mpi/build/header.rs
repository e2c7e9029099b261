//! Reads `mpi.h`.

pub const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

/// A declaration, with its types as C spells them, and its name without `MPI_`.
pub struct Function<'a> {
    pub result: &'a str,
    pub name: &'a str,
    pub arguments: Vec<&'a str>,
}

pub fn functions(header: &str) -> Vec<Function<'_>> {
    header.split("\nSHMLINK_").skip(1).map(|text| function(text).expect(text)).collect()
}

/// Reads `CALL(int, Name, (int, int *))`.
fn function(text: &str) -> Option<Function<'_>> {
    let mut parts = text.split_once("))")?.0.split(['(', ',']).map(str::trim);
    let (result, name) = (parts.nth(1)?, parts.next()?);
    let arguments = parts.filter(|part| !["", "void", "..."].contains(part)).collect();
    Some(Function { result, name, arguments })
}

/// The integers and the handles in Rust, without `MPI_`, and the names of the error classes.
pub fn constants(header: &str) -> String {
    let (mut code, mut classes) = (String::new(), Vec::new());
    let definitions = header.lines().filter_map(|line| line.strip_prefix("#define MPI_"));
    for (name, value) in definitions.filter_map(|text| text.split_once(' ')) {
        let value = value.trim_matches(['(', ')']);
        if let Ok(number) = value.parse::<i32>() {
            code += &format!("pub const {name}: c_int = {number};\n");
            if name == "SUCCESS" || name.starts_with("ERR_") && name != "ERR_LASTCODE" {
                classes.push((number, name));
            }
        } else if let Some((kind, bits)) = value.trim_start_matches("MPI_").split_once(')')
            && HANDLES.contains(&kind)
        {
            let name = if name.starts_with('2') { &format!("_{name}") } else { name };
            code += &format!("pub const {name}: {kind} = {kind}({bits});\n");
        }
    }
    code + &format!("pub const CLASSES: &[(c_int, &str)] = &{classes:?};\n")
}
