//! Making and freeing windows, and what a program attaches to them.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use shmlink::Rank;
use shmlink::window::{Flavor, Run};

use crate::abi;
use crate::args::{Address, In, Number, Numbers, Out};
use crate::attributes::{Holder, Key};
use crate::calls::attributes::{get_attribute, get_name, set_name};
use crate::calls::communicators::private_space;
use crate::calls::groups::give_group;
use crate::calls::info::Info;
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::handlers;
use crate::sync::{Ref, lock};
use crate::window::{Hints, Window, on_endpoint};

pub use crate::calls::errors::comm_create_errhandler as win_create_errhandler;

fn size_of_memory(len: isize) -> Result<usize> {
    usize::try_from(len).map_err(|_| error!(ERR_SIZE, "{len} is not a size"))
}

fn check_base(base: Address, len: usize) -> Result {
    require!(base != Address::NULL || len == 0, ERR_BASE, "the memory is null");
    Ok(())
}

fn create(
    flavor: Flavor,
    (base, len, unit): (Address, isize, i64),
    (hints, comm): (abi::Info, abi::Comm),
    new: Out<abi::Win>,
) -> Result<Ref<Window>> {
    let (comm, hints) = (Communicator::get(comm)?, Hints::new(&Info::hints(hints)?));
    comm.require_intra().and(new.check())?;
    let len = size_of_memory(len)?;
    require!(unit > 0, ERR_DISP, "the unit of displacements is {unit}");
    if flavor == Flavor::Created {
        check_base(base, len)?;
    }
    let window = Window::create(&private_space(&comm)?, flavor, (base, len, unit as isize), hints)?;
    new.set(window.handle).map(|()| window)
}

pub fn win_create(
    base: Address,
    len: isize,
    unit: Number,
    hints: abi::Info,
    comm: abi::Comm,
    new: Out<abi::Win>,
) -> Result {
    create(Flavor::Created, (base, len, unit.value), (hints, comm), new).map(drop)
}

pub fn win_create_dynamic(hints: abi::Info, comm: abi::Comm, new: Out<abi::Win>) -> Result {
    create(Flavor::Dynamic, (Address::NULL, 0, 1), (hints, comm), new).map(drop)
}

macro_rules! allocating {
    ($($name:ident $flavor:ident),*) => {$(
        pub fn $name(
            len: isize, unit: Number, hints: abi::Info, comm: abi::Comm, base: Address, new: Out<abi::Win>,
        ) -> Result {
            base.set(ptr::null_mut())?;
            let window = create(Flavor::$flavor, (Address::NULL, len, unit.value), (hints, comm), new)?;
            base.set(ptr::with_exposed_provenance_mut(window.base))
        }
    )*};
}

allocating!(win_allocate Allocated, win_allocate_shared Shared);

pub fn win_free(handle: Out<abi::Win>) -> Result {
    let window = Window::get(handle.get()?)?;
    window.free().map_err(|error| window.claim(error))?;
    handle.set(abi::WIN_NULL)
}

fn dynamic(handle: abi::Win) -> Result<Ref<Window>> {
    let window = Window::get(handle)?;
    require!(window.flavor == abi::WIN_FLAVOR_DYNAMIC, ERR_RMA_FLAVOR, "the window is not dynamic");
    Ok(window)
}

#[allow(unsafe_code)]
pub fn win_attach(window: abi::Win, base: Address, len: isize) -> Result {
    let (window, len) = (dynamic(window)?, size_of_memory(len)?);
    check_base(base, len)?;
    let range = Run { offset: base.get().expose_provenance(), len };
    // SAFETY: the program leaves the memory to MPI until it detaches that.
    let attached = on_endpoint!(|origin| unsafe { window.memory.attach(origin, range) });
    attached.map_err(|error| error!(ERR_RMA_ATTACH, "{}", error.0.why))
}

pub fn win_detach(window: abi::Win, base: Address) -> Result {
    let detached = dynamic(window)?.memory.detach(base.get().addr());
    detached.map_err(|error| error!(ERR_RMA_ATTACH, "{error}"))
}

