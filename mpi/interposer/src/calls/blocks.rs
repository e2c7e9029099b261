//! How a collective call divides a buffer among its peers.

use crate::abi::{Address, Comm, Datatype, Numbers, Ptr};
use crate::buffer::{self, Buffer};
use crate::error::Result;
use crate::layout::Layout;

/// After the address come the counts, then any displacements, and then the datatypes.
#[derive(Clone, Copy)]
pub enum Blocks {
    /// Every peer has the whole buffer.
    Same(Address, i64, Datatype),
    Even(Address, i64, Datatype),
    Uneven(Address, Numbers, Numbers, Datatype),
    /// Its displacements are in bytes.
    Mixed(Address, Numbers, Numbers, Ptr<Datatype>),
}

impl Blocks {
    /// Errors are raised on `comm`.
    pub(super) fn get(self, index: usize, comm: Comm) -> Result<Buffer> {
        let (count, place, datatype) = match self {
            Self::Same(_, count, datatype) => (count, 0, datatype),
            Self::Even(_, count, datatype) => (count, count.wrapping_mul(index as i64), datatype),
            Self::Uneven(_, counts, places, datatype) => {
                (counts.get(index)?, places.get(index)?, datatype)
            }
            Self::Mixed(_, counts, places, types) => {
                (counts.get(index)?, places.get(index)?, types.at(index).get()?)
            }
        };
        buffer::check((self.address(), count, datatype), comm)?;
        if let Self::Even(address, ..) = self {
            buffer::check_fit((address, place.saturating_add(count), datatype))?;
        }
        let unit = if count == 0 || matches!(self, Self::Mixed(..)) {
            1
        } else {
            Layout::of(datatype)?.extent
        };
        let address = self.address().0.wrapping_add(place.wrapping_mul(unit) as usize);
        Buffer::new((Address(address), count, datatype))
    }

    pub(super) fn address(self) -> Address {
        let (Self::Same(it, ..) | Self::Even(it, ..) | Self::Uneven(it, ..) | Self::Mixed(it, ..)) =
            self;
        it
    }
}
