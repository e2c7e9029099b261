//! How a file stores values: as memory does, as `external32`, or as the program has registered.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, LazyLock, Mutex};

use crate::abi;
use crate::args::{Address, Width};
use crate::datatype::{Data, Datatype, External, Layout, Signature};
use crate::error::{Result, error, require};
use crate::sync::lock;

static KNOWN: LazyLock<Mutex<BTreeMap<Vec<u8>, Arc<Representation>>>> = LazyLock::new(|| {
    let all =
        [("native", Form::Native), ("internal", Form::Native), ("external32", Form::External)];
    let entry =
        |(name, form): (&str, _)| (name.into(), Representation { name: name.into(), form }.into());
    Mutex::new(all.map(entry).into())
});

pub struct Representation {
    pub name: Vec<u8>,
    form: Form,
}

enum Form {
    Native,
    External,
    Registered(Callbacks),
}

/// The arguments of `MPI_Register_datarep`. Without a function, values are copied as they are.
pub struct Callbacks {
    pub read: Address,
    pub write: Address,
    /// That of the counts which those two take.
    pub width: Width,
    pub extent: Address,
    pub state: Address,
}

/// Values that are converted together.
#[derive(Default)]
pub struct Batch {
    /// Each basic type, with its count and the stored size of one.
    runs: Vec<(abi::Datatype, usize, usize)>,
    /// How many values come before it, and their packed bytes in memory.
    values_before: usize,
    pub packed_before: usize,
}

impl Batch {
    fn values(&self) -> usize {
        self.runs.iter().map(|&(_, count, _)| count).sum()
    }

    pub fn stored_len(&self) -> usize {
        self.runs.iter().map(|&(_, count, size)| count * size).sum()
    }

    pub fn packed_len(&self) -> usize {
        self.runs.iter().map(|&(basic, count, _)| count * packed_size(basic)).sum()
    }

    /// Gives `act` the packed and the stored bytes of each run.
    fn each_run(
        &self,
        mut packed: &mut [u8],
        mut stored: &mut [u8],
        act: impl Fn(External, &mut [u8], &mut [u8]) -> Result,
    ) -> Result {
        self.runs.iter().try_for_each(|&(basic, count, size)| {
            let here = packed.split_off_mut(..count * packed_size(basic)).expect("it was measured");
            act(External::of(basic), here, stored.split_off_mut(..count * size).expect("likewise"))
        })
    }

    /// Keeps the values that lie wholly within so many stored bytes.
    pub fn truncate(&mut self, mut len: usize) {
        for (_, count, size) in &mut self.runs {
            let whole = *count * *size;
            (*count, len) = ((*count).min(len / *size), len.saturating_sub(whole));
        }
    }
}

fn packed_size(basic: abi::Datatype) -> usize {
    Datatype::basic_size(basic).expect("a signature has only basic types")
}

impl Representation {
    pub fn named(name: &[u8]) -> Result<Arc<Self>> {
        let unknown = || error!(ERR_UNSUPPORTED_DATAREP, "\"{}\" is unknown", name.escape_ascii());
        lock(&KNOWN).get(name).cloned().ok_or_else(unknown)
    }

    pub fn register(name: &[u8], callbacks: Callbacks) -> Result {
        let (mut known, most) = (lock(&KNOWN), abi::MAX_DATAREP_STRING as usize - 1);
        require!((1..=most).contains(&name.len()), ERR_ARG, "a name has 1 to {most} bytes");
        require!(callbacks.extent != Address::NULL, ERR_ARG, "the extent function is null");
        require!(!known.contains_key(name), ERR_DUP_DATAREP, "\"{}\" exists", name.escape_ascii());
        let new = Self { name: name.into(), form: Form::Registered(callbacks) };
        known.insert(name.into(), new.into());
        Ok(())
    }

    pub fn is_native(&self) -> bool {
        matches!(self.form, Form::Native)
    }

    fn size_of(&self, basic: abi::Datatype) -> Result<usize> {
        match &self.form {
            Form::Native => Ok(packed_size(basic)),
            Form::External => Ok(External::of(basic).size()),
            Form::Registered(callbacks) => callbacks.extent_of(basic),
        }
    }

    pub fn layout(&self, datatype: &Datatype) -> Result<Arc<Layout>> {
        match self.form {
            Form::Native => Ok(datatype.layout.clone()),
            _ => datatype.stored(|basic| self.size_of(basic)),
        }
    }