/// Memory that this process cannot load and store has the size 0, and such memory is null.
pub fn win_shared_query(
    window: abi::Win,
    rank: c_int,
    len: Out<isize>,
    unit: Numbers,
    base: Address,
) -> Result {
    let window = Window::get(window)?;
    require!(window.flavor != abi::WIN_FLAVOR_DYNAMIC, ERR_RMA_FLAVOR, "the window is dynamic");
    let first = || Rank(window.parts.iter().position(|part| part.len > 0).unwrap_or(0) as u32);
    let member = if rank == abi::PROC_NULL { first() } else { window.member(rank)? };
    let (part, pointer) = (window.parts[member.0 as usize], window.pointer_to(member)?);
    len.set(pointer.map_or(0, |_| part.len as isize))?;
    unit.set(part.unit as i64)?;
    base.set(pointer.filter(|_| part.len > 0).unwrap_or(ptr::null_mut()))
}

pub fn win_get_group(window: abi::Win, group: Out<abi::Group>) -> Result {
    give_group(Window::get(window)?.memory.members().group().clone(), group)
}

pub fn win_set_info(window: abi::Win, hints: abi::Info) -> Result {
    lock(&Window::get(window)?.hints).update(&Info::hints(hints)?);
    Ok(())
}

pub fn win_get_info(window: abi::Win, hints: Out<abi::Info>) -> Result {
    let used = lock(&Window::get(window)?.hints).to_info();
    hints.set_with(|| used.create())
}

pub fn win_set_name(window: abi::Win, name: In<c_char>) -> Result {
    set_name(&Window::get(window)?.attributes, name)
}

pub fn win_get_name(window: abi::Win, text: Out<c_char>, len: Out<c_int>) -> Result {
    match window {
        abi::WIN_NULL => get_name(b"MPI_WIN_NULL", text, len),
        _ => get_name(&lock(&Window::get(window)?.attributes.name), text, len),
    }
}

pub fn win_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<c_int>,
    state: Address,
) -> Result {
    key.set_with(|| Key::create(Holder::Window, copy, delete, state))
}

pub fn win_free_keyval(key: Out<c_int>) -> Result {
    Key::get(key.get()?, Holder::Window)?.free()?;
    key.set(abi::KEYVAL_INVALID)
}

pub fn win_set_attr(window: abi::Win, key: c_int, value: Address) -> Result {
    Window::get(window)?.attributes.set(window.0, Key::get(key, Holder::Window)?, value)
}

pub fn win_delete_attr(window: abi::Win, key: c_int) -> Result {
    Window::get(window)?.attributes.delete(window.0, &Key::get(key, Holder::Window)?)
}

pub fn win_get_attr(window: abi::Win, key: c_int, value: Address, flag: Out<c_int>) -> Result {
    let window = Window::get(window)?;
    let predefined: *const c_void = match key {
        abi::WIN_BASE => ptr::with_exposed_provenance(window.base),
        abi::WIN_SIZE => ptr::from_ref(&window.len).cast(),
        abi::WIN_DISP_UNIT => ptr::from_ref(&window.unit).cast(),
        abi::WIN_CREATE_FLAVOR => ptr::from_ref(&window.flavor).cast(),
        abi::WIN_MODEL => ptr::from_ref::<c_int>(const { &abi::WIN_UNIFIED }).cast(),
        _ => return get_attribute(&window.attributes, (key, Holder::Window), value, flag),
    };
    value.set(predefined.cast_mut())?;
    flag.set(1)
}

pub fn win_set_errhandler(window: abi::Win, handler: abi::Errhandler) -> Result {
    let window = Window::get(window)?;
    handlers::check(handler).map(|()| window.set_handler(handler))
}

pub fn win_get_errhandler(window: abi::Win, handler: Out<abi::Errhandler>) -> Result {
    handler.set(Window::get(window)?.handler())
}

pub fn win_call_errhandler(window: abi::Win, code: c_int) -> Result {
    Window::get(window)?;
    let text = handlers::describe(code).unwrap_or_default();
    let mut raised =
        Error::new(code, format_args!("the program raised it: {}", text.escape_ascii()));
    raised.0.is_asked_for = true;
    Err(raised)
}
