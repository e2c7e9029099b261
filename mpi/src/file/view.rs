//! Which bytes of a file a rank sees. A *place* counts only those, and an *offset* all of the file's.

use std::ops::Range;
use std::sync::Arc;

use super::Representation;
use crate::abi;
use crate::datatype::{Cursor, Datatype, Layout, Order};
use crate::error::{Result, error, require};
use crate::sync::Ref;

pub struct View {
    pub displacement: isize,
    pub etype: Ref<Datatype>,
    pub filetype: Ref<Datatype>,
    pub representation: Arc<Representation>,
    /// The filetype as the file stores it, which repeats without end.
    tile: Arc<Layout>,
    order: Order,
    /// The stored bytes of an elementary type, in which file pointers count.
    pub unit: usize,
}

fn order_of(name: &str, layout: &Layout, is_writable: bool) -> Result<Order> {
    let order = layout.order();
    require!(layout.true_bounds.start >= 0, ERR_IO, "the {name} has a negative displacement");
    require!(order != Order::Falling, ERR_IO, "the displacements of the {name} decrease");
    let may_overlap = !is_writable || order == Order::Rising;
    require!(may_overlap, ERR_IO, "the {name} overlaps itself, and the file is open for writing");
    Ok(order)
}

impl View {
    pub fn of_bytes() -> Result<Self> {
        Self::new(0, [abi::BYTE; 2], Representation::named(b"native")?, true)
    }

    pub fn new(
        displacement: i64,
        [etype, filetype]: [abi::Datatype; 2],
        representation: Arc<Representation>,
        is_writable: bool,
    ) -> Result<Self> {
        let offset = isize::try_from(displacement).ok().filter(|&offset| offset >= 0);
        let displacement =
            offset.ok_or_else(|| error!(ERR_ARG, "{displacement} is no displacement"))?;
        let (etype, filetype) = (Datatype::committed(etype)?, Datatype::committed(filetype)?);
        let (element, tile) = (representation.layout(&etype)?, representation.layout(&filetype)?);
        order_of("etype", &element, is_writable)?;
        let (order, unit) = (order_of("filetype", &tile, is_writable)?, element.size.max(1));
        require!(tile.extent() >= 0, ERR_IO, "the filetype has a negative extent");
        require!(tile.size % unit == 0, ERR_TYPE, "the filetype is no whole number of etypes");
        Ok(Self { displacement, etype, filetype, representation, tile, order, unit })
    }

    pub fn is_empty(&self) -> bool {
        self.tile.size == 0
    }

    /// The places of `len` bytes from the elementary type at `position` on.
    pub fn places(&self, position: i64, len: usize) -> Result<Range<usize>> {
        require!(position >= 0, ERR_ARG, "the offset {position} is negative");
        let places = || {
            let start = usize::try_from(position).ok()?.checked_mul(self.unit)?;
            let end = isize::try_from(start.checked_add(len)?).ok()? as usize;
            let tiles = end.checked_div(self.tile.size).unwrap_or(0) as isize;
            let last = tiles.checked_mul(self.tile.extent())?.checked_add(self.displacement)?;
            last.checked_add(self.tile.true_bounds.end).map(|_| start..end)
        };
        places().ok_or_else(|| error!(ERR_ARG, "the access at {position} exceeds a file's offsets"))
    }

    /// Gives the runs of the file from `place` on.
    pub fn cursor(&self, place: usize) -> Cursor<'_> {
        Cursor::new(&self.tile, self.displacement, usize::MAX, place)
    }

    pub fn offset_of(&self, place: usize) -> isize {
        self.cursor(place).next_run(1).map_or(self.displacement, |(offset, _)| offset)
    }

    /// The offsets that some places, of which there is at least one, lie within. `None` unless each
    /// lies after the one before it.
    pub fn span(&self, places: &Range<usize>) -> Option<Range<isize>> {
        let (Layout { size, true_bounds, .. }, last) = (&*self.tile, places.end - 1);
        let tiles_rise =
            true_bounds.len() <= self.tile.extent() as usize || places.start / size == last / size;
        (self.order == Order::Rising && tiles_rise)
            .then(|| self.offset_of(places.start)..self.offset_of(last) + 1)
    }

    /// The first of some rising `places` that is at `offset` or later, or else their end.
    pub fn first_from(&self, offset: isize, places: Range<usize>) -> usize {
        first_in(places, |place| self.offset_of(place) >= offset)
    }

    /// The position of the first elementary type that starts beyond a file of `size` bytes.
    pub fn end(&self, size: i64) -> i64 {
        let is_beyond = |position| {
            let places = self.places(position as i64, 0);
            places.ok().is_none_or(|places| self.offset_of(places.start) as i64 >= size)
        };
        let repeats = !self.is_empty() && self.tile.extent() > 0;
        first_in(
            0..if repeats { isize::MAX as usize } else { self.tile.size / self.unit },
            is_beyond,
        ) as i64
    }
}

/// A binary search.
fn first_in(mut range: Range<usize>, is_reached: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        range = if is_reached(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.start
}
