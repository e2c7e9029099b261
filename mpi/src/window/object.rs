//! A window, its handle, and what it knows of each member.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use shmlink::Rank;
use shmlink::window::{Flavor, Origin, Run};

use super::epochs::Epochs;
use super::operators;
use super::recent::Recent;
use crate::abi;
use crate::args::Address;
use crate::attributes::Attributes;
use crate::calls::Info;
use crate::error::{Error, Result, error, require};
use crate::sync::{Ref, Registry};
use crate::table::Kind;

static MADE: Registry<Window> = Registry::new(Kind::Window);
static RECENT: Recent<Ref<Window>> = Recent::new();

/// A mapping is aligned to at least this.
const PAGE_BYTES: usize = 4096;
const LINE_BYTES: usize = 64;

/// Evaluates a result of the transport's, with `$origin` as the endpoint of either kind.
macro_rules! on_endpoint {
    (|$origin:ident| $act:expr) => {
        match $crate::runtime::shared() {
            Some(mut shared) => {
                let $origin = &mut shared;
                $crate::runtime::out_of_line(|| $act)
            }
            None => {
                let $origin = &mut *$crate::runtime::plain()?;
                $act.map_err($crate::error::Error::from)
            }
        }
    };
}

pub(crate) use on_endpoint;

pub struct Window {
    pub handle: abi::Win,
    pub memory: shmlink::window::Window,
    pub parts: Box<[Part]>,
    pub epochs: Epochs,
    /// The values of the predefined attributes, to which the program gets pointers.
    pub base: usize,
    pub len: isize,
    pub unit: c_int,
    pub flavor: c_int,
    pub attributes: Attributes,
    pub hints: Mutex<Hints>,
    handler: AtomicUsize,
}

/// A member's memory.
#[derive(Clone, Copy)]
pub struct Part {
    /// The bytes that a displacement counts.
    pub unit: isize,
    /// Where it starts in the transport's data, to be aligned.
    pub padding: usize,
    pub len: usize,
}

