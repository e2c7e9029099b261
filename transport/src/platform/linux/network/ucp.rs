//! The part of UCX's interface that is used here, loaded at run time.
//!
//! UCX reads and writes only those fields of a structure that its mask names, and adds new ones at
//! the end. So each is declared up to the last field that is used.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use libloading::Library;

const NAME: &str = "libucp.so.0";
/// The oldest release that has been tried.
pub(super) const VERSION: (c_uint, c_uint) = (1, 13);

/// A context, a worker, an endpoint or a request.
pub(super) type Handle = *mut c_void;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(i8);

impl Status {
    pub(super) const OK: Self = Self(0);
    pub(super) const IN_PROGRESS: Self = Self(1);
    pub(super) const NO_RESOURCE: Self = Self(-2);
}

/// What a call that does not block returns: a request, or a status in its place.
#[repr(transparent)]
pub(super) struct Started(Handle);

impl Started {
    /// The request, if the operation has not yet ended.
    pub(super) fn request(self) -> Result<Option<Handle>, Status> {
        match self.0.addr() as isize {
            0 => Ok(None),
            code @ -100..0 => Err(Status(code as i8)),
            _ => Ok(Some(self.0)),
        }
    }
}

#[repr(C)]
pub(super) struct ContextParams {
    mask: u64,
    features: u64,
}

impl ContextParams {
    /// Wake-ups and active messages.
    pub(super) const USED: Self = Self { mask: 1, features: 1 << 4 | 1 << 6 };
}

#[repr(C)]
pub(super) struct WorkerParams {
    mask: u64,
    thread_mode: c_int,
}

impl WorkerParams {
    /// Any thread may call, one at a time.
    pub(super) const SERIALIZED: Self = Self { mask: 1, thread_mode: 1 };
}

#[repr(C)]
pub(super) struct WorkerAttributes {
    mask: u64,
    thread_mode: c_int,
    address_flags: u32,
    pub(super) address: *mut u8,
    pub(super) address_len: usize,
}

impl WorkerAttributes {
    /// Asks for the address, with network devices only.
    pub(super) const ADDRESS: Self = Self {
        mask: 1 << 1 | 1 << 2,
        thread_mode: 0,
        address_flags: 1,
        address: ptr::null_mut(),
        address_len: 0,
    };
}

pub(super) type OnFailure = unsafe extern "C" fn(*mut c_void, Handle, Status);

#[repr(C)]
pub(super) struct EndpointParams {
    mask: u64,
    address: *const u8,
    error_mode: c_int,
    on_failure: OnFailure,
    argument: *mut c_void,
}

impl EndpointParams {
    /// An endpoint whose requests all end, and that calls `on_failure`, if its peer fails.
    pub(super) fn new(address: &[u8], on_failure: OnFailure, argument: *mut c_void) -> Self {
        Self { mask: 0b111, address: address.as_ptr(), error_mode: 1, on_failure, argument }
    }
}

/// The attributes of an active message that has arrived.
#[repr(C)]
pub(super) struct Arrival(u64);

impl Arrival {
    /// Whether only its announcement has come, so that its data are not its bytes.
    pub(super) fn is_rendezvous(&self) -> bool {
        self.0 & 1 << 17 != 0
    }
}

pub(super) type OnMessage =
    unsafe extern "C" fn(*mut c_void, *const u8, usize, *const u8, usize, &Arrival) -> Status;

#[repr(C)]
pub(super) struct HandlerParams {
    mask: u64,
    id: c_uint,
    flags: u32,
    on_message: OnMessage,
    argument: *mut c_void,
}

impl HandlerParams {
    /// A handler of whole messages.
    pub(super) fn new(id: c_uint, on_message: OnMessage, argument: *mut c_void) -> Self {
        Self { mask: 0b1111, id, flags: 1, on_message, argument }
    }
}

#[repr(C)]
pub(super) struct RequestParams {
    mask: u32,
    flags: u32,
    /// The memory type is among these, and 0 is the host's.
    zeros: [u64; 12],
}

