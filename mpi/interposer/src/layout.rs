//! The type map of a datatype, as the library's own account of its construction gives it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use shmlink_judge::signature::{Basic, Run};

use crate::abi::{self, Datatype, Ptr, output};
use crate::error::{Result, locked};
use crate::program::types::Class;
use crate::{fault, real};

/// The most separate stretches of bytes, or of one basic type, in a buffer.
const MAX_RUNS: usize = 1 << 24;

/// So many of the first numbers in a datatype are held against the types of variables.
const MAX_NUMBERS: usize = 64;

/// The pairs for `MPI_MINLOC`, with their values and their indices.
const PAIRS: [[Datatype; 3]; 9] = {
    use abi::*;
    [
        [FLOAT_INT, FLOAT, INT],
        [DOUBLE_INT, DOUBLE, INT],
        [LONG_INT, LONG, INT],
        [_2INT, INT, INT],
        [SHORT_INT, SHORT, INT],
        [LONG_DOUBLE_INT, LONG_DOUBLE, INT],
        [_2REAL, REAL, REAL],
        [_2DOUBLE_PRECISION, DOUBLE_PRECISION, DOUBLE_PRECISION],
        [_2INTEGER, INTEGER, INTEGER],
    ]
};

const REGULAR: [i32; 6] = {
    use abi::*;
    [
        COMBINER_NAMED,
        COMBINER_DUP,
        COMBINER_CONTIGUOUS,
        COMBINER_VECTOR,
        COMBINER_SUBARRAY,
        COMBINER_DARRAY,
    ]
};

static COUNT: AtomicU64 = AtomicU64::new(0);
static KNOWN: Mutex<BTreeMap<Datatype, Arc<Layout>>> = Mutex::new(BTreeMap::new());

pub struct Layout {
    /// In the order of the type map.
    runs: Vec<Range<i64>>,
    pub signature: Arc<[Run]>,
    pub size: i64,
    pub extent: i64,
    /// From the lowest of its bytes to the highest.
    pub span: Range<i64>,
    /// Whether its displacements are all in items. Those in bytes may lead to other variables.
    pub is_regular: bool,
    pub numbers: Vec<Number>,
    /// Counts the layouts.
    pub serial: u64,
}

/// One of C's integers or floating-point numbers in a type map.
#[derive(Clone, Copy)]
pub struct Number {
    pub name: &'static str,
    pub class: Class,
    pub size_bytes: u64,
    pub offset: i64,
}

/// `None` for bytes and characters, which may stand for anything, and for the types of other languages.
fn class_of(datatype: Datatype) -> Option<Class> {
    use abi::*;
    match datatype {
        SHORT | INT | LONG | LONG_LONG | INT16_T | INT32_T | INT64_T => Some(Class::Signed),
        UNSIGNED_SHORT | UNSIGNED | UNSIGNED_LONG | UNSIGNED_LONG_LONG => Some(Class::Unsigned),
        UINT16_T | UINT32_T | UINT64_T => Some(Class::Unsigned),
        FLOAT | DOUBLE | LONG_DOUBLE => Some(Class::Float),
        _ => None,
    }
}

impl Layout {
    pub fn of(datatype: Datatype) -> Result<Arc<Self>> {
        if let Some(known) = locked(&KNOWN).get(&datatype) {
            return Ok(Arc::clone(known));
        }
        let layout = Arc::new(decode(datatype)?);
        locked(&KNOWN).insert(datatype, Arc::clone(&layout));
        Ok(layout)
    }

    pub fn forget(datatype: Datatype) {
        locked(&KNOWN).remove(&datatype);
    }

    /// Adds the bytes of `count` items, of which the first is at `offset`.
    pub fn place(&self, offset: i64, count: i64, runs: &mut Vec<Range<i64>>) {
        let mut add = |start: i64, len: i64| match runs.last_mut() {
            Some(last) if last.end == start => last.end = start.wrapping_add(len),
            _ => push(runs, start..start.wrapping_add(len)),
        };
        match &self.runs[..] {
            _ if count <= 0 || self.runs.is_empty() => {}
            [run] if self.size == self.extent => {
                add(offset.wrapping_add(run.start), self.size.saturating_mul(count));
            }
            own => (0..count).for_each(|item| {
                let at = offset.wrapping_add(item.wrapping_mul(self.extent));
                own.iter().for_each(|run| add(at.wrapping_add(run.start), run.end - run.start));
            }),
        }
    }
}

