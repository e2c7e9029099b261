//! The shared file pointer, which is one integer in a window of the first member's.

use shmlink::Rank;
use shmlink::window::{Accumulator, Effect, Flavor, Run, Target, Window};

use super::Members;
use crate::error::Result;
use crate::window::on_endpoint;

const CELL: Run = Run { offset: 0, len: size_of::<i64>() };
const ADD: Accumulator = Accumulator { code: 1, unit: CELL.len, effect: Effect::Add(add) };
const REPLACE: Accumulator = Accumulator { code: 2, unit: CELL.len, effect: Effect::Replace };

fn add(step: &[u8], cell: &mut [u8], _: bool) {
    let [a, b] = [step, cell].map(bytemuck::pod_read_unaligned::<i64>);
    cell.copy_from_slice(&a.wrapping_add(b).to_ne_bytes());
}

/// It counts in the view's elementary types.
pub struct SharedPointer(Window);

impl SharedPointer {
    /// All members call it, and the first one's `position` counts.
    #[allow(unsafe_code)]
    pub fn new(members: &Members, position: i64) -> Result<Self> {
        let own =
            (Flavor::Allocated, if members.rank() == 0 { CELL } else { Run { len: 0, ..CELL } });
        let known = |code| [ADD, REPLACE].into_iter().find(|it| it.code == code);
        // SAFETY: the window allocates its own memory.
        let this = Self(on_endpoint!(|it| unsafe { Window::new(it, &members.0, own, known) })?);
        members.once(|| this.replace(position).map(drop))?;
        Ok(this)
    }

    fn change(&self, how: &Accumulator, operand: i64) -> Result<i64> {
        let (at, mut old) = ((Target { member: Rank(0), runs: &[CELL] }, how), [0; CELL.len]);
        on_endpoint!(|it| self.0.accumulate(it, at, &operand.to_ne_bytes(), &mut old))?;
        Ok(i64::from_ne_bytes(old))
    }

    /// Gives where it was.
    pub fn advance(&self, units: i64) -> Result<i64> {
        self.change(&ADD, units)
    }

    /// Gives where it was.
    pub fn replace(&self, position: i64) -> Result<i64> {
        self.change(&REPLACE, position)
    }

    /// All members call it.
    pub fn free(self) -> Result {
        on_endpoint!(|it| self.0.free(it))
    }
}