/// The hints that the standard defines, with the values that the program has given or else their defaults.
#[derive(Clone)]
pub struct Hints([(&'static str, Vec<u8>); 8]);

impl Hints {
    const APART: &str = "alloc_shared_noncontig";
    const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

    pub fn new(given: &Info) -> Self {
        let defaults = [
            ("no_locks", "false"),
            ("accumulate_ordering", "rar,raw,war,waw"),
            ("accumulate_ops", "same_op_no_op"),
            ("mpi_accumulate_granularity", "0"),
            ("same_size", "false"),
            ("same_disp_unit", "false"),
            (Self::APART, "false"),
            (Self::ALIGNMENT, "1"),
        ];
        Self(defaults.map(|(key, value)| {
            (key, given.get(key.as_bytes()).unwrap_or(value.as_bytes()).to_vec())
        }))
    }

    /// Those that say where the memory lies stay as they were.
    pub fn update(&mut self, given: &Info) {
        for (key, value) in
            self.0.iter_mut().filter(|it| ![Self::APART, Self::ALIGNMENT].contains(&it.0))
        {
            given.get(key.as_bytes()).into_iter().for_each(|new| *value = new.to_vec());
        }
    }

    pub fn to_info(&self) -> Info {
        Info::of(self.0.iter().map(|(key, value)| (key.as_bytes(), &value[..])))
    }

    fn text(&self, key: &str) -> String {
        let value = self.0.iter().find(|it| it.0 == key).map_or(&[][..], |it| &it.1);
        String::from_utf8_lossy(value).trim().to_owned()
    }

    /// The alignment to which this rank must pad its memory.
    fn alignment(&self, flavor: Flavor) -> Result<usize> {
        let (key, text) = (Self::ALIGNMENT, self.text(Self::ALIGNMENT));
        let align = text.parse().ok().filter(|align: &usize| align.is_power_of_two());
        let align =
            align.ok_or_else(|| error!(ERR_ARG, "{key} is {text:?}, not a power of two"))?;
        Ok(match flavor {
            Flavor::Allocated if align > PAGE_BYTES => align,
            Flavor::Shared if self.text(Self::APART) == "true" => align.max(LINE_BYTES),
            _ => 1,
        })
    }
}

pub fn handler_of(handle: abi::Win) -> Option<abi::Errhandler> {
    MADE.inspect(handle.0, Window::handler)
}

#[cold]
fn unknown(handle: abi::Win) -> Error {
    match handle {
        abi::WIN_NULL => error!(ERR_WIN, "the window is MPI_WIN_NULL"),
        _ => error!(ERR_WIN, "{:#x} is no window, or was freed", handle.0),
    }
}

/// Gives the failure to make a window its class.
fn not_made(error: shmlink::Error, flavor: Flavor) -> Error {
    use shmlink::Error as E;
    match error {
        E::TooLong { .. } | E::System(_) => error!(ERR_NO_MEM, "{error}"),
        E::InvalidArgument(_) if flavor == Flavor::Shared => error!(ERR_RMA_SHARED, "{error}"),
        _ => error.into(),
    }
}

impl Window {
    /// The collective call that makes one, in a message space of its own.
    #[allow(unsafe_code)]
    pub fn create(
        space: &shmlink::Communicator,
        flavor: Flavor,
        (base, len, unit): (Address, usize, isize),
        hints: Hints,
    ) -> Result<Ref<Self>> {
        let align = if len > 0 { hints.alignment(flavor)? } else { 1 };
        let own =
            Run { offset: base.get().expose_provenance(), len: len.saturating_add(align - 1) };
        let memory = on_endpoint!(|origin| {
            // SAFETY: the program leaves the memory of a created window to MPI until it frees that.
            Ok::<_, shmlink::Error>(unsafe {
                shmlink::window::Window::new(origin, space, (flavor, own), operators::by_code)
            })
        })?;
        let memory = memory.map_err(|error| not_made(error, flavor))?;
        let start = address_of(&memory, space.rank())?.unwrap_or(own.offset);
        let padding = start.next_multiple_of(align) - start;

        let card =
            [unit as usize, padding, if flavor == Flavor::Dynamic { usize::MAX } else { len }];
        let cards = on_endpoint!(|origin| origin.gather_from(space, bytemuck::bytes_of(&card)))?;
        let part = |card: &Vec<u8>| {
            let card = bytemuck::try_pod_read_unaligned::<[usize; 3]>(card);
            let [unit, padding, len] =
                card.map_err(|_| error!(ERR_OTHER, "the ranks' addresses differ in size"))?;
            Ok(Part { unit: unit as isize, padding, len })
        };
        let parts = cards.iter().map(part).collect::<Result<Box<_>>>()?;
        let handle = abi::Win(MADE.reserve()?);
        let window = Self {
            handle,
            memory,
            epochs: Epochs::new(parts.len()),
            parts,
            base: start + padding,
            len: len as isize,
            unit: unit.try_into().unwrap_or(abi::UNDEFINED),
            flavor: match flavor {
                Flavor::Created => abi::WIN_FLAVOR_CREATE,
                Flavor::Dynamic => abi::WIN_FLAVOR_DYNAMIC,
                Flavor::Allocated => abi::WIN_FLAVOR_ALLOCATE,
                Flavor::Shared => abi::WIN_FLAVOR_SHARED,
            },
            attributes: Attributes::default(),
            hints: hints.into(),
            handler: abi::ERRORS_ARE_FATAL.0.into(),
        };
        MADE.set(handle.0, window);
        Self::get(handle)
    }

    pub fn get(handle: abi::Win) -> Result<Ref<Self>> {
        let window = MADE.get(handle.0).ok_or_else(|| unknown(handle))?;
        RECENT.set(handle.0, || Some(window.clone()));
        Ok(window)
    }

    #[inline(always)]
    pub(super) fn with_recent(
        handle: abi::Win,
        act: impl FnOnce(&Self) -> Option<()>,
    ) -> Option<()> {
        RECENT.with(
            handle.0,
            #[inline(always)]
            |window| if window.handle == handle { act(window) } else { None },
        )
    }

    pub fn free(&self) -> Result {
        self.epochs.check_closed()?;
        self.attributes.delete_all(self.handle.0)?;
        on_endpoint!(|origin| self.memory.free(origin))?;
        RECENT.set(self.handle.0, || None);
        MADE.remove(self.handle.0);
        Ok(())
    }

    #[inline(always)]
    pub fn member(&self, rank: c_int) -> Result<Rank> {
        let size = self.parts.len();
        require!((rank as usize) < size, ERR_RANK, "there is no rank {rank} among {size}");
        Ok(Rank(rank as u32))
    }

    /// Where this process can load and store a member's memory, if it can.
    pub fn pointer_to(&self, member: Rank) -> Result<Option<*mut c_void>> {
        let address = match member == self.memory.members().rank() {
            true => Some(self.base),
            false => address_of(&self.memory, member)?
                .map(|start| start + self.parts[member.0 as usize].padding),
        };
        Ok(address.map(std::ptr::with_exposed_provenance_mut))
    }

    pub fn handler(&self) -> abi::Errhandler {
        abi::Errhandler(self.handler.load(Ordering::Relaxed))
    }

    pub fn set_handler(&self, handler: abi::Errhandler) {
        self.handler.store(handler.0, Ordering::Relaxed);
    }

    /// Makes `error` go to this window's handler.
    pub fn claim(&self, mut error: Error) -> Error {
        error.0.audience = Some((abi::Comm(self.handle.0), self.handler()));
        error
    }
}

fn address_of(memory: &shmlink::window::Window, member: Rank) -> Result<Option<usize>> {
    let mapping = on_endpoint!(|origin| memory.mapping(origin, member))?;
    Ok(mapping.map(|(mapping, start)| mapping.address() + start))
}
