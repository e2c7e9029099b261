//! Info objects. Any thread may use them at any time, even before start-up.

use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::{LazyLock, Mutex};

use crate::args::{In, Out};
use crate::error::{Result, error, require};
use crate::sync::lock;
use crate::table::{Kind, Table};
use crate::{abi, communicator};

static MADE: Mutex<Table<Info>> = Mutex::new(Table::new(Kind::Info));
/// It is taken once, so that it is the same before and after start-up.
static ENVIRONMENT: LazyLock<Info> = LazyLock::new(Info::environment);

/// Keys and their values, oldest first.
#[derive(Clone, Default)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    pub fn of<T: Into<Vec<u8>>>(pairs: impl IntoIterator<Item = (T, T)>) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub fn create(self) -> Result<abi::Info> {
        lock(&MADE).insert(self).map(abi::Info)
    }

    /// The argument of another call, which may be `MPI_INFO_NULL`.
    pub fn hints(handle: abi::Info) -> Result<Self> {
        if handle == abi::INFO_NULL { Ok(Self::default()) } else { Self::read(handle) }
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.iter().find(|(its, _)| its == key).map(|(_, value)| &value[..])
    }

    fn read(handle: abi::Info) -> Result<Self> {
        if handle == abi::INFO_ENV {
            return Ok(ENVIRONMENT.clone());
        }
        Self::change(handle, |info| Ok(info.clone()))
    }

    fn change<T>(handle: abi::Info, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        require!(handle != abi::INFO_ENV, ERR_INFO, "MPI_INFO_ENV cannot be changed");
        let unknown = || error!(ERR_INFO, "{:#x} is no info object, or was freed", handle.0);
        act(lock(&MADE).get(handle.0).ok_or_else(unknown)?)
    }

    fn environment() -> Self {
        let mut words = std::env::args_os().map(OsStringExt::into_vec);
        let (command, arguments) = (words.next(), words.collect::<Vec<_>>().join(&b' '));
        let size = communicator::predefined().ok().map(|all| all.world.size.to_string().into());
        let size = size.or_else(|| Some(std::env::var_os("PMI_SIZE")?.into_vec()));
        let directory = std::env::current_dir().ok().map(|path| path.into_os_string().into_vec());
        let pairs = [
            ("command", command),
            ("argv", Some(arguments)),
            ("maxprocs", size),
            ("wdir", directory),
        ];
        let fits = |value: &Vec<u8>| (1..abi::MAX_INFO_VAL as usize).contains(&value.len());
        Self::of(
            pairs.into_iter().filter_map(|(key, value)| Some((key.into(), value.filter(fits)?))),
        )
    }
}

fn key_of(key: &In<c_char>) -> Result<&[u8]> {
    let (key, most) = (key.text()?, abi::MAX_INFO_KEY as usize - 1);
    require!((1..=most).contains(&key.len()), ERR_INFO_KEY, "a key has 1 to {most} bytes");
    Ok(key)
}

/// Says in `flag` whether there is a value, and gives it to `take` if so.
fn look_up(
    info: abi::Info,
    key: In<c_char>,
    flag: Out<c_int>,
    take: impl FnOnce(&[u8]) -> Result,
) -> Result {
    flag.set(Info::read(info)?.get(key_of(&key)?).map(take).transpose()?.is_some().into())
}

pub fn info_create(info: Out<abi::Info>) -> Result {
    info.set_with(|| Info::default().create())
}

pub fn info_create_env(_: c_int, _: Out<Out<c_char>>, info: Out<abi::Info>) -> Result {
    info_dup(abi::INFO_ENV, info)
}

pub fn info_dup(info: abi::Info, new: Out<abi::Info>) -> Result {
    new.set_with(|| Info::read(info)?.create())
}

pub fn info_free(info: Out<abi::Info>) -> Result {
    Info::change(info.get()?, |_| Ok(()))?;
    lock(&MADE).remove(info.get()?.0);
    info.set(abi::INFO_NULL)
}

pub fn info_set(info: abi::Info, key: In<c_char>, value: In<c_char>) -> Result {
    let (key, value, most) = (key_of(&key)?, value.text()?.to_vec(), abi::MAX_INFO_VAL as usize);
    require!(value.len() <= most, ERR_INFO_VALUE, "a value has at most {most} bytes");
    Info::change(info, |Info(pairs)| {
        match pairs.iter_mut().find(|(its, _)| its == key) {
            Some((_, old)) => *old = value,
            None => pairs.push((key.to_vec(), value)),
        }
        Ok(())
    })
}

pub fn info_delete(info: abi::Info, key: In<c_char>) -> Result {
    let key = key_of(&key)?;
    Info::change(info, |info| {
        require!(info.get(key).is_some(), ERR_INFO_NOKEY, "there is no {}", key.escape_ascii());
        info.0.retain(|(its, _)| its != key);
        Ok(())
    })
}

pub fn info_get(
    info: abi::Info,
    key: In<c_char>,
    len: c_int,
    text: Out<c_char>,
    flag: Out<c_int>,
) -> Result {
    require!(len >= 0, ERR_ARG, "{len} is not a length");
    look_up(info, key, flag, |value| text.set_text(value, len.saturating_add(1)).map(drop))
}

pub fn info_get_string(
    info: abi::Info,
    key: In<c_char>,
    len: Out<c_int>,
    text: Out<c_char>,
    flag: Out<c_int>,
) -> Result {
    let room = len.get()?;
    require!(room >= 0, ERR_ARG, "{room} is not a length");
    look_up(info, key, flag, |value| {
        if room > 0 {
            text.set_text(value, room)?;
        }
        len.set(value.len() as c_int + 1)
    })
}

pub fn info_get_valuelen(
    info: abi::Info,
    key: In<c_char>,
    len: Out<c_int>,
    flag: Out<c_int>,
) -> Result {
    look_up(info, key, flag, |value| len.set(value.len() as c_int))
}

pub fn info_get_nkeys(info: abi::Info, count: Out<c_int>) -> Result {
    count.set(Info::read(info)?.0.len() as c_int)
}

pub fn info_get_nthkey(info: abi::Info, index: c_int, text: Out<c_char>) -> Result {
    let Info(pairs) = Info::read(info)?;
    let missing = || error!(ERR_ARG, "there is no key {index} among {}", pairs.len());
    text.set_text(&pairs.get(index as usize).ok_or_else(missing)?.0, abi::MAX_INFO_KEY).map(drop)
}
