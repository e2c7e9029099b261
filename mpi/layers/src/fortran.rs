//! `mpif.h` and the module `mpi`.

use crate::argument::Type;
use crate::calls::{has_code, is_in_fortran};
use crate::header::{Function, HANDLES};
use crate::roles::{Role, Roles};
use crate::table::{Constant, Table, constants};

/// Statements that `mpi.h` gives no hint of.
const OWN: &str = "\
integer, parameter :: MPI_STATUS_SIZE = MPI_F_STATUS_SIZE
integer, parameter :: MPI_SOURCE = MPI_F_SOURCE + 1
integer, parameter :: MPI_TAG = MPI_F_TAG + 1
integer, parameter :: MPI_ERROR = MPI_F_ERROR + 1
integer, parameter :: MPI_INTEGER_KIND = 4, MPI_ADDRESS_KIND = 8
integer, parameter :: MPI_OFFSET_KIND = 8, MPI_COUNT_KIND = 8
integer(8), parameter :: MPI_DISPLACEMENT_CURRENT = -1
integer, parameter :: MPI_LONG_LONG_INT = MPI_LONG_LONG
integer, parameter :: MPI_C_COMPLEX = MPI_C_FLOAT_COMPLEX
logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .false.
logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .false.
real(8), external :: MPI_WTIME, MPI_WTICK, PMPI_WTIME, PMPI_WTICK
integer(8), external :: MPI_AINT_ADD, MPI_AINT_DIFF
integer(8), external :: PMPI_AINT_ADD, PMPI_AINT_DIFF";

/// The types of which `MPI_SIZEOF` takes a scalar or an array, and their kinds.
const SIZED: [(&str, &[u8]); 5] = [
    ("character", &[1]),
    ("logical", &[1, 2, 4, 8]),
    ("integer", &[1, 2, 4, 8]),
    ("real", &[4, 8]),
    ("complex", &[4, 8]),
];

/// It is right in fixed form and in free form.
pub fn include_file(table: &Table) -> String {
    let (mut lines, mut callbacks) = (Vec::new(), Vec::new());
    for Constant { name, kind, value } in constants().filter(|it| !it.name.starts_with("T_")) {
        // Fortran's strings have no terminator.
        let value = value.map(|value| value - i64::from(name.starts_with("MAX_")));
        if let Some(value) = value.filter(|_| kind.is_empty() || HANDLES.contains(&kind)) {
            lines.push(format!("integer, parameter :: MPI_{name} = {value}"));
        } else if name.ends_with("_FN") || name.ends_with("_FN_NULL") {
            callbacks.push(format!("external MPI_{name}"));
        }
    }
    lines.extend(OWN.lines().map(str::to_owned).chain(callbacks));
    for (block, names) in table.commons() {
        for name in names {
            lines.push(match *name {
                "STATUS_IGNORE" => format!("integer MPI_{name}(MPI_STATUS_SIZE)"),
                "STATUSES_IGNORE" => format!("integer MPI_{name}(MPI_STATUS_SIZE, 1)"),
                "ERRCODES_IGNORE" | "UNWEIGHTED" | "WEIGHTS_EMPTY" => {
                    format!("integer MPI_{name}(1)")
                }
                "ARGV_NULL" => format!("character MPI_{name}(1)"),
                "ARGVS_NULL" => format!("character MPI_{name}(1, 1)"),
                _ => format!("integer MPI_{name}"),
            });
            lines.push(format!("common /{block}/ MPI_{name}"));
        }
    }
    assert!(lines.iter().all(|line| line.len() <= 66), "fixed form ends at column 72");
    let statements = String::from_iter(lines.iter().map(|line| format!("      {line}\n")));
    format!("! shmlink's MPI for Fortran, made from mpi.h.\n{statements}")
}

pub fn module(all: &[Function], roles: &Roles) -> String {
    let subroutines = all.iter().filter(|it| is_in_fortran(it.name) && it.result == "int");
    let interfaces = String::from_iter(subroutines.map(|function| interface(function, roles)));
    let (mut names, mut bodies) = (String::new(), String::new());
    for (base, kind) in SIZED.iter().flat_map(|(base, all)| all.iter().map(move |it| (base, it))) {
        let name = format!("shmlink_sizeof_{base}{kind}");
        names += &format!("module procedure {name}\n");
        bodies += &format!(
            "subroutine {name}(x, size, ierror)\n{base}(kind={kind}) :: x(..)\n\
             integer :: size, ierror\nsize = storage_size(x) / 8\nierror = 0\nend subroutine\n"
        );
    }
    format!(
        "module mpi\nimplicit none\ninclude 'mpif.h'\ninterface\n{interfaces}\
         subroutine MPI_F_sync_reg(a)\n{}\nend subroutine\nend interface\n\
         interface MPI_Sizeof\n{names}end interface\ncontains\n{bodies}end module\n",
        ANYTHING.replace('@', "a")
    )
}

const ANYTHING: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: @\ntype(*) :: @(*)";

fn interface(function: &Function, roles: &Roles) -> String {
    let mut arguments = Vec::new();
    for (at, c) in function.arguments.iter().enumerate() {
        let role = roles.of(function.name, at);
        if role.word != "absent" {
            arguments.push((format!("a{at}"), declaration(&Type::new(c), role)));
        }
    }
    if has_code(function) {
        arguments.push(("ierror".to_owned(), "integer :: @".to_owned()));
    }
    let names = Vec::from_iter(arguments.iter().map(|(name, _)| &**name)).join(", ");
    let lines = String::from_iter(arguments.iter().map(|(name, it)| it.replace('@', name) + "\n"));
    format!("subroutine MPI_{}({names})\n{lines}end subroutine\n", function.name)
}

/// With `@` for the name.
fn declaration(of: &Type, role: Role) -> String {
    let kind = match (role.word, of.base) {
        _ if of.is_callback() => "external",
        ("logical", _) => "logical",
        ("small" | "small_value" | "small_attribute", _) => "integer",
        ("value" | "attribute" | "pointer", _) | (_, "Aint" | "Offset" | "Count") => "integer(8)",
        (_, "void") => return ANYTHING.to_owned(),
        (_, "char") => "character(len=*)",
        _ => "integer",
    };
    let is_array = match of.base {
        "char" => ["words", "commands", "lists"].contains(&role.word),
        base => of.is_array || base == "Status" || role.word == "weights",
    };
    format!("{kind} :: @{}", if is_array { "(*)" } else { "" })
}
