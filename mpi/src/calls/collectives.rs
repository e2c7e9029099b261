//! Collective calls, which the transport makes on bytes.

use std::ffi::c_int;
use std::ops::Range;

use shmlink::{Collective, Operator, Rank, Raw};

use super::between;
use super::communicators::private_space;
use super::given::{Equal, Form, Given, Mixed, One, Ranges, Shape, Varying, moves};
use crate::abi;
use crate::args::{Address, In, Numbers};
use crate::communicator::{Communicator, Lane};
use crate::datatype::{Data, Datatype, Lent};
use crate::error::{Result, require};
use crate::operation::{Ending, State};
use crate::operator::Reduction;
use crate::request::When;
use crate::runtime::call;
use crate::sync::Ref;

/// The arguments of a call at this rank.
struct Call<I = Shape, R = Shape> {
    comm: Ref<Communicator>,
    /// `None` if the call is in place.
    input: Option<Given<I>>,
    output: Given<R>,
}

/// Its two sides, for the transport.
struct Buffers<'a> {
    input: Option<&'static [u8]>,
    output: &'static mut [u8],
    sent: &'a [Range<usize>],
    received: &'a [Range<usize>],
}

impl Buffers<'static> {
    fn of((input, output): &(Option<Lent>, Lent)) -> Self {
        let (sent, received) = (input.as_ref().unwrap_or(output).ranges(), output.ranges());
        Self { input: input.as_ref().map(Lent::bytes), output: output.bytes_mut(), sent, received }
    }
}

/// The transport's call of this name, or its twin that works in place.
macro_rules! either {
    ($buffers:ident, $name:ident | $in_place:ident($($root:ident)?; $($op:expr)?)) => {
        match $buffers.input {
            Some(input) => Collective::$name($($root,)? input, $buffers.output $(, $op)?),
            None => Collective::$in_place($($root,)? $buffers.output $(, $op)?),
        }
    };
}

impl<I: Form, R: Form> Call<I, R> {
    #[inline(always)]
    fn new(comm: Ref<Communicator>, input: Option<Given<I>>, output: Given<R>) -> Self {
        Self { comm, input, output }
    }

    /// Its buffers as they are, if they are apart and have basic types.
    #[inline(always)]
    fn plain<'a>(&self, [sent, received]: &'a mut [Ranges; 2]) -> Option<Buffers<'a>> {
        let size = self.comm.size as usize;
        let output = self.output.1.plain(self.output.0, size, received)?;
        let (input, sent) = match self.input {
            Some(Given(address, form)) => {
                let input =
                    form.plain(address, size, sent).filter(|it| it.is_apart_from(output))?;
                (Some(input.bytes()), &sent[..])
            }
            None => (None, &received[..]),
        };
        Some(Buffers { input, output: output.bytes_mut(), sent, received })
    }

    /// `describe` gets the buffers and `op`, which is `()` unless the call reduces.
    #[inline(always)]
    fn run<A: Clone + Send + 'static, O: Operator<u8> + Send + 'static>(
        self,
        (when, op): (When, A),
        describe: impl Fn(Buffers<'_>, A) -> Collective<'_, u8, O> + Send + 'static,
    ) -> Result {
        match (when, self.plain(&mut Default::default())) {
            (When::Now(_), Some(buffers)) => run_now(&self.comm, &mut describe(buffers, op)),
            (When::Start(_), Some(Buffers { input, output, sent: [], received: [] })) => {
                let buffers = Buffers { input, output, sent: &[], received: &[] };
                when.run_once(&self.comm, |raw, comm, state| {
                    start((raw, comm.lane(Lane::Exchanges), state), describe(buffers, op), ())
                })
            }
            _ => Call {
                comm: self.comm,
                input: self.input.map(Given::any),
                output: self.output.any(),
            }
            .run_any(when, move |buffers| describe(buffers, op.clone())),
        }
    }
}

