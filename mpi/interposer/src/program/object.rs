//! The executable and the libraries of this process, and their lines of source.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
use memmap2::Mmap;
use object::{Object as _, ObjectSection};
use shmlink_judge::finding::Place;

use crate::error::locked;

/// How the names of shmlink's own libraries start.
const OURS: [&str; 4] = ["libmpi_abi.so", "libmpi.so", "libmpich.so", "libshmlink_"];
const RTLD_DL_LINKMAP: c_int = 2;

pub type Reader = EndianSlice<'static, NativeEndian>;
pub type DebugInfo = addr2line::Context<Reader>;

static OBJECTS: Mutex<BTreeMap<(usize, PathBuf), &Object>> = Mutex::new(BTreeMap::new());
/// By return address.
static CODES: Mutex<BTreeMap<usize, Option<Code>>> = Mutex::new(BTreeMap::new());

/// It is kept until the process ends.
struct Object {
    path: PathBuf,
    /// What the loader has added to its addresses.
    bias: u64,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
}

/// An instruction of the program's.
#[derive(Clone, Copy)]
pub struct Code {
    object: &'static Object,
    /// As its file counts addresses.
    pub address: u64,
}

impl Code {
    pub fn bias(self) -> u64 {
        self.object.bias
    }

    /// Its address in this process.
    pub fn id(self) -> u64 {
        self.address.wrapping_add(self.bias())
    }

    pub fn place(self) -> Place {
        let line = self.with_debug_info(|info| {
            let location = info.find_location(self.address).ok()??;
            Some(Place::Source { file: location.file?.to_owned(), line: location.line? })
        });
        line.unwrap_or_else(|| Place::Code {
            object: self.object.path.clone().into(),
            address: self.address,
        })
    }

    pub fn with_debug_info<T>(self, look: impl FnOnce(&DebugInfo) -> Option<T>) -> Option<T> {
        let info = self.object.debug_info.get_or_init(|| load(&self.object.path).map(Mutex::new));
        look(&locked(info.as_ref()?))
    }
}

/// The call that returns to this address, unless it is shmlink's own.
pub fn code_before(return_address: usize) -> Option<Code> {
    *locked(&CODES).entry(return_address).or_insert_with(|| locate(return_address.checked_sub(1)?))
}

fn locate(address: usize) -> Option<Code> {
    /// The start of the loader's `struct link_map`.
    #[repr(C)]
    struct Loaded {
        bias: usize,
        name: *const c_char,
    }
    let mut loaded = std::ptr::null_mut();
    // SAFETY: with this flag, a call that succeeds gives a `link_map`, whose name ends in a zero.
    // The object stays loaded, since one of its functions is on the stack.
    let (bias, name) = unsafe {
        let (mut info, address) = (std::mem::zeroed(), std::ptr::without_provenance(address));
        libc::dladdr1(address, &mut info, &mut loaded, RTLD_DL_LINKMAP);
        let loaded = loaded.cast::<Loaded>().as_ref()?;
        (loaded.bias, Path::new(OsStr::from_bytes(CStr::from_ptr(loaded.name).to_bytes())))
    };
    let path = match name.file_name().map(OsStr::as_bytes) {
        Some(file) if OURS.iter().any(|ours| file.starts_with(ours.as_bytes())) => return None,
        Some(_) => std::path::absolute(name).ok()?,
        None => std::env::current_exe().ok()?,
    };
    let object = *locked(&OBJECTS).entry((bias, path.clone())).or_insert_with(|| {
        Box::leak(Box::new(Object { path, bias: bias as u64, debug_info: OnceLock::new() }))
    });
    Some(Code { object, address: address.wrapping_sub(bias) as u64 })
}

fn load(path: &Path) -> Option<DebugInfo> {
    // SAFETY: the loader has mapped the same file, so the process relies on it to stay as it is.
    let map = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    let file = object::File::parse(&Box::leak(Box::new(map))[..]).ok()?;
    let section = |id: SectionId| {
        let bytes = match file.section_by_name(id.name()).map(|it| it.uncompressed_data()) {
            Some(Ok(Cow::Borrowed(bytes))) => bytes,
            Some(Ok(Cow::Owned(bytes))) => bytes.leak(),
            Some(Err(error)) => return Err(error),
            None => &[],
        };
        Ok(Reader::new(bytes, NativeEndian))
    };
    DebugInfo::from_dwarf(Dwarf::load(section).ok()?).ok()
}
