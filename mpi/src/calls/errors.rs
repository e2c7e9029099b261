//! Error handlers, classes, codes and strings.

use std::ffi::{c_char, c_int};

use crate::abi;
use crate::args::{In, Out};
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::handlers::{self, ADDED, Added};
use crate::sync::lock;

pub fn comm_create_errhandler(
    function: Option<abi::ErrorFunction>,
    handler: Out<abi::Errhandler>,
) -> Result {
    handler.set(handlers::create(function.ok_or_else(|| error!(ERR_ARG, "the function is null"))?)?)
}

pub fn comm_set_errhandler(comm: abi::Comm, handler: abi::Errhandler) -> Result {
    let comm = Communicator::local(comm)?;
    handlers::check(handler).map(|()| comm.set_handler(handler))
}

pub fn comm_get_errhandler(comm: abi::Comm, handler: Out<abi::Errhandler>) -> Result {
    handler.set(Communicator::local(comm)?.handler())
}

pub fn comm_call_errhandler(comm: abi::Comm, code: c_int) -> Result {
    Communicator::local(comm).and_then(|_| Err(raised(code)))
}

/// An error that the program raises itself.
pub fn raised(code: c_int) -> Error {
    let text = handlers::describe(code).unwrap_or_default();
    let mut raised =
        Error::new(code, format_args!("the program raised it: {}", text.escape_ascii()));
    raised.0.is_asked_for = true;
    raised
}

pub fn errhandler_free(handler: Out<abi::Errhandler>) -> Result {
    handlers::check(handler.get()?)?;
    handler.set(abi::ERRHANDLER_NULL)
}

pub fn error_class(code: c_int, class: Out<c_int>) -> Result {
    class.set(handlers::class_of(code)?)
}

pub fn error_string(code: c_int, text: Out<c_char>, len: Out<c_int>) -> Result {
    len.set(text.set_text(&handlers::describe(code)?, abi::MAX_ERROR_STRING)?)
}

pub fn add_error_class(class: Out<c_int>) -> Result {
    class.set_with(|| Ok(handlers::add(None)))
}

pub fn add_error_code(class: c_int, code: Out<c_int>) -> Result {
    require!(handlers::class_of(class)? == class, ERR_ARG, "{class} is a code, and not a class");
    code.set_with(|| Ok(handlers::add(Some(class))))
}

fn with_added<T>(code: c_int, act: impl FnOnce(&mut Added) -> T) -> Result<T> {
    let outcome = lock(&ADDED).get_mut(&code).map(act);
    outcome.ok_or_else(|| error!(ERR_ARG, "the program has added no error code {code}"))
}

pub fn add_error_string(code: c_int, text: In<c_char>) -> Result {
    let (text, most) = (text.text()?, abi::MAX_ERROR_STRING as usize - 1);
    require!(text.len() <= most, ERR_ARG, "an error string has at most {most} bytes");
    with_added(code, |added| added.text = text.to_vec())
}

pub fn remove_error_string(code: c_int) -> Result {
    with_added(code, |added| added.text.clear())
}

fn check_has_no_string(code: c_int) -> Result {
    require!(
        with_added(code, |added| added.text.is_empty())?,
        ERR_ARG,
        "{code} still has a string"
    );
    Ok(())
}

pub fn remove_error_code(code: c_int) -> Result {
    require!(with_added(code, |added| added.class)? != code, ERR_ARG, "{code} is a class");
    check_has_no_string(code)?;
    let mut all = lock(&ADDED);
    let class = all.remove(&code).and_then(|removed| all.get_mut(&removed.class));
    class.into_iter().for_each(|class| class.codes -= 1);
    Ok(())
}

pub fn remove_error_class(class: c_int) -> Result {
    require!(with_added(class, |added| added.class)? == class, ERR_ARG, "{class} is not a class");
    check_has_no_string(class)?;
    require!(with_added(class, |it| it.codes)? == 0, ERR_ARG, "the class {class} still has codes");
    lock(&ADDED).remove(&class);
    Ok(())
}
