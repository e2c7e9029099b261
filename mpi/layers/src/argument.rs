//! How one argument is passed on.
//!
//! In the C that this writes, `a2` is argument 2 as the program gave it, and `b2` is what the
//! library gets. Fortran gives a value through the pointer `p2`, and a string's length as `n2`.

use crate::header::HANDLES;
use crate::roles::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
}

impl Language {
    pub fn prefix(self) -> &'static str {
        if self == Self::C { "c" } else { "f" }
    }
}

/// The roles that only Fortran heeds.
const FORTRAN_ROLES: [&str; 9] =
    ["absent", "commands", "index", "lists", "logical", "room", "small", "stripped", "words"];

/// Pieces of C, in which `@` stands for the position, and `$` for the language's prefix.
#[derive(Default)]
pub struct Passing {
    pub parameter: Option<String>,
    /// Fortran puts the lengths of strings after all arguments.
    pub has_length: bool,
    /// This runs before the `before` of any argument, which may use it for the length of an array.
    pub first: String,
    pub before: String,
    /// A condition under which the call cannot be made.
    pub obstacle: Option<&'static str>,
    pub after: String,
}

/// A type of `mpi.h`.
pub struct Type<'a> {
    /// Without `const`, `MPI_`, stars and brackets.
    pub base: &'a str,
    pub is_const: bool,
    pub is_pointer: bool,
    pub is_array: bool,
    declared: &'a str,
}

impl<'a> Type<'a> {
    pub fn new(c: &'a str) -> Self {
        let bare = c.trim_start_matches("const ");
        let declared = bare.split([' ', '*', '[']).next().unwrap_or(bare);
        let (is_pointer, is_array) = (bare != declared, bare.contains('['));
        let base = declared.trim_start_matches("MPI_");
        Self { base, is_const: bare != c, is_pointer, is_array, declared }
    }

    pub fn is_callback(&self) -> bool {
        self.base.contains("_function")
    }
}

/// `next` is the position of the next argument, if that is an `int *`.
pub fn passing(c: &str, mut role: Role, language: Language, next: Option<usize>) -> Passing {
    let (of, is_fortran) = (Type::new(c), language == Language::Fortran);
    if !is_fortran && FORTRAN_ROLES.contains(&role.word) {
        role.word = "";
    }
    let pointer = |before: &str, after: &str| Passing {
        parameter: Some(if of.base == "int" { "int *a@" } else { "void *a@" }.to_owned()),
        before: before.to_owned(),
        after: after.replace("NEXT", &next.map_or("NULL".to_owned(), |at| format!("a{at}"))),
        ..Passing::default()
    };
    let string = |before: &str, after: &str| Passing { has_length: true, ..pointer(before, after) };
    let small = if role.word.starts_with("small") { "int" } else { "MPI_Aint" };
    let length = role.length.unwrap_or_default();
    match (role.word, of.base, is_fortran) {
        ("absent", ..) => {
            let kind = if of.is_pointer { "void *" } else { "int " };
            Passing { before: format!("{kind}b@ = 0;"), ..Passing::default() }
        }
        _ if of.is_callback() => Passing {
            obstacle: Some("a@ && b@ == NO_ROOM"),
            ..pointer(&format!("void *b@ = stand_in(a@, $_{});", of.base), "")
        },
        (_, "Status", _) if of.is_const => {
            pointer("MPI_Status s@, *b@ = take_status($_status(a@), &s@);", "")
        }
        (_, "Status", _) if role.length.is_none() => pointer(
            "MPI_Status s@ = UNSET_STATUS, *b@ = $_status(a@) ? &s@ : NULL;",
            "if (b@) put_status(a@, &s@);",
        ),
        (_, "Status", _) => pointer(
            &format!("MPI_Status *b@ = unset_statuses(&arena, $_status(a@), {length});"),
            &format!("put_statuses(a@, b@, {length});"),
        ),

        ("words", ..) => {
            string(&format!("char **b@ = take_words(&arena, f_words(a@), n@, {length});"), "")
        }
        ("commands", ..) => {
            string(&format!("char **b@ = take_commands(&arena, a@, n@, {length});"), "")
        }
        ("lists", ..) => {
            string(&format!("char ***b@ = take_lists(&arena, f_lists(a@), n@, {length});"), "")
        }
        ("stripped", ..) => string("char *b@ = take_stripped(&arena, a@, n@);", ""),
        (_, "char", true) if of.is_const => string("char *b@ = take_string(&arena, a@, n@);", ""),
        ("text", _, true) => string("TEXT(b@);", "put_padded(a@, n@, b@, NEXT);"),
        (_, "char", true) => string("TEXT(b@);", "put_padded(a@, n@, b@, NULL);"),
        ("text", ..) => pointer(
            "TEXT(t@); char *b@ = a@ ? t@ : NULL;",
            &format!("put_text(a@, THEIR_{length}, t@, NEXT);"),
        ),
        // C counts the terminator, and Fortran has none.
        ("room", ..) => pointer(
            "int r@ = *a@ > 0 && *a@ < INT_MAX ? *a@ + 1 : *a@, was@ = r@, *b@ = &r@;",
            "if (r@ != was@) *a@ = r@ - 1;",
        ),

        ("value" | "small_value", _, true) => {
            pointer(&format!("void *b@ = (void *)(intptr_t)*({small} *)a@;"), "")
        }
        ("attribute" | "small_attribute", _, true) => pointer(
            "void *v@, *b@ = &v@;",
            &format!("if (!code && *NEXT) *({small} *)a@ = f_attribute(b1, v@);"),
        ),
        ("attribute" | "small_attribute", ..) => pointer(
            "void *b@ = a@;",
            "if (!code && *NEXT) *(void **)a@ = c_attribute(b1, *(void **)a@);",
        ),
        ("detached", _, true) => pointer("void *v@, *b@ = &v@;", ""),
        ("detached", ..) => pointer("void *b@ = a@;", "if (!code) put_detached(a@);"),
        ("contents", ..) => pointer("int *b@ = a@;", "if (!code) put_contents(b0, a@);"),
        ("weights" | "codes", ..) => pointer(&format!("int *b@ = $_{}(a@);", role.word), ""),
        ("", "void", _) | ("address", _, true) => {
            Passing { first: "void *b@ = $_buffer(a@);".into(), ..pointer("", "") }
        }
        (_, "void", _) => pointer("void *b@ = a@;", ""),
        (_, "T_pvar_handle", _) if !of.is_pointer => pointer("void *b@ = c_pvar(a@);", ""),
        _ => {
            let has_family = HANDLES.contains(&of.base) || of.base.contains("T_cb_safety");
            let family = match role.word {
                _ if has_family || of.base == "T_source_order" => Some(of.base),
                "" | "logical" => None,
                word => Some(word),
            };
            match family {
                None if of.is_pointer => pointer("void *b@ = a@;", ""),
                _ => converted(&of, family, role, is_fortran),
            }
        }
    }
}

