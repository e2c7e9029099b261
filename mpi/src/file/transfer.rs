//! One read or write, between a buffer of the program's and some places of a view.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Direction, Disk, File, View};
use crate::abi;
use crate::args::Address;
use crate::datatype::{Cursor, Data};
use crate::error::{Result, error, require};

/// The most that is packed, converted or read ahead at once.
const STAGING_BYTES: usize = 1 << 20;
/// Copying so many bytes costs about as much as a system call.
pub(super) const CALL_BYTES: usize = 4096;

pub struct Transfer<'a> {
    file: &'a File,
    direction: Direction,
    pub(super) view: Arc<View>,
    buffer: Address,
    pub(super) data: Data,
    /// The bytes that the data has in the file.
    len: usize,
    /// How many of those have been moved.
    moved: usize,
    /// The same in packed bytes of memory, which a status counts.
    pub packed_moved: usize,
}

impl<'a> Transfer<'a> {
    pub fn new(
        file: &'a File,
        direction: Direction,
        (buffer, count, datatype): (Address, i64, abi::Datatype),
    ) -> Result<Self> {
        let (view, data) = (file.view(), Data::new(buffer, count, datatype)?);
        file.check_allows(direction)?;
        let len = view.representation.layout(&data.of)?.size.checked_mul(data.count);
        let len = len.filter(|&len| len <= isize::MAX as usize);
        let len = len.ok_or_else(|| error!(ERR_COUNT, "{count} such items exceed a file"))?;
        require!(len % view.unit == 0, ERR_TYPE, "the data is no whole number of etypes");
        let has_room = len == 0 || direction == Direction::Read || !view.is_empty();
        require!(has_room, ERR_IO, "the view has no bytes to write to");
        let len = if view.is_empty() { 0 } else { len };
        Ok(Self { file, direction, view, buffer, data, len, moved: 0, packed_moved: 0 })
    }

    /// Its length in elementary types.
    pub fn units(&self) -> i64 {
        (self.len / self.view.unit) as i64
    }

    pub fn units_moved(&self) -> i64 {
        (self.moved / self.view.unit) as i64
    }

    pub(super) fn places(&self, position: i64) -> Result<Range<usize>> {
        self.view.places(position, self.len)
    }

    /// For native data that others have written.
    pub(super) fn set_complete(&mut self) {
        (self.moved, self.packed_moved) = (self.len, self.len);
    }

    /// Moves the data to or from the view, from the elementary type at `position` on.
    pub fn run(&mut self, position: i64) -> Result {
        let (places, file) = (self.places(position)?, self.file);
        if places.is_empty() {
            return Ok(());
        }
        if !file.is_atomic.load(Ordering::Relaxed) {
            return self.run_unlocked(places.start);
        }
        let span = self.view.span(&places).unwrap_or(0..isize::MAX);
        file.disk.locked(span, self.direction, || self.run_unlocked(places.start))
    }

    fn run_unlocked(&mut self, place: usize) -> Result {
        let view = self.view.clone();
        let mut stream = Stream { disk: &self.file.disk, cursor: view.cursor(place), moved: 0 };
        let outcome = if view.representation.is_native() {
            let outcome = self.copy(&mut stream);
            self.packed_moved = stream.moved;
            outcome
        } else {
            self.convert(&mut stream)
        };
        self.moved = stream.moved;
        outcome
    }

    fn copy(&self, stream: &mut Stream) -> Result {
        let Self { data, len, direction, .. } = self;
        match direction {
            Direction::Read => data.bytes_mut().map(|bytes| stream.read(bytes).map(drop)),
            Direction::Write => data.bytes().map(|bytes| stream.write(bytes)),
        }
        .unwrap_or_else(|| {
            let mut staging = vec![0; STAGING_BYTES.min(*len)];
            for start in (0..*len).step_by(STAGING_BYTES) {
                let piece = &mut staging[..STAGING_BYTES.min(len - start)];
                if *direction == Direction::Write {
                    data.pack_at(start, piece);
                    stream.write(piece)?;
                    continue;
                }
                let read = stream.read(piece);
                data.unpack_at(start, &piece[..stream.moved - start]);
                if read? < piece.len() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn convert(&mut self, stream: &mut Stream) -> Result {
        let (representation, source) = (&self.view.representation, (self.buffer, &self.data));
        let mut stored = Vec::new();
        representation.for_batches(&self.data, STAGING_BYTES, |batch| {
            let (len, before) = (batch.stored_len(), stream.moved);
            stored.resize(len, 0);
            let outcome = match self.direction {
                Direction::Read => stream.read(&mut stored).map(drop),
                Direction::Write => {
                    representation.encode(source, batch, &mut stored)?;
                    stream.write(&stored)
                }
            };
            batch.truncate(stream.moved - before);
            let whole = &mut stored[..batch.stored_len()];
            if self.direction == Direction::Read && !whole.is_empty() {
                representation.decode(source, batch, whole)?;
            }
            self.packed_moved = batch.packed_before + batch.packed_len();
            outcome.map(|()| whole.len() == len)
        })
    }
}

/// The bytes of a view, one after another.
struct Stream<'a> {
    disk: &'a Disk,
    cursor: Cursor<'a>,
    moved: usize,
}

impl Stream<'_> {
    /// Each run takes a call of its own, since the gaps may be another rank's to write.
    fn write(&mut self, mut bytes: &[u8]) -> Result {
        while let Some((offset, len)) = self.cursor.next_run(bytes.len()) {
            self.disk.write(offset, &bytes[..len], &mut self.moved)?;
            bytes = &bytes[len..];
        }
        Ok(())
    }

    /// Fills `into` as far as the file goes, and says how far that is. Short runs that are near each
    /// other are read in one call, with their gaps.
    fn read(&mut self, into: &mut [u8]) -> Result<usize> {
        const MAX_RUNS: usize = 1 << 14;
        let (mut done, mut runs, mut ahead) = (0, Vec::new(), Vec::new());
        let mut next = self.cursor.next_run(into.len());
        while let Some((start, len)) = next {
            let (mut end, mut wanted) = (start + len as isize, len);
            runs.clear();
            runs.push((start, len));
            loop {
                next = self.cursor.next_run(into.len() - done - wanted);
                let Some((offset, len)) = next else { break };
                let its_end = offset + len as isize;
                let is_near = offset >= start && its_end - end <= CALL_BYTES as isize;
                let fits = (end.max(its_end) - start) as usize <= STAGING_BYTES;
                if !is_near || !fits || runs.len() == MAX_RUNS {
                    break;
                }
                runs.push((offset, len));
                (end, wanted) = (end.max(its_end), wanted + len);
            }
            let into = &mut into[done..done + wanted];
            let got = if runs.len() == 1 {
                self.disk.read(start, into)?
            } else {
                ahead.resize((end - start) as usize, 0);
                let len = self.disk.read(start, &mut ahead)?;
                pick(&ahead[..len], &runs, into)
            };
            (done, self.moved) = (done + got, self.moved + got);
            if got < wanted {
                break;
            }
        }
        Ok(done)
    }
}

/// Packs runs as far as they are among `bytes`, which start with the first, and says how far that is.
fn pick(bytes: &[u8], runs: &[(isize, usize)], into: &mut [u8]) -> usize {
    let mut done = 0;
    for &(offset, len) in runs {
        let rest = bytes.get((offset - runs[0].0) as usize..).unwrap_or_default();
        let got = len.min(rest.len());
        into[done..done + got].copy_from_slice(&rest[..got]);
        done += got;
        if got < len {
            break;
        }
    }
    done
}
