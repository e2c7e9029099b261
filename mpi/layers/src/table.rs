//! An ABI's values, and the functions in C that convert them to ours (`in`) and back (`out`).
//!
//! | a line of a table | says |
//! | --- | --- |
//! | `NAME VALUE [FORTRAN]` | the value of `MPI_NAME`, which `&` makes an address, and Fortran's if that differs |
//! | `alias VALUE NAME` | a handle of C that the standard lacks, which is taken for `MPI_NAME` and is given for it |
//! | `lacks END...` | the ends of the names of functions that the ABI does not have in C |
//! | `mask BITS` | what is flipped in a handle of ours, so that it is none of their predefined integers |
//! | `length LOW HIGH CANCELLED` | the integers of a status that hold the length in bytes, and that flag |
//! | `common BLOCK NAME...` | the variables of a common block, whose addresses have a meaning |

use crate::header::HANDLES;

pub const HEADER: &str = include_str!("../../include/mpi.h");
/// The functions that the standard has dropped, and other ABIs keep.
pub const REMOVED: &str = include_str!("../c/removed.h");

/// Integers that an argument can have, with `*` for the rest of a name. `MPI_UNDEFINED` is the same
/// in every ABI.
const FAMILIES: [(&str, &str); 26] = [
    ("version", "VERSION"),
    ("subversion", "SUBVERSION"),
    ("rank", "ANY_SOURCE PROC_NULL ROOT"),
    ("tag", "ANY_TAG"),
    ("level", "THREAD_*"),
    ("error_class", "SUCCESS ERR_* T_ERR_*"),
    ("order", "ORDER_*"),
    ("distribution", "DISTRIBUTE_NONE DISTRIBUTE_BLOCK DISTRIBUTE_CYCLIC"),
    ("darg", "DISTRIBUTE_DFLT_DARG"),
    ("combiner", "COMBINER_*"),
    ("typeclass", "TYPECLASS_*"),
    ("comparison", "IDENT CONGRUENT SIMILAR UNEQUAL"),
    ("topology", "CART GRAPH DIST_GRAPH"),
    ("split", "COMM_TYPE_*"),
    (
        "key",
        "KEYVAL_INVALID TAG_UB IO HOST WTIME_IS_GLOBAL APPNUM LASTUSEDCODE UNIVERSE_SIZE WIN_BASE \
         WIN_DISP_UNIT WIN_SIZE WIN_CREATE_FLAVOR WIN_MODEL",
    ),
    ("lock", "LOCK_*"),
    ("flavor", "WIN_FLAVOR_*"),
    ("model", "WIN_UNIFIED WIN_SEPARATE"),
    ("whence", "SEEK_*"),
    ("displacement", "DISPLACEMENT_CURRENT"),
    ("verbosity", "T_VERBOSITY_*"),
    ("bind", "T_BIND_*"),
    ("scope", "T_SCOPE_*"),
    ("class", "T_PVAR_CLASS_*"),
    ("T_cb_safety", "T_CB_*"),
    ("T_source_order", "T_SOURCE_*"),
];
/// Those that are combined by `|`.
const FLAGS: [(&str, &str); 2] = [
    (
        "mode",
        "MODE_APPEND MODE_CREATE MODE_DELETE* MODE_EXCL MODE_RD* MODE_SEQ* MODE_UNI* MODE_WR*",
    ),
    ("assertion", "MODE_NO*"),
];
/// Addresses with a meaning of their own.
const SENTINELS: [(&str, &str); 7] = [
    ("buffer", "BOTTOM IN_PLACE BUFFER_AUTOMATIC"),
    ("weights", "UNWEIGHTED WEIGHTS_EMPTY"),
    ("status", "STATUS_IGNORE STATUSES_IGNORE"),
    ("codes", "ERRCODES_IGNORE"),
    ("words", "ARGV_NULL"),
    ("lists", "ARGVS_NULL"),
    ("pvar", "T_PVAR_ALL_HANDLES"),
];

/// A constant of `mpi.h`, without `MPI_`.
pub struct Constant {
    pub name: &'static str,
    /// What it is cast to, if anything.
    pub kind: &'static str,
    /// `None` for an alias.
    pub value: Option<i64>,
}

pub fn constants() -> impl Iterator<Item = Constant> {
    HEADER.lines().filter_map(|line| {
        let (name, text) = match line.strip_prefix("#define MPI_") {
            Some(definition) => definition.split_once(' ')?,
            None => line.strip_prefix("    MPI_")?.split_once(" = ")?,
        };
        let text = text.trim_matches(['(', ')', ',']);
        let (kind, value) = text.split_once(')').unwrap_or(("", text));
        let constant =
            Constant { name, kind: kind.trim_start_matches("MPI_"), value: number(value) };
        (name == name.to_uppercase()).then_some(constant)
    })
}