impl Call {
    #[inline(never)]
    fn run_any<O: Operator<u8> + Send + 'static>(
        self,
        when: When,
        describe: impl Fn(Buffers<'static>) -> Collective<'static, u8, O> + Send + 'static,
    ) -> Result {
        let size = self.comm.size as usize;
        let (input, output) =
            (self.input.map(|it| it.side(size)).transpose()?, self.output.side(size)?);
        let lend = move || -> Result<_> {
            let output = output.lend(None)?;
            let lent = (input.as_ref().map(|input| input.lend(Some(&output))).transpose()?, output);
            let gaps = (lent.0.as_ref().and_then(Lent::gapped), lent.1.gapped());
            Ok((describe(Buffers::of(&lent)).with_gaps(gaps.0, gaps.1), lent))
        };
        let space = match when {
            When::Now(_) => {
                return lend().and_then(|(mut call, _lent)| run_now(&self.comm, &mut call));
            }
            When::Start(_) => None,
            // Ranks may start their persistent calls in different orders.
            When::Persist(_) => Some(private_space(&self.comm)?),
        };
        when.run(&self.comm, move |raw, comm, state| {
            let (call, lent) = lend()?;
            start(
                (raw, space.as_ref().unwrap_or_else(|| comm.lane(Lane::Exchanges)), state),
                call,
                lent,
            )
        })
    }
}

#[inline(always)]
fn run_now(comm: &Communicator, call: &mut Collective<'_, u8, impl Operator<u8>>) -> Result {
    let timeout = None;
    call!(&comm.space => run_by_reference(call, timeout))
}

/// The request keeps what `call` has been `lent`.
fn start(
    (raw, space, state): (&mut Raw, &shmlink::Communicator, &mut State),
    call: Collective<'static, u8, impl Operator<u8> + Send + 'static>,
    lent: impl Send + 'static,
) -> Result {
    let request = State::start(raw, space, |scope| scope.start(call))?;
    *state = State::Running(request, Ending::Collective(Box::new(move || drop(lent))));
    Ok(())
}

#[inline(always)]
fn root_of(comm: &Communicator, root: c_int) -> Result<(Rank, bool)> {
    let size = comm.size;
    require!((0..size).contains(&root), ERR_ROOT, "there is no rank {root} among {size}");
    Ok((Rank(root as u32), root == comm.rank))
}

#[inline(always)]
fn varying<'a, F: Form, O: Operator<u8>>(
    call: Collective<'a, u8, O>,
    ranges: &'a [Range<usize>],
) -> Collective<'a, u8, O> {
    if F::VARIES { call.varying(ranges) } else { call }
}

pub fn barrier(comm: abi::Comm, when: When) -> Result {
    let comm = Communicator::get(comm)?;
    match when {
        _ if comm.is_inter() => between::barrier(&comm, when),
        When::Now(_) => call!(&comm.space => barrier()),
        _ => Call { comm, input: None, output: Given(Address::NULL, Shape::Nothing) }
            .run_any(when, |_| Collective::barrier()),
    }
}

pub fn bcast(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    root: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        let given = Given(buffer, One(count, datatype)).any();
        return between::scatter(given, given, root, &comm, when);
    }
    let ((root, _), data) = (root_of(&comm, root)?, Given(buffer, One(count, datatype)));
    let call = Call::<One, _>::new(comm, None, data);
    call.run(
        (when, ()),
        #[inline(always)]
        move |it, ()| Collective::broadcast(root, it.output),
    )
}

#[inline(always)]
fn gather_any<F: Form>(
    own: Given<One>,
    all: Given<F>,
    root: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        return between::gather(own.any(), all.any(), root, &comm, when);
    }
    let (root, is_root) = root_of(&comm, root)?;
    let own = if is_root { own.unless_in_place() } else { Some(own) };
    Call::new(comm, own, all.only_if(is_root)).run(
        (when, ()),
        #[inline(always)]
        move |it, ()| varying::<F, _>(either!(it, gather | gather_in_place(root;)), it.received),
    )
}

