//! Every byte that crosses between processes: where it lies, and what it means.
//!
//! All of it is little-endian 32-bit words, with no pointer, `usize` or padding chosen by a
//! compiler, so processes of any word size and byte order agree. The functions here are pure, and
//! those that decode accept any input. `docs/layout.md` draws the same in tables.

mod access;
mod batch;
mod cursor;
mod extent;
mod half;
mod pack;
mod packet;
mod ready;
mod ring;
mod slot;
mod ticket;

pub use access::{ByteRequest, Reply, RmaRequest, Run};
pub use batch::Batch;
pub use cursor::Cursor;
pub use extent::Extent;
pub use half::{Farewell, Geometry, Nap, Wants};
pub use pack::{Reader, Writer, pack, unpack};
pub use packet::{
    Abort, BadPacket, Greeting, Hello, MAX_WINDOW, Packet, Purpose, Refusal, Terms, VERSION,
};
pub use ready::{Invite, ReadyToSend, Traits};
pub use ring::{Opening, PartEntry, RingLayout, RingNews, RingStage};
pub use slot::{Descriptor, Form, Head, Header, Kind, Slot};
pub use ticket::{AckStatus, Ticket};