/// Hexadecimal gives the bits of an `int`.
fn number(text: &str) -> Option<i64> {
    let bits = |digits| u32::from_str_radix(digits, 16).ok().map(|bits| (bits as i32).into());
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), bits)
}

fn is_among(name: &str, patterns: &str) -> bool {
    patterns.split(' ').any(|it| it.strip_suffix('*').map_or(name == it, |it| name.starts_with(it)))
}

/// The values of one constant, as C.
struct Row {
    ours: Constant,
    c: Option<String>,
    fortran: Option<String>,
}

impl Row {
    fn theirs(&self, language: &str) -> Option<&str> {
        self.fortran.as_ref().filter(|_| language == "f").or(self.c.as_ref()).map(String::as_str)
    }
}

pub struct Table {
    rows: Vec<Row>,
    lines: Vec<Vec<&'static str>>,
}

impl Table {
    pub fn new(text: &'static str) -> Self {
        let words = |line: &'static str| Vec::from_iter(line.split_whitespace());
        let lines = Vec::from_iter(text.lines().map(words).filter(|words| words.len() > 1));
        let is_ours = !lines.iter().any(|words| words[0] == "SUCCESS");
        let row = |ours: Constant| {
            let words = lines.iter().find(|words| words[0] == ours.name);
            let column = |at: usize| {
                let text = *words?.get(at)?;
                Some(number(text).map_or(text.to_owned(), |number| number.to_string()))
            };
            let c = if is_ours { ours.value.map(|value| value.to_string()) } else { column(1) };
            Row { ours, c, fortran: column(2) }
        };
        Self { rows: constants().filter(|it| it.value.is_some()).map(row).collect(), lines }
    }

    fn directives(&self, name: &str) -> impl Iterator<Item = &[&'static str]> {
        self.lines.iter().filter(move |words| words[0] == name).map(|words| &words[1..])
    }

    /// Programs look for some functions at run time, and take them for a sign of another ABI or version.
    pub fn lacks(&self, function: &str) -> bool {
        self.directives("lacks").flatten().any(|end| function.ends_with(end))
    }

