//! One-sided access by frames.
//!
//! | file | job |
//! | --- | --- |
//! | `windows` | this rank's memory, as peers reach it |
//! | `retired` | what is left of it for peers to read |
//! | `origin` | this rank's requests, and what its calls wait for |

mod origin;
mod retired;
mod windows;

pub(crate) use origin::Await;
pub(super) use origin::Origin;
pub(crate) use retired::{Retired, Retiring};
pub(super) use windows::Windows;
pub(crate) use windows::{OwnPart, Serve};
