//! The call that this thread is in, and where the program has made it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use shmlink_judge::finding::{Place, Site};
use shmlink_judge::protocol::{Report, SiteId};

use crate::error::locked;
use crate::{link, python};

/// How the names of shmlink's own libraries start.
const OURS: [&str; 4] = ["libmpi_abi.so", "libmpi.so", "libmpich.so", "libshmlink_"];
/// The program's frame is seldom deeper than the first, and never than the second.
const DEPTHS: [usize; 2] = [12, 64];
const RTLD_DL_LINKMAP: c_int = 2;

thread_local! {
    static CURRENT: Cell<(&'static str, Option<SiteId>)> = const { Cell::new(("", None)) };
}

static SITES: LazyLock<Mutex<HashMap<Site, SiteId>>> = LazyLock::new(Mutex::default);
/// By return address. `None` is a place in shmlink.
static PLACES: LazyLock<Mutex<HashMap<usize, Option<Place>>>> = LazyLock::new(Mutex::default);

/// Lasts as long as a call. Callbacks make calls within calls.
pub struct Within((&'static str, Option<SiteId>));

impl Within {
    pub fn call(function: &'static str) -> Self {
        Self(CURRENT.replace((function, None)))
    }

    /// For work that an earlier call has put off.
    pub fn earlier(site: SiteId) -> Self {
        Self(CURRENT.replace((function(), Some(site))))
    }

    pub fn is_outermost(&self) -> bool {
        self.0.0.is_empty()
    }
}

impl Drop for Within {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

pub fn function() -> &'static str {
    CURRENT.get().0
}

/// The judge hears of each site once.
pub fn here() -> SiteId {
    let (function, known) = CURRENT.get();
    let id = known.unwrap_or_else(|| {
        let site = Site { function: function.to_owned(), place: python::place().or_else(caller) };
        let mut sites = locked(&SITES);
        let next = SiteId(sites.len() as u32);
        *sites.entry(site).or_insert_with_key(|site| {
            link::tell(&Report::Site(site.clone()));
            next
        })
    });
    CURRENT.set((function, Some(id)));
    id
}

/// The innermost frame that is not shmlink's.
fn caller() -> Option<Place> {
    DEPTHS.into_iter().find_map(|depth| {
        let mut frames = [std::ptr::null_mut(); DEPTHS[1]];
        // SAFETY: the array has room for so many.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr(), depth as c_int) };
        let mut places = locked(&PLACES);
        let mut frames = frames.iter().take(count as usize);
        frames
            .find_map(|&frame| places.entry(frame.addr()).or_insert_with(|| locate(frame)).clone())
    })
}

fn locate(return_address: *mut c_void) -> Option<Place> {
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
        let mut info = std::mem::zeroed();
        libc::dladdr1(return_address, &mut info, &mut loaded, RTLD_DL_LINKMAP);
        let loaded = loaded.cast::<Loaded>().as_ref()?;
        (loaded.bias, Path::new(OsStr::from_bytes(CStr::from_ptr(loaded.name).to_bytes())))
    };
    let object = match name.file_name().map(OsStr::as_bytes) {
        Some(file) if OURS.iter().any(|ours| file.starts_with(ours.as_bytes())) => return None,
        Some(_) => std::path::absolute(name),
        None => std::env::current_exe(),
    };
    // The byte before a return address is in the call.
    let address = (return_address.addr() - bias - 1) as u64;
    Some(Place::Code { object: object.ok()?.into(), address })
}
