//! Performance variables, which are the transport's counters, summed over the ranks of the job.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_ulonglong};

use shmlink::{Counters, Rank, Raw};

use super::{Tools, give_index, give_len, item, offer, offer_name, offer_text, tools, typed};
use crate::abi::{self, T_PVAR_CLASS_AGGREGATE, T_PVAR_CLASS_COUNTER, T_PVAR_CLASS_LEVEL};
use crate::args::{Address, In, Out};
use crate::error::{Result, error, require};
use crate::runtime;

/// `MPI_T_PVAR_ALL_HANDLES`.
const ALL_HANDLES: usize = 1;

pub(super) struct Variable {
    name: &'static str,
    class: c_int,
    meaning: &'static str,
    of_peer: fn(&Counters) -> u64,
}

macro_rules! variables {
    ($($name:ident: $class:ident, $meaning:literal;)*) => {
        pub(super) const VARIABLES: &[Variable] = &[$(Variable {
            name: stringify!($name),
            class: $class,
            meaning: $meaning,
            of_peer: |counters| counters.$name as _,
        },)*];
    };
}

variables! {
    messages_sent: T_PVAR_CLASS_COUNTER, "Messages that have gone out whole.";
    bytes_sent: T_PVAR_CLASS_AGGREGATE, "The bytes of the messages that have gone out whole.";
    messages_received: T_PVAR_CLASS_COUNTER, "Messages that have been taken in whole.";
    bytes_received: T_PVAR_CLASS_AGGREGATE, "The bytes of the messages taken in whole.";
    single_copies_sent: T_PVAR_CLASS_COUNTER, "Messages sent straight from buffer to buffer.";
    single_copies_received: T_PVAR_CLASS_COUNTER, "Messages received straight from a buffer.";
    waits: T_PVAR_CLASS_COUNTER, "Sends that could not go out at once.";
    fragments_out: T_PVAR_CLASS_LEVEL, "Fragments that peers have yet to acknowledge.";
}

impl Variable {
    /// A level is always current, and can be neither stopped nor written.
    fn is_level(&self) -> bool {
        self.class == T_PVAR_CLASS_LEVEL
    }

    fn total(&self) -> Result<u64> {
        if runtime::started().is_none() {
            return Ok(0);
        }
        runtime::with(|Raw(endpoint)| {
            let peers = (0..endpoint.size()).map(Rank);
            peers.map(|peer| Ok((self.of_peer)(&endpoint.counters(peer)?))).sum()
        })
    }
}

/// What a handle has counted.
pub(super) struct Meter {
    variable: &'static Variable,
    /// Its value when it was last started, stopped or written.
    value: u64,
    /// The variable's total at that time, if the meter runs.
    since: Option<u64>,
}

pub(super) type Session = BTreeMap<usize, Meter>;

impl Meter {
    /// Brings it up to date, and gives its value.
    fn read(&mut self) -> Result<u64> {
        if let Some(since) = &mut self.since {
            let total = self.variable.total()?;
            self.value = self.value.wrapping_add(total.wrapping_sub(*since));
            *since = total;
        }
        Ok(self.value)
    }

    /// Gives the value that it had.
    fn replace(&mut self, value: u64) -> Result<u64> {
        require!(!self.variable.is_level(), T_ERR_PVAR_NO_WRITE, "a level cannot be written");
        self.read().inspect(|_| self.value = value)
    }

    fn switch(&mut self, is_on: bool) -> Result {
        require!(!self.variable.is_level(), T_ERR_PVAR_NO_STARTSTOP, "a level is always on");
        if is_on != self.since.is_some() {
            self.read()?;
            self.since = is_on.then(|| self.variable.total()).transpose()?;
        }
        Ok(())
    }
}

impl Tools {
    fn session(&mut self, handle: usize) -> Result<&mut Session> {
        let unknown = || error!(T_ERR_INVALID_SESSION, "{handle:#x} is no session");
        self.sessions.get_mut(&handle).ok_or_else(unknown)
    }

    fn meter(&mut self, session: usize, handle: usize) -> Result<&mut Meter> {
        let unknown = || error!(T_ERR_INVALID_HANDLE, "{handle:#x} is no handle of the session");
        self.session(session)?.get_mut(&handle).ok_or_else(unknown)
    }
}