    /// Each block's name, and its variables.
    pub fn commons(&self) -> impl Iterator<Item = (&str, &[&'static str])> {
        self.directives("common").map(|words| (words[0], &words[1..]))
    }

    fn among(&self, patterns: &str) -> Vec<&Row> {
        self.rows.iter().filter(|row| is_among(row.ours.name, patterns)).collect()
    }

    /// The objects whose addresses are handles. Each holds our handle.
    fn addressed(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = self.rows.iter().filter_map(|row| Some((row.c.as_deref()?, row.ours.name)));
        let all = named.chain(self.directives("alias").map(|words| (words[0], words[1])));
        all.filter_map(|(value, name)| Some((value.strip_prefix('&')?, name)))
    }

    /// The definitions of what [`conversions`](Self::conversions) declares.
    pub fn objects(&self) -> String {
        let blocks = self.commons().map(|(name, _)| format!("struct {name} {name}_;\n"));
        let handles = self.addressed().map(|(it, name)| format!("void *{it} = MPI_{name};\n"));
        blocks.chain(handles).collect()
    }

    pub fn conversions(&self) -> String {
        let length = self.directives("length").next().expect("every table has it");
        let mask = self.directives("mask").next().map_or("0", |words| words[0]);
        let mut code = format!("#define MASK {mask}\n");
        for (name, at) in ["LOW", "HIGH", "CANCELLED"].iter().zip(length) {
            code += &format!("#define THEIR_{name} {at}\n");
        }
        for Row { ours, c, .. } in &self.rows {
            code.extend(c.iter().map(|value| format!("#define THEIR_{} ({value})\n", ours.name)));
        }
        let classes = self.lines.iter().filter(|words| words[0].starts_with("ERR_"));
        let own = classes.filter(|words| self.among(words[0]).is_empty());
        let own = own.map(|words| format!("(code) == {} ? \"MPI_{}\" : ", words[1], words[0]));
        code += &format!("#define NAME_OF_THEIR_CLASS(code) ({}NULL)\n", String::from_iter(own));
        for (block, names) in self.commons() {
            let fields = String::from_iter(names.iter().map(|name| match *name {
                "STATUS_IGNORE" | "STATUSES_IGNORE" => format!("int {name}[THEIR_F_STATUS_SIZE]; "),
                "ARGV_NULL" | "ARGVS_NULL" => format!("char {name}; "),
                _ => format!("int {name}; "),
            }));
            code += &format!("extern EXPORT _Alignas(32) struct {block} {{ {fields}}} {block}_;\n");
            code.extend(names.iter().map(|it| format!("#define FORTRAN_{it} (&{block}_.{it})\n")));
        }
        code.extend(self.addressed().map(|(object, _)| format!("extern EXPORT void *{object};\n")));
        for language in ["c", "f"] {
            code.extend(HANDLES.map(|kind| self.handles(language, kind)));
            code.extend(FAMILIES.map(|(name, names)| family(language, name, &self.among(names))));
            code.extend(FLAGS.map(|(name, names)| flags(language, name, &self.among(names))));
            code.extend(SENTINELS.map(|(name, names)| self.sentinels(language, name, names)));
        }
        code
    }

    fn handles(&self, language: &str, kind: &str) -> String {
        let rows = self.rows.iter().filter(|row| row.ours.kind == kind);
        let pairs =
            Vec::from_iter(rows.filter_map(|it| Some((it.ours.value?, it.theirs(language)?))));
        let are_addresses = pairs[0].1.starts_with('&');
        let is_pointer = are_addresses || (language, kind) == ("c", "File");
        let theirs = if is_pointer { "intptr_t" } else { "int" };
        let aliases = self.directives("alias").filter(|_| language == "c").filter_map(|words| {
            let Row { ours, .. } = self.among(words[1]).pop().filter(|it| it.ours.kind == kind)?;
            Some((ours.value?, words[0]))
        });
        let all = Vec::from_iter(aliases.chain(pairs.iter().copied()));
        let outward = all.iter().filter(|&pair| all.iter().find(|it| it.0 == pair.0) == Some(pair));
        let outward = outward.map(|(ours, it)| format!("case {ours}: return ({theirs}){it}; "));
        let inward = all.iter().map(|(ours, it)| format!("case {it}: return (void *){ours}; "));
        let (form, inward) = match are_addresses {
            true => ("ADDRESS", String::new()),
            false => ("INTEGER", format!("switch (it) {{ {} }}", String::from_iter(inward))),
        };
        format!(
            "typedef {theirs} {language}_{kind};\n\
             static inline MPI_{kind} {language}_in_{kind}({theirs} it) {{ {inward} return IN_{form}(it); }}\n\
             static inline {theirs} {language}_out_{kind}(MPI_{kind} it) {{\n\
             switch ((intptr_t)it) {{ {} }} return OUT_{form}(it); }}\n",
            String::from_iter(outward)
        )
    }

    fn sentinels(&self, language: &str, family: &str, names: &str) -> String {
        let tests = String::from_iter(self.among(names).iter().filter_map(|row| {
            let name = row.ours.name;
            let has = match language {
                "f" => self.commons().any(|(_, names)| names.contains(&name)),
                _ => row.c.is_some(),
            };
            let whose = if language == "f" { "FORTRAN" } else { "THEIR" };
            has.then(|| format!("if (it == (void *){whose}_{name}) return MPI_{name}; "))
        }));
        format!(
            "static inline void *{language}_{family}(const void *it) {{ {tests}return (void *)it; }}\n"
        )
    }
}

/// Any other value stays as it is, unless it would gain a meaning that it does not have for them.
fn family(language: &str, name: &str, rows: &[&Row]) -> String {
    let (mut inward, mut outward, mut taken) = (String::new(), String::new(), String::new());
    for row in rows {
        let ours = row.ours.name;
        if let Some(theirs) = row.theirs(language) {
            inward += &format!("case {theirs}: return MPI_{ours}; ");
            outward += &format!("case MPI_{ours}: return {theirs}; ");
        } else if name == "error_class" {
            let nearest = if ours.starts_with("T_") { "T_ERR_INVALID" } else { "ERR_ARG" };
            outward += &format!("case MPI_{ours}: return THEIR_{nearest}; ");
        }
        taken += &format!("case MPI_{ours}: ");
    }
    format!(
        "static inline long {language}_in_{name}(long it) {{\n\
         switch (it) {{ {inward}}} switch (it) {{ {taken}return INVALID; }} return it; }}\n\
         static inline long {language}_out_{name}(long it) {{ switch (it) {{ {outward}}} return it; }}\n"
    )
}

/// Any other bit becomes one that means nothing to us.
fn flags(language: &str, name: &str, rows: &[&Row]) -> String {
    let each = |from: &str, to: &str| {
        let names = rows.iter().map(|row| row.ours.name);
        let terms = names.clone().map(|it| format!("(it & {from}_{it} ? {to}_{it} : 0) | "));
        let known = names.map(|it| format!(" & ~{from}_{it}"));
        format!("{}(it{} ? 1 << 30 : 0)", String::from_iter(terms), String::from_iter(known))
    };
    format!(
        "static inline int {language}_in_{name}(int it) {{ return {}; }}\n\
         static inline int {language}_out_{name}(int it) {{ return {}; }}\n",
        each("THEIR", "MPI"),
        each("MPI", "THEIR")
    )
}
