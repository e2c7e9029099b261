//! The interpreter. It goes as far as it can without waiting, and then says what it needs.

use std::ops::Range;
use std::sync::Arc;

use super::areas::{Areas, Memory};
use super::batch::Batch;
use super::call::{Call, Kind, Shape};
use super::op::Kernel;
use super::plan::plan;
use super::step::{Schedule, Step};
use super::value::Collective;
use crate::Error;
use crate::client::{Engine, Halt, Need, Port, Signature, Ticket, Tree, grown};
use crate::engine::Within;
use crate::platform::Host;

/// Programs repeat a few calls, which then need no new schedule.
const KEPT_PLANS: usize = 12;

/// How a call has ended. It fits a register.
type Outcome = Result<(), Box<Error>>;

#[derive(Default)]
struct Plan {
    /// The call whose whole schedule this is, in the communicator of that tree.
    made_for: Option<Shape>,
    ranges: [Vec<Range<usize>>; 2],
    tree: Option<Arc<Tree>>,
    signature: Signature,
    schedule: Schedule,
}

impl Plan {
    #[inline(always)]
    fn fits(&self, (shape, call): (Shape, &Call<'_>), tree: &Arc<Tree>) -> bool {
        self.made_for == Some(shape)
            && self.tree.as_ref().is_some_and(|it| Arc::ptr_eq(it, tree))
            && call.ranges().is_none_or(|ranges| self.ranges == ranges)
    }
}

/// One member's way through a call. It is kept for later calls, with its memory.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) ticket: Ticket,
    /// What is wrong with this member's own arguments.
    refusal: Option<Box<Error>>,
    need: Option<Need>,
    plans: Vec<Plan>,
    /// The current plan, and the one that was made last.
    plan: usize,
    newest: usize,
    segment: usize,
    step: usize,
    batch: Batch,
    memory: Memory,
    /// For the frames that open transfers.
    buffer: Vec<u64>,
}