impl RequestParams {
    /// A send from the host's memory that needs no answer from the receiver.
    pub(super) const EAGER: Self = Self { mask: 1 << 4 | 1 << 6, flags: 1 << 1, zeros: [0; 12] };
    /// The same, which ends within the call or gives [`Status::NO_RESOURCE`].
    pub(super) const AT_ONCE: Self = Self { mask: Self::EAGER.mask | 1 << 18, ..Self::EAGER };
    /// A close that does not wait for the peer.
    pub(super) const FORCE: Self = Self { mask: 1 << 4, flags: 1, zeros: [0; 12] };
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// UCX's functions. The library is never unloaded.
        pub(super) struct Ucp {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Ucp {
            fn find(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is that of the function's declaration in UCX's headers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library }) }
            }
        }
    };
}

functions! {
    ucs_status_string(Status) -> *const c_char;
    ucp_get_version(&mut c_uint, &mut c_uint, &mut c_uint);
    ucp_config_read(*const c_char, *const c_char, &mut Handle) -> Status;
    ucp_config_modify(Handle, *const c_char, *const c_char) -> Status;
    ucp_config_release(Handle);
    ucp_init_version(c_uint, c_uint, &ContextParams, Handle, &mut Handle) -> Status;
    ucp_cleanup(Handle);
    ucp_worker_create(Handle, &WorkerParams, &mut Handle) -> Status;
    ucp_worker_destroy(Handle);
    ucp_worker_query(Handle, &mut WorkerAttributes) -> Status;
    ucp_worker_release_address(Handle, *mut u8);
    ucp_worker_set_am_recv_handler(Handle, &HandlerParams) -> Status;
    ucp_worker_get_efd(Handle, &mut c_int) -> Status;
    ucp_worker_arm(Handle) -> Status;
    ucp_worker_progress(Handle) -> c_uint;
    ucp_ep_create(Handle, &EndpointParams, &mut Handle) -> Status;
    ucp_ep_close_nbx(Handle, &RequestParams) -> Started;
    ucp_am_send_nbx(Handle, c_uint, *const u8, usize, *const u8, usize, &RequestParams) -> Started;
    ucp_request_check_status(Handle) -> Status;
    ucp_request_free(Handle);
}

impl Ucp {
    /// Loads the library, once. An error is a text for people.
    pub(super) fn get() -> Result<&'static Self, String> {
        static UCP: OnceLock<Result<Ucp, String>> = OnceLock::new();
        let load = || {
            // SAFETY: UCX's initialisers set up only its own state, and the handlers of signals.
            keeping_signals(|| unsafe { Library::new(NAME) }).and_then(Self::find).map_err(|why| {
                format!(
                    "UCX {}.{} or later cannot be loaded ({why}): install the package libucx0 \
                     (Debian, Ubuntu) or ucx (Fedora, conda-forge)",
                    VERSION.0, VERSION.1
                )
            })
        };
        UCP.get_or_init(load).as_ref().map_err(String::clone)
    }

    /// Its major and minor number.
    pub(super) fn version(&self) -> (c_uint, c_uint) {
        let (mut major, mut minor, mut release) = (0, 0, 0);
        // SAFETY: it only writes the three numbers.
        unsafe { (self.ucp_get_version)(&mut major, &mut minor, &mut release) };
        (major, minor)
    }

    /// `action` completes the words "UCX cannot ...".
    pub(super) fn check(&self, action: &str, status: Status) -> Result<(), String> {
        if status == Status::OK {
            return Ok(());
        }
        // SAFETY: every status has a text, which is static and ends with a zero.
        let why = unsafe { CStr::from_ptr((self.ucs_status_string)(status)) };
        Err(format!("UCX cannot {action}: {}", why.to_string_lossy()))
    }
}

/// Undoes what `load` does to the signals that UCX takes for its debugging, which are the
/// program's. Only the environment could tell it not to, and threads make that unsafe to change.
fn keeping_signals<T>(load: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGHUP, libc::SIGILL, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE];
    let actions = signals.map(|signal| {
        // SAFETY: zeros are a valid action, and the call only writes the current one over it.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    });
    let loaded = load();
    for (signal, action) in signals.into_iter().zip(actions) {
        // SAFETY: this is the action that the signal had a moment ago.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    loaded
}