fn push<T>(runs: &mut Vec<T>, run: T) {
    if runs.len() == MAX_RUNS {
        fault::refuse(format!("a buffer has more than {MAX_RUNS} separate parts"));
    }
    runs.push(run);
}

#[derive(Default)]
struct Builder {
    runs: Vec<Range<i64>>,
    signature: Vec<Run>,
    numbers: Vec<Number>,
}

impl Builder {
    fn block(&mut self, offset: i64, count: i64, of: &Layout) {
        of.place(offset, count, &mut self.runs);
        let room = MAX_NUMBERS - self.numbers.len();
        let items = (0..count).take(room).map(|at| offset.wrapping_add(at.wrapping_mul(of.extent)));
        let moved = |by: i64| {
            of.numbers.iter().map(move |it| Number { offset: it.offset.wrapping_add(by), ..*it })
        };
        self.numbers.extend(items.flat_map(moved).take(room));
        let (rounds, factor) =
            if of.signature.len() > 1 { (count, 1) } else { (count.min(1), count) };
        for (basic, len) in (0..rounds).flat_map(|_| of.signature.iter()) {
            match self.signature.last_mut() {
                Some(last) if last.0 == *basic => last.1 += len * factor as u64,
                _ => push(&mut self.signature, (Basic::clone(basic), len * factor as u64)),
            }
        }
    }

    /// Each dimension has its size and the indices that are taken. The first varies most slowly.
    fn array(&mut self, item: i64, dimensions: &[(i64, Vec<Range<i64>>)], of: &Layout) {
        let Some(((size, taken), inner)) = dimensions.split_first() else { return };
        for range in taken {
            match inner {
                [] => {
                    self.block((item * size + range.start) * of.extent, range.end - range.start, of)
                }
                _ => range.clone().for_each(|index| self.array(item * size + index, inner, of)),
            }
        }
    }
}

fn decode(datatype: Datatype) -> Result<Layout> {
    let size = output(|size| real::Type_size_c(datatype, size))?;
    let extent = output(|extent| real::Type_get_extent_c(datatype, Ptr::to(&mut 0), extent))?;
    let (combiner, numbers, types) = contents(datatype)?;
    let mut built = Builder::default();
    if let Some(&[_, value, index]) = PAIRS.iter().find(|pair| pair[0] == datatype) {
        let end = output(|end| real::Type_get_true_extent_c(datatype, Ptr::to(&mut 0), end))?;
        let (value, index) = (Layout::of(value)?, Layout::of(index)?);
        built.block(0, 1, &value);
        built.block(end - index.size, 1, &index);
    } else if size > 0 && types.is_empty() {
        let name =
            abi::name_of(datatype).map_or(format!("a Fortran kind of {size} bytes"), Into::into);
        let number = |(name, class)| Number { name, class, size_bytes: size as u64, offset: 0 };
        built.numbers.extend(abi::name_of(datatype).zip(class_of(datatype)).map(number));
        built.runs.push(0..size);
        built.signature.push((name.into(), 1));
    } else if size > 0 {
        construct(&mut built, combiner, &numbers, &types);
    }
    let Builder { runs, signature, numbers } = built;
    let start = runs.iter().map(|run| run.start).min().unwrap_or(0);
    let span = start..runs.iter().map(|run| run.end).max().unwrap_or(0);
    let is_regular = REGULAR.contains(&combiner) && types.iter().all(|it| it.is_regular);
    let serial = COUNT.fetch_add(1, Ordering::Relaxed);
    Ok(Layout {
        runs,
        signature: signature.into(),
        size,
        extent,
        span,
        is_regular,
        numbers,
        serial,
    })
}

/// The combiner, the constructor's numbers in the order of its arguments, and its datatypes.
fn contents(datatype: Datatype) -> Result<(i32, Vec<i64>, Vec<Layout>)> {
    let mut lens = [0; 4];
    let [ints, addresses, counts, types] = [0, 1, 2, 3].map(|at| Ptr::to_all(&mut lens).at(at));
    let combiner =
        output(|it| real::Type_get_envelope_c(datatype, ints, addresses, counts, types, it))?;
    let [a, b, c, d] = [ints, addresses, counts, types].map(|len| len.get().unwrap_or(0));
    if d == 0 {
        return Ok((combiner, Vec::new(), Vec::new()));
    }
    let (mut ints, mut addresses) = (vec![0; a as usize], vec![0; b as usize]);
    let (mut counts, mut types) = (vec![0; c as usize], vec![Datatype(0); d as usize]);
    let arrays = (Ptr::to_all(&mut ints), Ptr::to_all(&mut addresses), Ptr::to_all(&mut counts));
    real::Type_get_contents_c(
        datatype,
        a,
        b,
        c,
        d,
        arrays.0,
        arrays.1,
        arrays.2,
        Ptr::to_all(&mut types),
    )?;

    let mut numbers = Vec::from_iter(ints.into_iter().map(i64::from));
    numbers.extend(addresses.into_iter().map(|address| address as i64));
    let large_at = match combiner {
        abi::COMBINER_SUBARRAY => 1,
        abi::COMBINER_DARRAY => 3,
        _ => 0,
    };
    numbers.splice(large_at..large_at, counts);
    let inner = |mut handle| {
        let (layout, is_copy) = (decode(handle)?, is_derived(handle)?);
        if is_copy { real::Type_free(Ptr::to(&mut handle)).map(|()| layout) } else { Ok(layout) }
    };
    Ok((combiner, numbers, types.into_iter().map(inner).collect::<Result<_>>()?))
}

