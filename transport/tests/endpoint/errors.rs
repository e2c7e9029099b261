//! Errors, for callers that only need their class.

use std::io;

use shmlink::{Any, ErrorKind, SystemError, Tag};

use crate::*;

#[test]
fn an_error_has_a_kind_and_comes_back_out_of_an_io_error() {
    let mut endpoint = alone("");
    let errors = [
        endpoint.recv(Any, Any).unwrap_err(),
        endpoint.send(Rank(9), Tag(0), b"").unwrap_err(),
        Error::Timeout,
        Error::WouldBlock,
        Error::Interrupted,
        SystemError::new("test", libc::ENOMEM).into(),
    ];
    let kinds = [
        (ErrorKind::Deadlock, io::ErrorKind::Deadlock),
        (ErrorKind::InvalidInput, io::ErrorKind::InvalidInput),
        (ErrorKind::Timeout, io::ErrorKind::TimedOut),
        (ErrorKind::WouldBlock, io::ErrorKind::WouldBlock),
        (ErrorKind::Interrupted, io::ErrorKind::Other),
        (ErrorKind::System, io::ErrorKind::OutOfMemory),
    ];
    for (error, kinds) in errors.into_iter().zip(kinds) {
        let converted = io::Error::from(error.clone());
        assert_eq!((error.kind(), converted.kind()), kinds);
        assert_eq!(converted.to_string(), error.to_string());
        assert_eq!(converted.downcast::<Error>().unwrap(), error);
    }
}