/// A number or a handle, or a pointer to one or several of a family.
fn converted(of: &Type, family: Option<&str>, role: Role, is_fortran: bool) -> Passing {
    let ours = of.declared;
    let theirs = match family {
        Some(kind) if HANDLES.contains(&kind) => format!("$_{kind}"),
        Some("small") => "int".to_owned(),
        _ => ours.to_owned(),
    };
    let [inward, outward] =
        ["in", "out"].map(|way| family.map(|it| format!("$_{way}_{it}")).unwrap_or_default());
    if !of.is_pointer {
        let (parameter, load) = match is_fortran {
            true => (format!("{theirs} *p@"), format!("{theirs} a@ = *p@; ")),
            false => (format!("{theirs} a@"), String::new()),
        };
        let first = format!("{load}{ours} b@ = {inward}(a@);");
        return Passing { parameter: Some(parameter), first, ..Passing::default() };
    }
    // Only what the library has changed is written back.
    let (is_read, unset) = (of.is_const || role.is_read_too, format!("({ours})(intptr_t)UNSET"));
    let (before, after) = if let Some(length) = role.length {
        let each = "for (long i = 0; b@ && i < count@; i++)";
        let start = if is_read { format!("{inward}(a@[i])") } else { unset.clone() };
        let before = format!(
            "long count@ = {length}; {ours} *b@ = take(&arena, a@, count@, sizeof *b@);\n\
             {each} b@[i] = {start};"
        );
        (before, format!("{each} if (b@[i] != {unset}) a@[i] = {outward}(b@[i]);"))
    } else {
        assert!(!of.is_array, "an array of {ours} needs a length");
        let start = if is_read { format!("a@ ? {inward}(*a@) : 0") } else { unset };
        let before = format!("{ours} was@ = {start}, v@ = was@, *b@ = a@ ? &v@ : NULL;");
        (before, format!("if (v@ != was@) *a@ = {outward}(v@);"))
    };
    let after = if of.is_const { String::new() } else { after };
    Passing { parameter: Some(format!("{theirs} *a@")), before, after, ..Passing::default() }
}