#[inline(always)]
fn scatter_any<F: Form>(
    all: Given<F>,
    own: Given<One>,
    root: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        return between::scatter(all.any(), own.any(), root, &comm, when);
    }
    let (root, is_root) = root_of(&comm, root)?;
    if is_root && own.0 == Address::IN_PLACE {
        return Call::<F, _>::new(comm, None, all).run(
            (when, ()),
            #[inline(always)]
            move |it, ()| varying::<F, _>(Collective::scatter_in_place(root, it.output), it.sent),
        );
    }
    Call::new(comm, Some(all.only_if(is_root)), own).run(
        (when, ()),
        #[inline(always)]
        move |it, ()| varying::<F, _>(either!(it, scatter | scatter_in_place(root;)), it.sent),
    )
}

#[inline(always)]
fn allgather_any<F: Form>(own: Given<One>, all: Given<F>, comm: abi::Comm, when: When) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        return between::all_to_all(own.any(), all.any(), &comm, when);
    }
    Call::new(comm, own.unless_in_place(), all).run(
        (when, ()),
        #[inline(always)]
        |it, ()| varying::<F, _>(either!(it, all_gather | all_gather_in_place(;)), it.received),
    )
}

#[inline(always)]
fn alltoall_any<F: Form>(
    sent: Given<F>,
    received: Given<F>,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        return between::all_to_all(sent.any(), received.any(), &comm, when);
    }
    Call::new(comm, sent.unless_in_place(), received).run(
        (when, ()),
        #[inline(always)]
        |it, ()| match it.input {
            Some(input) if F::VARIES => {
                Collective::all_to_all_varying(input, it.sent, it.output, it.received)
            }
            _ => varying::<F, _>(either!(it, all_to_all | all_to_all_in_place(;)), it.received),
        },
    )
}

type Type = abi::Datatype;

moves! {
    gather = gather_any(One(n: i64, s: Type), Equal(m: i64, t: Type), root);
    gatherv = gather_any(One(n: i64, s: Type), Varying(m: Numbers, at: Numbers, t: Type), root);
    scatter = scatter_any(Equal(n: i64, s: Type), One(m: i64, t: Type), root);
    scatterv = scatter_any(Varying(n: Numbers, at: Numbers, s: Type), One(m: i64, t: Type), root);
    allgather = allgather_any(One(n: i64, s: Type), Equal(m: i64, t: Type));
    allgatherv = allgather_any(One(n: i64, s: Type), Varying(m: Numbers, at: Numbers, t: Type));
    alltoall = alltoall_any(Equal(n: i64, s: Type), Equal(m: i64, t: Type));
    alltoallv = alltoall_any(
        Varying(n: Numbers, p: Numbers, s: Type), Varying(m: Numbers, q: Numbers, t: Type)
    );
    alltoallw = alltoall_any(
        Mixed(n: Numbers, p: Numbers, s: In<Type>), Mixed(m: Numbers, q: Numbers, t: In<Type>)
    );
}

/// A reduction whose result has the shape of its input. Unless it is in place, this rank gives a
/// buffer for that only if it `gets_result`.
#[inline(always)]
fn reduction(
    comm: Ref<Communicator>,
    (input, output): (Address, Address),
    (count, datatype, op): (i64, Type, abi::Op),
    gets_result: bool,
) -> Result<(Call<One, Option<One>>, Reduction)> {
    let input = Given(input, One(count, datatype)).unless_in_place();
    let output = Given(output, One(count, datatype)).only_if(gets_result || input.is_none());
    Ok((Call::new(comm, input, output), Reduction::new(op, &Datatype::get(datatype)?)?))
}