/// Acts on one meter, or on all of the session's that can be changed.
fn change(session: usize, handle: usize, act: impl Fn(&mut Meter) -> Result) -> Result {
    let mut tools = tools()?;
    if handle != ALL_HANDLES {
        return act(tools.meter(session, handle)?);
    }
    tools.session(session)?.values_mut().filter(|it| !it.variable.is_level()).try_for_each(act)
}

pub fn t_pvar_get_num(count: Out<c_int>) -> Result {
    give_len(VARIABLES.len(), count)
}

pub fn t_pvar_get_index(name: In<c_char>, class: c_int, index: Out<c_int>) -> Result {
    // No name has a null character.
    give_index(
        VARIABLES.iter().map(|it| if it.class == class { it.name } else { "\0" }),
        name,
        index,
    )
}

pub fn t_pvar_get_info(
    index: c_int,
    name: Out<c_char>,
    name_len: Out<c_int>,
    verbosity: Out<c_int>,
    class: Out<c_int>,
    datatype: Out<abi::Datatype>,
    enumeration: Out<usize>,
    text: Out<c_char>,
    text_len: Out<c_int>,
    binding: Out<c_int>,
    is_read_only: Out<c_int>,
    is_continuous: Out<c_int>,
    is_atomic: Out<c_int>,
) -> Result {
    let variable = item(VARIABLES, index)?;
    offer_name(variable.name, name, name_len);
    offer_text(variable.meaning, text, text_len);
    offer(verbosity, abi::T_VERBOSITY_USER_BASIC);
    offer(class, variable.class);
    offer(datatype, abi::UNSIGNED_LONG_LONG);
    offer(enumeration, 0);
    offer(binding, abi::T_BIND_NO_OBJECT);
    offer(is_read_only, variable.is_level().into());
    offer(is_continuous, variable.is_level().into());
    offer(is_atomic, (!variable.is_level()).into());
    Ok(())
}

pub fn t_pvar_session_create(session: Out<usize>) -> Result {
    let mut tools = tools()?;
    let handle = tools.new_handle();
    session.set(handle).map(|()| _ = tools.sessions.insert(handle, Session::new()))
}

pub fn t_pvar_session_free(session: Out<usize>) -> Result {
    let mut tools = tools()?;
    tools.session(session.get()?)?;
    tools.sessions.remove(&session.get()?);
    session.set(0)
}

pub fn t_pvar_handle_alloc(
    session: usize,
    index: c_int,
    _: Address,
    out: Out<usize>,
    count: Out<c_int>,
) -> Result {
    let (variable, mut tools) = (item(VARIABLES, index)?, tools()?);
    let (handle, session) = (tools.new_handle(), tools.session(session)?);
    out.check().and_then(|()| count.set(1))?;
    session.insert(handle, Meter { variable, value: 0, since: variable.is_level().then_some(0) });
    out.set(handle)
}

pub fn t_pvar_handle_free(session: usize, handle: Out<usize>) -> Result {
    let mut tools = tools()?;
    tools.meter(session, handle.get()?)?;
    tools.session(session)?.remove(&handle.get()?);
    handle.set(0)
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result {
    change(session, handle, |meter| meter.switch(true))
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result {
    change(session, handle, |meter| meter.switch(false))
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result {
    change(session, handle, |meter| meter.replace(0).map(drop))
}

pub fn t_pvar_read(session: usize, handle: usize, buffer: Address) -> Result {
    typed::<c_ulonglong>(buffer).set(tools()?.meter(session, handle)?.read()?)
}

pub fn t_pvar_write(session: usize, handle: usize, buffer: Address) -> Result {
    tools()?.meter(session, handle)?.replace(typed::<c_ulonglong>(buffer).get()?).map(drop)
}

pub fn t_pvar_readreset(session: usize, handle: usize, buffer: Address) -> Result {
    let mut tools = tools()?;
    let meter = tools.meter(session, handle)?;
    typed::<c_ulonglong>(buffer).set_with(|| meter.replace(0))
}