    /// Gives `act` the values of `data` in batches of about `most` stored bytes, while it says to go on.
    pub fn for_batches(
        &self,
        data: &Data,
        most: usize,
        mut act: impl FnMut(&mut Batch) -> Result<bool>,
    ) -> Result {
        const MAX_RUNS: usize = 1 << 14;
        let (mut batch, mut len, mut sizes) = (Batch::default(), 0, BTreeMap::new());
        for (basic, mut left) in Signature::new(&data.of.layout, data.count) {
            let size = sizes.get(&basic).copied().map_or_else(|| self.size_of(basic), Ok)?;
            sizes.insert(basic, size);
            while left > 0 {
                let count = left.min((most - len).div_ceil(size));
                batch.runs.push((basic, count, size));
                (left, len) = (left - count, len + count * size);
                if len >= most || batch.runs.len() == MAX_RUNS {
                    if !act(&mut batch)? {
                        return Ok(());
                    }
                    batch.values_before += batch.values();
                    batch.packed_before += batch.packed_len();
                    batch.runs.clear();
                    len = 0;
                }
            }
        }
        if len > 0 { act(&mut batch).map(drop) } else { Ok(()) }
    }

    /// Converts a batch of `data`, which the program gave as `buffer`, into `stored`.
    pub fn encode(
        &self,
        (buffer, data): (Address, &Data),
        batch: &Batch,
        stored: &mut [u8],
    ) -> Result {
        match &self.form {
            Form::Registered(it) if it.write != Address::NULL => {
                it.convert(it.write, (buffer, data), batch, stored)
            }
            Form::External => {
                let mut packed = vec![0; batch.packed_len()];
                data.pack_at(batch.packed_before, &mut packed);
                batch
                    .each_run(&mut packed, stored, |form, here, outside| form.encode(here, outside))
            }
            _ => check_same_sizes(batch).map(|()| data.pack_at(batch.packed_before, stored)),
        }
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(
        &self,
        (buffer, data): (Address, &Data),
        batch: &Batch,
        stored: &mut [u8],
    ) -> Result {
        match &self.form {
            Form::Registered(it) if it.read != Address::NULL => {
                it.convert(it.read, (buffer, data), batch, stored)
            }
            Form::External => {
                let mut packed = vec![0; batch.packed_len()];
                batch.each_run(&mut packed, stored, |form, here, outside| {
                    form.decode(outside, here)
                })?;
                data.unpack_at(batch.packed_before, &packed);
                Ok(())
            }
            _ => check_same_sizes(batch).map(|()| data.unpack_at(batch.packed_before, stored)),
        }
    }
}

fn check_same_sizes(batch: &Batch) -> Result {
    let are_same = batch.runs.iter().all(|&(basic, _, size)| size == packed_size(basic));
    require!(are_same, ERR_CONVERSION, "a type has another size in the file, and no conversion");
    Ok(())
}

#[allow(unsafe_code)]
impl Callbacks {
    fn extent_of(&self, basic: abi::Datatype) -> Result<usize> {
        type Function = unsafe extern "C" fn(abi::Datatype, *mut isize, Address) -> c_int;
        let mut extent = 0;
        // SAFETY: the program gave it as such a function.
        let code = unsafe {
            std::mem::transmute::<Address, Function>(self.extent)(basic, &mut extent, self.state)
        };
        require!(code == abi::SUCCESS, ERR_CONVERSION, "the extent function returned {code}");
        require!(extent != abi::UNDEFINED as isize, ERR_VALUE_TOO_LARGE, "the extent is undefined");
        require!(
            (1..=1 << 20).contains(&extent),
            ERR_CONVERSION,
            "a value cannot have {extent} bytes"
        );
        Ok(extent as usize)
    }

    fn convert(
        &self,
        function: Address,
        (buffer, data): (Address, &Data),
        batch: &Batch,
        stored: &mut [u8],
    ) -> Result {
        type Function<Count> =
            unsafe extern "C" fn(Address, abi::Datatype, Count, *mut c_void, i64, Address) -> c_int;
        let (of, count, before) = (data.of.handle, batch.values(), batch.values_before as i64);
        let stored = stored.as_mut_ptr().cast();
        // SAFETY: the program gave it as such a function, and `stored` has room for the batch.
        let code = unsafe {
            if self.width == Width::Int {
                let function = std::mem::transmute::<Address, Function<c_int>>(function);
                function(buffer, of, count as c_int, stored, before, self.state)
            } else {
                let function = std::mem::transmute::<Address, Function<i64>>(function);
                function(buffer, of, count as i64, stored, before, self.state)
            }
        };
        require!(code == abi::SUCCESS, ERR_CONVERSION, "the conversion function returned {code}");
        Ok(())
    }
}