fn is_derived(datatype: Datatype) -> Result<bool> {
    let mut unused = 0;
    let len = Ptr::to(&mut unused);
    let combiner = output(|it| real::Type_get_envelope_c(datatype, len, len, len, len, it))?;
    Ok(matches!(combiner, abi::COMBINER_DUP..=abi::COMBINER_DARRAY | abi::COMBINER_RESIZED))
}

fn construct(built: &mut Builder, combiner: i32, numbers: &[i64], types: &[Layout]) {
    use abi::*;
    let (of, count) = (&types[0], numbers.first().map_or(0, |&count| count as usize));
    let unit = match combiner {
        COMBINER_VECTOR | COMBINER_INDEXED | COMBINER_INDEXED_BLOCK => of.extent,
        _ => 1,
    };
    match combiner {
        COMBINER_CONTIGUOUS => built.block(0, numbers[0], of),
        COMBINER_VECTOR | COMBINER_HVECTOR => {
            (0..numbers[0]).for_each(|at| built.block(at * numbers[2] * unit, numbers[1], of));
        }
        COMBINER_INDEXED_BLOCK | COMBINER_HINDEXED_BLOCK => {
            numbers[2..].iter().for_each(|place| built.block(place * unit, numbers[1], of));
        }
        COMBINER_INDEXED | COMBINER_HINDEXED | COMBINER_STRUCT => {
            let (lens, places) = numbers[1..].split_at(count);
            for (at, (&len, place)) in lens.iter().zip(places).enumerate() {
                built.block(place * unit, len, types.get(at).unwrap_or(of));
            }
        }
        COMBINER_SUBARRAY | COMBINER_DARRAY => {
            let mut dimensions =
                if combiner == COMBINER_DARRAY { dealt(numbers) } else { cut(numbers) };
            if numbers.last() == Some(&ORDER_FORTRAN.into()) {
                dimensions.reverse();
            }
            built.array(0, &dimensions, of);
        }
        COMBINER_DUP | COMBINER_RESIZED => built.block(0, 1, of),
        _ => fault::refuse(format!("a datatype has the unknown combiner {combiner}")),
    }
}

/// The dimensions of a subarray.
fn cut(numbers: &[i64]) -> Vec<(i64, Vec<Range<i64>>)> {
    let count = numbers[0] as usize;
    let dimension = |at: usize| {
        let [size, len, start] = [0, 1, 2].map(|array| numbers[1 + array * count + at]);
        (size, Vec::from_iter(std::iter::once(start..start + len)))
    };
    (0..count).map(dimension).collect()
}

/// The dimensions of a distributed array. Every distribution deals out blocks in turn.
fn dealt(numbers: &[i64]) -> Vec<(i64, Vec<Range<i64>>)> {
    let (mut ranks, rank, count) = (numbers[0], numbers[1], numbers[2] as usize);
    let dimension = |at: usize| {
        let [size, sort, given, owners] = [0, 1, 2, 3].map(|array| numbers[3 + array * count + at]);
        ranks /= owners;
        let block = match (sort as i32, given as i32) {
            (abi::DISTRIBUTE_NONE, _) => size,
            (abi::DISTRIBUTE_BLOCK, abi::DISTRIBUTE_DFLT_DARG) => (size + owners - 1) / owners,
            (_, abi::DISTRIBUTE_DFLT_DARG) => 1,
            _ => given,
        };
        let starts =
            (rank / ranks % owners * block..size).step_by((owners * block).max(1) as usize);
        (size, starts.map(|start| start..size.min(start + block)).collect())
    };
    (0..count).map(dimension).collect()
}
