//! Views, data representations and file pointers.

use std::ffi::{c_char, c_int};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::abi;
use crate::args::{Address, In, Numbers, Out, Width};
use crate::calls::Info;
use crate::datatype::Datatype;
use crate::error::{Result, error, require};
use crate::file::{self, Callbacks, File, Representation, View};
use crate::sync::{Ref, lock};

pub fn file_set_view(
    file: abi::File,
    displacement: i64,
    etype: abi::Datatype,
    filetype: abi::Datatype,
    representation: In<c_char>,
    hints: abi::Info,
) -> Result {
    let file = File::get(file)?;
    let is_sequential = file.has(abi::MODE_SEQUENTIAL);
    let make = || {
        Info::hints(hints).and(file.check_none_begun())?;
        let why = "MPI_DISPLACEMENT_CURRENT is for sequential files, which take no other";
        require!(is_sequential == (displacement == -1), ERR_ARG, "{why}");
        let (representation, is_writable) =
            (Representation::named(representation.text()?)?, !file.has(abi::MODE_RDONLY));
        let displacement = if is_sequential { 0 } else { displacement };
        View::new(displacement, [etype, filetype], representation, is_writable)
    };
    let mut view = file.members.agree(make())?;
    let position = file.members.ask_first(|| file.shared.replace(0))?;
    if is_sequential {
        view.displacement = byte_offset(&file.view(), position)?;
    }
    *lock(&file.view) = Arc::new(view);
    file.position.store(0, Ordering::Relaxed);
    Ok(())
}

pub fn file_get_view(
    file: abi::File,
    displacement: Out<i64>,
    etype: Out<abi::Datatype>,
    filetype: Out<abi::Datatype>,
    representation: Out<c_char>,
) -> Result {
    let view = File::get(file)?.view();
    let copy = |of: &Ref<Datatype>| match of.is_predefined() {
        true => Ok(of.handle),
        false => Datatype::create_with(of.layout.clone(), of.contents.clone(), |new| {
            new.is_committed = true.into();
            Ok(())
        }),
    };
    etype.check().and(filetype.check()).and(displacement.set(view.displacement as i64))?;
    representation.set_text(&view.representation.name, abi::MAX_DATAREP_STRING)?;
    etype.set(copy(&view.etype)?)?;
    filetype.set(copy(&view.filetype)?)
}

pub fn file_get_type_extent(file: abi::File, datatype: abi::Datatype, extent: Numbers) -> Result {
    let (view, datatype) = (File::get(file)?.view(), Datatype::get(datatype)?);
    extent.set(view.representation.layout(&datatype)?.extent() as i64)
}

macro_rules! register {
    ($($name:ident $width:ident),*) => {$(
        pub fn $name(
            name: In<c_char>,
            read: Address,
            write: Address,
            extent: Address,
            state: Address,
        ) -> Result {
            let callbacks = Callbacks { read, write, width: Width::$width, extent, state };
            name.text().and_then(|it| Representation::register(it, callbacks)).map_err(file::claim)
        }
    )*};
}

register!(register_datarep Int, register_datarep_c Count);

fn byte_offset(view: &View, position: i64) -> Result<isize> {
    Ok(view.offset_of(view.places(position, 0)?.start))
}

pub fn file_get_byte_offset(file: abi::File, position: i64, offset: Out<i64>) -> Result {
    offset.set(byte_offset(&File::get(file)?.view(), position)? as i64)
}

/// Where a seek leads, for a pointer that is at `current`.
fn target(
    file: &File,
    step: i64,
    from: c_int,
    current: impl FnOnce() -> Result<i64>,
) -> Result<i64> {
    file.check_not_sequential()?;
    let origin = match from {
        abi::SEEK_SET => 0,
        abi::SEEK_CUR => current()?,
        abi::SEEK_END => file.view().end(file.disk.size()?),
        _ => return Err(error!(ERR_ARG, "{from} is none of MPI_SEEK_SET, CUR and END")),
    };
    let position = origin.saturating_add(step);
    file.view().places(position, 0).map(|_| position)
}

pub fn file_seek(file: abi::File, step: i64, from: c_int) -> Result {
    let file = File::get(file)?;
    let position = target(&file, step, from, || Ok(file.position.load(Ordering::Relaxed)))?;
    file.position.store(position, Ordering::Relaxed);
    Ok(())
}

pub fn file_get_position(file: abi::File, position: Out<i64>) -> Result {
    let file = File::get(file)?;
    file.check_not_sequential()?;
    position.set(file.position.load(Ordering::Relaxed))
}

pub fn file_seek_shared(file: abi::File, step: i64, from: c_int) -> Result {
    let file = File::get(file)?;
    file.members.agree_on("the offset", step, Ok(()))?;
    file.members.agree_on("where they seek from", from.into(), Ok(()))?;
    let seek = || file.shared.replace(target(&file, step, from, || file.shared.advance(0))?);
    file.members.once(|| seek().map(drop))
}

pub fn file_get_position_shared(file: abi::File, position: Out<i64>) -> Result {
    position.set(File::get(file)?.shared.advance(0)?)
}
