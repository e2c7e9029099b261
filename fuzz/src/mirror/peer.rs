//! A rank that sends every frame back, and changes those that the input tells it to.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use arbitrary::Arbitrary;
use shmlink::Rank;
use shmlink::layout::Kind;
use shmlink::platform::linux::Mapping;

use crate::ink::Ink;
use crate::parts::Len;
use crate::support::pipe::Frame;
use crate::support::stand_in::{Bare, VICTIM};

pub const MIRROR: Rank = Rank(1);

/// A call for which so many turns in a row bring no frame is waiting for one that a lie has lost.
const PATIENCE_TURNS: u32 = 64;
/// No honest call needs a tenth of these.
const MAX_FRAMES_PER_CALL: u32 = 20_000;
/// It covers the offsets at which the victim is likely to put its own allocations.
const CELLS_BYTES: usize = 256 << 10;
/// The part of a collective call's signature that comes before the length of its data.
const CALL_BYTES: usize = 16;

#[derive(Arbitrary, Debug)]
pub enum Lie {
    Drop,
    Repeat,
    Kind(u8),
    Context(Ink),
    Tag(Ink),
    Word(u8, Ink),
    Resize(Len),
    /// Keeps the signature of a collective call, and puts so much data behind it. That makes the
    /// other half of a call in which the two members do not send alike.
    Answer(Len),
}

impl Lie {
    /// Gives the frames that go back in place of this one.
    fn about(self, (mut header, mut body): Frame) -> Vec<Frame> {
        match self {
            Self::Drop => return Vec::new(),
            Self::Repeat => return vec![(header, body); 2],
            Self::Kind(kind) => header.kind = Kind(kind % 40),
            Self::Context(ink) => header.context = ink.over(header.context),
            Self::Tag(ink) => header.tag = ink.over(header.tag),
            Self::Word(index, ink) => {
                if let Some(word) = body.as_chunks_mut().0.get_mut(usize::from(index % 16)) {
                    *word = ink.over(u32::from_le_bytes(*word)).to_le_bytes();
                }
            }
            Self::Resize(len) => body.resize(len.get(), 0),
            Self::Answer(len) => {
                header.kind = Kind::OPENING;
                body.resize(CALL_BYTES, 0);
                body.extend((len.get() as u64).to_le_bytes().into_iter().chain(len.bytes(0)));
            }
        }
        vec![(header, body)]
    }
}

pub struct Mirror {
    bare: Rc<RefCell<Bare>>,
    /// What the victim maps when it takes its own offsets for the mirror's.
    pub cells: Mapping,
    /// Each waits for the one before it, and then lets so many frames pass.
    pub lies: VecDeque<(u8, Lie)>,
    pub has_lied: bool,
    unsent: VecDeque<Frame>,
    idle_turns: u32,
    frames: u32,
    has_hung_up: bool,
}

impl Mirror {
    pub fn new(bare: Rc<RefCell<Bare>>) -> Self {
        let (cells, _) = bare.borrow_mut().mesh.pool_mut().cut_cells(CELLS_BYTES).unwrap();
        let (lies, has_lied, unsent, idle_turns, frames, has_hung_up) = Default::default();
        Self { bare, cells, lies, has_lied, unsent, idle_turns, frames, has_hung_up }
    }

    pub fn expect_call(&mut self) {
        (self.idle_turns, self.frames) = (0, 0);
    }

    /// Reflects what has come, or hangs up on a call that leads nowhere. `false` once it has.
    pub fn turn(&mut self) -> bool {
        if self.has_hung_up {
            return false;
        }
        let bare = &mut *self.bare.borrow_mut();
        bare.poll();
        self.idle_turns += 1;
        for mut frame in bare.heard.frames.drain(..) {
            unmark(&mut frame);
            (self.idle_turns, self.frames) = (0, self.frames + 1);
            match self.lies.pop_front() {
                Some((0, lie)) => {
                    self.has_lied = true;
                    self.unsent.extend(lie.about(frame));
                }
                later => {
                    later.into_iter().for_each(|(wait, lie)| self.lies.push_front((wait - 1, lie)));
                    self.unsent.push_back(frame);
                }
            }
        }
        let max_body = bare.mesh.pool().max_body();
        while let Some((header, body)) = self.unsent.front()
            && bare.mesh.send(VICTIM, *header, &body[..body.len().min(max_body)], None).has_gone()
        {
            self.unsent.pop_front();
            self.idle_turns = 0;
        }
        self.has_hung_up = self.idle_turns > PATIENCE_TURNS || self.frames > MAX_FRAMES_PER_CALL;
        if self.has_hung_up {
            bare.hang_up();
        }
        true
    }
}

/// The mirror's ring holds zeros, so that is the mark which an invitation to its feed must name.
fn unmark((_, body): &mut Frame) {
    if let Some(mark) = body.starts_with(b"shm feed").then(|| body.last_chunk_mut()).flatten() {
        *mark = [0; 8];
    }
}