impl Run {
    /// Gives the call its position. A failure here has no effect on the other members.
    ///
    /// Only if it `may_offer` do partners read the call's buffers in place.
    #[inline(always)]
    pub(crate) fn begin<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        (within, call): (Within<'_>, &Call<'_>),
        may_offer: bool,
    ) -> Result<(), Error> {
        let team = engine.calls().team(within)?;
        self.ticket = engine.calls().begin(
            team,
            #[inline(always)]
            |tree| self.choose_plan(call, tree),
        );
        (self.segment, self.step, self.batch.may_offer) = (0, 0, may_offer);
        Ok(())
    }

    /// Programs repeat their calls in a cycle, so the search starts at the last one's plan.
    #[inline(always)]
    fn choose_plan(&mut self, call: &Call<'_>, tree: &Arc<Tree>) -> Signature {
        let (shape, count) = (call.shape(), self.plans.len());
        for _ in 0..count {
            let plan = &self.plans[self.plan];
            if plan.fits((shape, call), tree) {
                return plan.signature;
            }
            self.plan = if self.plan + 1 < count { self.plan + 1 } else { 0 };
        }
        self.prepare(call, tree);
        self.plans[self.plan].signature
    }

    #[inline(never)]
    fn prepare(&mut self, call: &Call<'_>, tree: &Arc<Tree>) {
        // One that will not be used again, as when it has segments, makes way at once.
        if self.plans.get(self.newest).is_some_and(|plan| plan.made_for.is_some()) {
            self.newest = (self.newest + 1) % KEPT_PLANS;
        }
        self.plans.resize_with(self.plans.len().max(self.newest + 1), Plan::default);
        let checked = call.check((tree.rank, tree.size));
        let plan = &mut self.plans[self.newest];
        plan.signature = checked.as_ref().map_or(Signature::REFUSED, |&len| call.signature(len));
        for (kept, ranges) in plan.ranges.iter_mut().zip(call.ranges().unwrap_or_default()) {
            ranges.clone_into(kept);
        }
        (plan.tree, self.plan, self.refusal) =
            (Some(Arc::clone(tree)), self.newest, checked.err().map(Box::new));
        self.plan_segment(call, 0);
    }

    #[inline(never)]
    fn plan_segment(&mut self, call: &Call<'_>, segment: usize) {
        let Plan { made_for, tree, schedule, .. } = &mut self.plans[self.plan];
        let kind = if self.refusal.is_some() { Kind::Refused } else { call.kind };
        plan((call, kind), tree.as_ref().expect("it has been prepared"), segment, schedule);
        (self.segment, self.step) = (segment, 0);
        *made_for = Some(call.shape())
            .filter(|_| segment == 0 && !schedule.has_more && kind != Kind::Refused);
        grown(&mut self.memory.scratch, schedule.scratch_bytes);
    }

    /// Gives the call's outcome, unless it [needs](Self::need) something. It looks for that so many `spins`
    /// first. Errors name members.
    #[inline(always)]
    pub(crate) fn advance<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        work: (&mut Call<'_>, &mut dyn Kernel),
        spins: u32,
    ) -> Option<Outcome> {
        let mut port = engine.calls().port(self.ticket, spins);
        // What comes from here on may be too late for these steps.
        let (news, taken) = (port.news(), self.take_steps(&mut port, work));
        engine.settle();
        if let Err(halt) = taken {
            return self.halt(engine, (halt, news));
        }
        engine.calls().end(self.ticket, !self.plans[self.plan].schedule.listens);
        Some(if self.refusal.is_none() { Ok(()) } else { self.refusal.take().map_or(Ok(()), Err) })
    }

    /// What the call waits for.
    pub(crate) fn need(&self) -> Need {
        self.need.expect("it has halted")
    }

    #[inline(never)]
    fn halt<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        (halt, news): (Halt, u64),
    ) -> Option<Outcome> {
        match halt {
            Halt::Wait(member, want) => {
                self.need = Some(engine.calls().need((self.ticket, news), (member, want)));
                None
            }
            Halt::Move(error) => self.move_barrier(engine, &error),
            Halt::Fail(error) => Some(Err(self.give_up(engine, *error))),
        }
    }

    #[cold]
    fn move_barrier<H: Host>(&mut self, engine: &mut Engine<H>, why: &Error) -> Option<Outcome> {
        match engine.calls().move_barrier(self.ticket, why) {
            Ok(ticket) => (self.ticket, self.step) = (ticket, 0),
            Err(error) => return Some(Err(self.give_up(engine, error))),
        }
        let Collective { mut call, mut kernel } = Collective::lasting_barrier();
        self.advance(engine, (&mut call, &mut kernel), 0)
    }

    /// Ends the call here and at the other members. Gives the error to report.
    #[cold]
    pub(crate) fn give_up<H: Host>(&mut self, engine: &mut Engine<H>, error: Error) -> Box<Error> {
        let error = self.refusal.take().unwrap_or(error.into());
        let Schedule { steps, transfers, .. } = &self.plans[self.plan].schedule;
        if let (Some(Step::Batch(batch)), true) = (steps.get(self.step), engine.may_clean_up()) {
            self.batch.give_up(&transfers[batch.clone()], &mut engine.calls().port(self.ticket, 0));
        }
        engine.calls().give_up(self.ticket, &error, transfers.iter().filter_map(|it| it.partner()));
        error
    }

    #[inline(always)]
    fn take_steps<H: Host>(
        &mut self,
        port: &mut Port<'_, H>,
        (call, kernel): (&mut Call<'_>, &mut dyn Kernel),
    ) -> Result<(), Halt> {
        port.check_turn(self.ticket)?;
        loop {
            let Self { plans, plan, step, batch, memory, buffer, .. } = self;
            let (schedule, mut areas) = (&plans[*plan].schedule, Areas::new(call, kernel, memory));
            while let Some(next) = schedule.steps.get(*step) {
                match *next {
                    Step::Copy { ref from, ref to } => areas.copy(from, to),
                    Step::Post { span, len, ref readers, is_second } => {
                        let readers = &schedule.readers[readers.clone()];
                        port.post((readers, is_second), (len, areas.for_wire(span)), buffer)?;
                    }
                    Step::Read { from, is_second, len, ref target, .. } if target.span.len == 0 => {
                        port.read_post((from, is_second), (0, len), &mut [], buffer)?;
                    }
                    Step::Read { from, is_second, offset, len, ref target } => areas.fill(
                        target,
                        #[inline(always)]
                        |into| port.read_post((from, is_second), (offset, len), into, buffer),
                    )?,
                    Step::List(to) => areas.list(&schedule.table, to),
                    Step::Pick { from, place, len, target } => areas
                        .fill(&target.into(), |into| port.pick(from, (place, len), into, buffer))?,
                    Step::Batch(ref range) => {
                        batch.advance(
                            &schedule.transfers[range.clone()],
                            (port, &mut areas, buffer),
                        )?;
                    }
                }
                *step += 1;
            }
            if !schedule.has_more {
                return port.flush();
            }
            self.plan_segment(call, self.segment + 1);
        }
    }
}
