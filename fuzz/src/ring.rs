//! A member's [ring](shmlink::link::RingWriter) and a reader of it, who may each scribble on their own.
//!
//! Until one has, the reader gets every post as it was written, and the writer never overwrites one
//! that is unread. Afterwards any data will do, but nothing may panic.

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use shmlink::layout::{Opening, RingLayout};
use shmlink::link::{RingReader, RingWriter};
use shmlink::platform::Host;

use crate::ink::Ink;
use crate::parts::{Len, script};
use crate::support::solo::SoloHost;

#[derive(Arbitrary, Debug)]
enum Step {
    /// The writer makes up to so many calls, of which it posts in each `every`.
    Write {
        calls: u8,
        every: u8,
        len: Len,
        scale: u8,
    },
    /// The reader makes up to so many. It `dissents` in the last.
    Read {
        calls: u8,
        dissents: bool,
    },
    Scribble {
        is_writers: bool,
        word: u16,
        ink: Ink,
    },
}

fn signature(position: u32) -> [u64; 2] {
    [position.into(), 8]
}

/// Gives how many posts were read, and whether the writer has found a mistake.
fn play(first: u32, steps: impl IntoIterator<Item = Step>) -> (usize, bool) {
    let memory = [(); 2].map(|()| SoloHost::new().create_sealed(RingLayout::LEN).unwrap().1);
    let [mut writer, mut reader] = memory.clone().map(RingWriter::new);
    let [posts, cursor] = memory.clone().map(|memory| RingReader::new(memory, 0));
    [&mut writer, &mut reader].into_iter().for_each(|ring| ring.open(first));
    let (mut next, mut unread) = (first, VecDeque::new());
    let (mut is_honest, mut has_dissented, mut count) = (true, false, 0);
    for step in steps {
        match step {
            Step::Write { calls, every, len, scale } => {
                for _ in 0..calls {
                    let data = len.bytes(next).repeat(usize::from(scale % 13) + 1);
                    let data = (next % (1 + u32::from(every % 3)) == 0).then_some(data);
                    if let Some(data) = &data {
                        let Ok(finished) = writer.finished_by(&cursor) else {
                            assert!(has_dissented || !is_honest, "a reader that agrees is accused");
                            return (count, true);
                        };
                        writer.reclaim(finished);
                        if !writer.has_room(next, data.len()) {
                            assert!(!unread.is_empty() || !is_honest, "an empty ring has no room");
                            break;
                        }
                        let opening =
                            Opening { signature: signature(next), len: data.len() as u64 };
                        writer.post((next, false), opening, data);
                    }
                    unread.push_back((next, data));
                    next = next.wrapping_add(1);
                }
            }
            Step::Read { calls, dissents } => {
                let calls = unread.len().min(calls.into());
                for (left, (position, data)) in (0..calls).rev().zip(unread.drain(..calls)) {
                    let cell = (position, false);
                    assert!(posts.has_post(cell) == data.is_some() || !is_honest);
                    if let Some(data) = data {
                        let due =
                            Opening { signature: signature(position), len: data.len() as u64 };
                        let mut got = vec![0; data.len()];
                        let read = posts.read(cell, (0, data.len()), &mut got);
                        assert!(
                            (posts.opening(cell), read, got) == (due, Ok(()), data) || !is_honest
                        );
                        count += 1;
                    }
                    has_dissented |= dissents && left == 0;
                    reader.finish(position, signature(position ^ u32::from(dissents && left == 0)));
                }
            }
            Step::Scribble { is_writers, word, ink } => {
                ink.blot(
                    &memory[usize::from(!is_writers)],
                    word % (RingLayout::DATA_AT / 4) as u16,
                );
                is_honest = false;
            }
        }
    }
    (count, false)
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let (first, steps): (i16, _) = script(input);
    play(i32::from(first).cast_unsigned(), steps);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(calls: u8) -> Step {
        Step::Write { calls, every: 0, len: Len(4000 << 2 | 3), scale: 1 }
    }

    #[test]
    fn a_writer_stops_where_its_data_would_overrun_the_reader_and_finds_a_dissenter() {
        let read = |dissents| Step::Read { calls: 255, dissents };
        assert_eq!(
            play(u32::MAX - 9, [write(99), read(false), write(9), read(false)]),
            (41, false)
        );
        assert_eq!(play(0, [write(3), read(true), write(1)]), (3, true));
    }
}