pub fn reduce(
    input: Address,
    output: Address,
    count: i64,
    datatype: Type,
    op: abi::Op,
    root: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    if comm.is_inter() {
        let [input, output] = [input, output].map(|it| Given(it, One(count, datatype)).any());
        return between::reduce(input, output, op, root, &comm, when);
    }
    let (root, is_root) = root_of(&comm, root)?;
    require!(is_root || input != Address::IN_PLACE, ERR_BUFFER, "only the root reduces in place");
    let (call, op) = reduction(comm, (input, output), (count, datatype, op), is_root)?;
    call.run(
        (when, op),
        #[inline(always)]
        move |it, op| either!(it, reduce | reduce_in_place(root; op)),
    )
}

fn allreduce_between(
    (input, output): (Address, Address),
    (count, datatype, op): (i64, Type, abi::Op),
    comm: &Ref<Communicator>,
    when: When,
) -> Result {
    let (input, output) = (Data::new(input, count, datatype)?, Data::new(output, count, datatype)?);
    between::all_reduce(input, (output, 0), op, comm, when)
}

/// A scan has no meaning between two groups.
fn scan_between<A, B>(_: A, _: B, comm: &Communicator, _: When) -> Result {
    comm.require_intra()
}

/// Writes reductions that give a result to each rank from `first` on.
macro_rules! reductions {
    ($($name:ident = $call:ident | $in_place:ident, first: $first:literal, $between:ident;)*) => {$(
        pub fn $name(
            input: Address, output: Address, count: i64, datatype: Type, op: abi::Op,
            comm: abi::Comm, when: When,
        ) -> Result {
            let comm = Communicator::get(comm)?;
            if comm.is_inter() {
                return $between((input, output), (count, datatype, op), &comm, when);
            }
            let gets_result = comm.rank >= $first;
            let (call, op) = reduction(comm, (input, output), (count, datatype, op), gets_result)?;
            call.run((when, op), #[inline(always)] |it, op| either!(it, $call | $in_place(; op)))
        }
    )*};
}

reductions! {
    allreduce = all_reduce | all_reduce_in_place, first: 0, allreduce_between;
    scan = scan | scan_in_place, first: 0, scan_between;
    exscan = exclusive_scan | exclusive_scan_in_place, first: 1, scan_between;
}

#[inline(always)]
fn reduce_scatter_any<F: Form>(
    (input, output): (Address, Address),
    (all, own): (F, i64),
    (datatype, op): (Type, abi::Op),
    comm: Ref<Communicator>,
    when: When,
) -> Result {
    if comm.is_inter() {
        let blocks = Given(input, all).any().blocks(comm.size as usize)?;
        let items = |end| blocks[..end as usize].iter().map(|it| it.count).sum::<usize>();
        let input = Data::new(input, items(comm.size) as i64, datatype)?;
        let output = (Data::new(output, own, datatype)?, items(comm.rank));
        return between::all_reduce(input, output, op, &comm, when);
    }
    let (input, op) = (Given(input, all), Reduction::new(op, &Datatype::get(datatype)?)?);
    match input.unless_in_place() {
        None => Call::<F, _>::new(comm, None, Given(output, all)).run((when, op), |it, op| {
            varying::<F, _>(Collective::reduce_scatter_in_place(it.output, op), it.sent)
        }),
        input => {
            Call::new(comm, input, Given(output, One(own, datatype))).run((when, op), |it, op| {
                varying::<F, _>(
                    either!(it, reduce_scatter | reduce_scatter_in_place(; op)),
                    it.sent,
                )
            })
        }
    }
}

pub fn reduce_scatter_block(
    input: Address,
    output: Address,
    count: i64,
    datatype: Type,
    op: abi::Op,
    comm: abi::Comm,
    when: When,
) -> Result {
    let shapes = (Equal(count, datatype), count);
    reduce_scatter_any((input, output), shapes, (datatype, op), Communicator::get(comm)?, when)
}

pub fn reduce_scatter(
    input: Address,
    output: Address,
    counts: Numbers,
    datatype: Type,
    op: abi::Op,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    let own = counts.get(comm.rank as usize)?;
    let shapes = (Varying(counts, None, datatype), own);
    reduce_scatter_any((input, output), shapes, (datatype, op), comm, when)
}
