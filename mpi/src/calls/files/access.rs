//! Reading and writing. Every form does its work in the call that starts it.

use std::sync::atomic::Ordering::Relaxed;

use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::error::{Result, error};
use crate::file::{Direction, File, Transfer};
use crate::operation::{Outcome, State};
use crate::request::When;
use crate::sync::lock;

type Buffer = (Address, i64, abi::Datatype);

/// Where an access starts.
#[derive(Clone, Copy)]
enum Start {
    At(i64),
    Own,
    Shared,
    /// At the shared pointer, after the data of the lower ranks.
    Ordered,
}

#[derive(Clone, Copy)]
struct Access {
    direction: Direction,
    start: Start,
    /// All members make this call, and it may wait for them.
    is_joint: bool,
}

impl Access {
    /// Moves the file pointer past `units` elementary types, and gives where they start.
    fn reserve(self, file: &File, units: i64) -> Result<i64> {
        match self.start {
            Start::At(position) => Ok(position),
            Start::Own => Ok(file.position.fetch_add(units, Relaxed)),
            Start::Shared => file.shared.advance(units),
            Start::Ordered => {
                let all = file.members.exchange([units])?;
                let sum =
                    |all: &[[i64; 1]]| all.iter().fold(0, |sum, it| it[0].saturating_add(sum));
                let first = file.members.ask_first(|| file.shared.advance(sum(&all)))?;
                Ok(first.saturating_add(sum(&all[..file.members.rank()])))
            }
        }
    }

    /// A rank whose arguments are wrong still takes part, so that the others do not wait for it.
    fn run(self, file: &File, buffer: Buffer, checked: Result) -> Outcome {
        let mut transfer = checked.and_then(|()| {
            if let Start::At(_) | Start::Own = self.start {
                file.check_not_sequential()?;
            }
            Transfer::new(file, self.direction, buffer)
        });
        let units = transfer.as_ref().map_or(0, Transfer::units);
        let reserved = self.reserve(file, units);
        let ready =
            transfer.as_mut().map_err(|it| it.clone()).and_then(|it| Ok((it, reserved.clone()?)));
        let result = match (self.is_joint, self.direction) {
            (true, Direction::Write) => file.write_together(ready),
            _ => ready.and_then(|(transfer, position)| transfer.run(position)),
        };
        let (moved, len) = transfer.map_or((0, 0), |it| (it.units_moved(), it.packed_moved));
        if let (Start::Own, Ok(start)) = (self.start, reserved) {
            // What was not moved is given back, unless another thread has gone on from there.
            let [asked, reached] = [units, moved].map(|units| start.wrapping_add(units));
            _ = file.position.compare_exchange(asked, reached, Relaxed, Relaxed);
        }
        Outcome { status: Status::new(abi::ANY_SOURCE, abi::ANY_TAG, len), result }
    }

    fn now(self, file: abi::File, buffer: Buffer, status: Out<Status>) -> Result {
        self.run(&*File::get(file)?, buffer, Ok(())).report(status)
    }

    /// It must not wait for the other members, even if it is collective.
    fn start(self, file: abi::File, buffer: Buffer, out: Out<abi::Request>) -> Result {
        let file = File::get(file)?;
        let outcome =
            Self { is_joint: false, ..self }.run(&file, buffer, out.set(abi::REQUEST_NULL));
        outcome.result.clone()?;
        When::Start(out).run_once(&file.comm, |_, _, state| {
            *state = State::Ended(outcome);
            Ok(())
        })
    }

    fn begin(self, file: abi::File, buffer: Buffer, name: &'static str) -> Result {
        let file = File::get(file)?;
        let Outcome { status, result } = self.run(&file, buffer, file.check_none_begun());
        result.map(|()| *lock(&file.begun) = Some((name, status)))
    }
}

fn end(file: abi::File, name: &str, status: Out<Status>) -> Result {
    let begun = lock(&File::get(file)?.begun).take_if(|(its, _)| *its == name);
    let (_, its) =
        begun.ok_or_else(|| error!(ERR_IO, "no MPI_File_{name}_begin has been called"))?;
    status.report(its);
    Ok(())
}

/// Each row has one kind of access, and the names of its forms.
macro_rules! accesses {
    ($($direction:ident $start:ident $position:tt $is_joint:literal: $($form:ident $name:tt),*;)*) => {$($(
        accesses!(@$form $name $direction $start $position $is_joint);
    )*)*};
    (@now $name:ident $($kind:tt)*) => {
        accesses!(@make $name now (status: Out<Status>) (status) $($kind)*);
    };
    (@start $name:ident $($kind:tt)*) => {
        accesses!(@make $name start (request: Out<abi::Request>) (request) $($kind)*);
    };
    (@split ($text:literal $begin:ident $end:ident) $($kind:tt)*) => {
        accesses!(@make $begin begin () ($text) $($kind)*);

        pub fn $end(file: abi::File, _: Address, status: Out<Status>) -> Result {
            end(file, $text, status)
        }
    };
    (@make $name:ident $form:ident ($($last:tt)*) ($passed:expr)
        $direction:ident $start:ident ($($position:ident)?) $is_joint:literal) => {
        pub fn $name(
            file: abi::File,
            $($position: i64,)?
            buffer: Address,
            count: i64,
            datatype: abi::Datatype,
            $($last)*
        ) -> Result {
            let (direction, start) = (Direction::$direction, Start::$start$(($position))?);
            let access = Access { direction, start, is_joint: $is_joint };
            access.$form(file, (buffer, count, datatype), $passed)
        }
    };
}

accesses! {
    Read At(position) false: now file_read_at, start file_iread_at;
    Read At(position) true: now file_read_at_all, start file_iread_at_all,
        split("read_at_all" file_read_at_all_begin file_read_at_all_end);
    Read Own() false: now file_read, start file_iread;
    Read Own() true: now file_read_all, start file_iread_all,
        split("read_all" file_read_all_begin file_read_all_end);
    Read Shared() false: now file_read_shared, start file_iread_shared;
    Read Ordered() true: now file_read_ordered,
        split("read_ordered" file_read_ordered_begin file_read_ordered_end);
    Write At(position) false: now file_write_at, start file_iwrite_at;
    Write At(position) true: now file_write_at_all, start file_iwrite_at_all,
        split("write_at_all" file_write_at_all_begin file_write_at_all_end);
    Write Own() false: now file_write, start file_iwrite;
    Write Own() true: now file_write_all, start file_iwrite_all,
        split("write_all" file_write_all_begin file_write_all_end);
    Write Shared() false: now file_write_shared, start file_iwrite_shared;
    Write Ordered() true: now file_write_ordered,
        split("write_ordered" file_write_ordered_begin file_write_ordered_end);
}
