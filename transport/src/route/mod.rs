//! Transports, and the choice of one for each peer.

mod loopback;
#[cfg(feature = "ucx")]
pub mod network;
pub mod reliable;
mod shared_memory;
mod table;
mod transport;

pub use crate::layout::{AckStatus, Farewell, Header, Kind, Terms};
pub use crate::link::{Body, Look, Sent, Sink, Token, Usage, Verdict};
pub use reliable::Reliable;
pub use table::{Route, Routes, Wiring, Wrapper};
pub use transport::{Local, MAX_OVERHEAD, Profile, Transport};
