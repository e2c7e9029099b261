//! `external32`, in which values are big-endian, and have the same sizes on every machine.

use super::data::Data;
use super::floats;
use super::handles::Datatype;
use super::layout::Layout;
use super::signature::Signature;
use crate::abi;
use crate::error::{Result, require};

/// What becomes of one number, of which a complex value has two.
#[derive(Clone, Copy)]
enum Change {
    /// Only the order of its bytes.
    Order,
    /// It is an integer that has so many bytes outside.
    Width { len: usize, is_signed: bool },
    /// It is a long double, which outside is IEEE's format of 128 bits.
    Format,
}

/// How the values of a basic type are converted.
#[derive(Clone, Copy)]
pub struct External {
    change: Change,
    numbers: usize,
    /// The bytes of one number, here and outside.
    lens: (usize, usize),
}

impl External {
    /// `basic` comes from a [`Signature`].
    pub fn of(basic: abi::Datatype) -> Self {
        use abi::*;
        let (change, numbers) = match basic {
            LONG => (Change::Width { len: 4, is_signed: true }, 1),
            UNSIGNED_LONG => (Change::Width { len: 4, is_signed: false }, 1),
            WCHAR => (Change::Width { len: 2, is_signed: false }, 1),
            AINT => (Change::Width { len: 8, is_signed: true }, 1),
            LONG_DOUBLE => (Change::Format, 1),
            C_LONG_DOUBLE_COMPLEX | CXX_LONG_DOUBLE_COMPLEX => (Change::Format, 2),
            C_FLOAT_COMPLEX | CXX_FLOAT_COMPLEX | C_DOUBLE_COMPLEX | CXX_DOUBLE_COMPLEX
            | COMPLEX | DOUBLE_COMPLEX | COMPLEX4 | COMPLEX8 | COMPLEX16 | COMPLEX32 => {
                (Change::Order, 2)
            }
            _ => (Change::Order, 1),
        };
        let here = self::Datatype::basic_size(basic).expect("it is basic") / numbers;
        let outside = match change {
            Change::Order => here,
            Change::Width { len, .. } => len,
            Change::Format => 16,
        };
        Self { change, numbers, lens: (here, outside) }
    }

    /// The bytes of one value outside.
    pub fn size(self) -> usize {
        self.numbers * self.lens.1
    }

    /// Converts packed values into as many in `outside`. It fails on an integer that does not fit.
    pub fn encode(self, here: &[u8], outside: &mut [u8]) -> Result {
        match self.change {
            Change::Order => outside.copy_from_slice(here),
            Change::Width { is_signed, .. } => resize((here, outside), self.lens, is_signed)?,
            Change::Format => floats::convert(here, outside, true)?,
        }
        swap(outside, self.lens.1);
        Ok(())
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(self, outside: &[u8], here: &mut [u8]) -> Result {
        let (len_here, len) = self.lens;
        if let Change::Order = self.change {
            here.copy_from_slice(outside);
            swap(here, len);
            return Ok(());
        }
        outside.chunks_exact(len).zip(here.chunks_exact_mut(len_here)).try_for_each(|(from, to)| {
            let number = &mut [0; 16][..len];
            number.copy_from_slice(from);
            swap(number, len);
            match self.change {
                Change::Width { is_signed, .. } => resize((number, to), (len, len_here), is_signed),
                _ => floats::convert(number, to, false),
            }
        })
    }

    /// The bytes of one item outside, unless they exceed the address space.
    pub fn size_of(layout: &Layout) -> Option<usize> {
        let (mut total, mut left) = (0usize, vec![(layout, 1usize)]);
        while let Some((of, count)) = left.pop() {
            if let Some(basic) = of.element {
                let values = count.checked_mul(of.elements)?;
                total = total.checked_add(values.checked_mul(Self::of(basic).size())?)?;
            } else {
                left.extend(of.parts().iter().map(|it| (&*it.of, count * it.blocks * it.len)));
            }
        }
        Some(total)
    }

    /// Converts all of `data`. `outside` has just the room for that.
    pub fn pack(data: &Data, mut outside: &mut [u8]) -> Result {
        in_batches(data, |form, offset, here| {
            data.pack_at(offset, here);
            let len = here.len() / form.lens.0 * form.lens.1;
            form.encode(here, outside.split_off_mut(..len).expect("it has been measured"))
        })
    }

    /// The inverse of [`pack`](Self::pack).
    pub fn unpack(data: &Data, mut outside: &[u8]) -> Result {
        in_batches(data, |form, offset, here| {
            let len = here.len() / form.lens.0 * form.lens.1;
            form.decode(outside.split_off(..len).expect("it has been measured"), here)?;
            data.unpack_at(offset, here);
            Ok(())
        })
    }
}

/// Gives `act` some values of one type at a time: their offset when packed, and room for them.
fn in_batches(data: &Data, mut act: impl FnMut(External, usize, &mut [u8]) -> Result) -> Result {
    let (mut offset, mut room) = (0, [0; 4096]);
    for (basic, count) in Signature::new(&data.of.layout, data.count) {
        let form = External::of(basic);
        let size = form.numbers * form.lens.0;
        let end = offset + count * size;
        while offset < end {
            let len = (end - offset).min(room.len() / size * size);
            act(form, offset, &mut room[..len])?;
            offset += len;
        }
    }
    Ok(())
}

/// Changes numbers of `len` bytes between this machine's order and the big-endian one.
fn swap(numbers: &mut [u8], len: usize) {
    fn each<const LEN: usize>(numbers: &mut [u8]) {
        numbers.as_chunks_mut::<LEN>().0.iter_mut().for_each(|number| number.reverse());
    }
    match len {
        _ if cfg!(target_endian = "big") => {}
        1 => {}
        4 => each::<4>(numbers),
        8 => each::<8>(numbers),
        _ => numbers.chunks_exact_mut(len).for_each(<[u8]>::reverse),
    }
}

/// Gives integers in this machine's order another width.
fn resize((from, to): (&[u8], &mut [u8]), lens: (usize, usize), is_signed: bool) -> Result {
    let low = |len: usize| if cfg!(target_endian = "big") { 16 - len..16 } else { 0..len };
    let cut = |value: u128, len: usize| {
        let spare = 128 - 8 * len as u32;
        if is_signed {
            (value << spare) as i128 >> spare
        } else {
            (value << spare >> spare) as i128
        }
    };
    for (from, to) in from.chunks_exact(lens.0).zip(to.chunks_exact_mut(lens.1)) {
        let mut bytes = [0; 16];
        bytes[low(lens.0)].copy_from_slice(from);
        let (value, len) = (cut(u128::from_ne_bytes(bytes), lens.0), lens.1);
        require!(
            cut(value as u128, len) == value,
            ERR_CONVERSION,
            "{value} does not fit {len} bytes"
        );
        to.copy_from_slice(&value.to_ne_bytes()[low(len)]);
    }
    Ok(())
}
