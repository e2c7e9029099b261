//! Which of a program's orderings are needed.

use std::fmt::{self, Debug};
use std::panic::Location;
use std::sync::atomic::Ordering;

use shmlink::Endpoint;

use super::check::{all_are_ok, asserting};
use super::report::{Judge, Replay};
use super::series::{Program, Subject};
use super::shrink::quietly;
use super::simulation::joined;
use super::usage::Usage;
use super::{Run, Sim, Simulation};

/// What [`Simulation::orderings`] has found. It displays as a line for each ordering.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Orderings {
    /// One for each ordering but `Relaxed` that ran, in the order of the source.
    pub needs: Vec<Need>,
}

/// How strong one ordering in the program has to be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Need {
    /// Where the program gives it.
    pub location: &'static Location<'static>,
    /// To what: a `load`, a `store`, an `update`, a `failed update` or a `fence`.
    pub operation: &'static str,
    /// What the program says.
    pub written: Ordering,
    /// The weakest with which no run failed. For a fence, `Relaxed` means none at all.
    pub needed: Ordering,
    /// How a run failed with a still weaker one.
    pub evidence: Option<String>,
}

impl Orderings {
    /// Those that are stronger than any run needed.
    pub fn too_strong(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().filter(|need| need.needed != need.written)
    }
}

impl Simulation {
    /// Finds which orderings of the program's [`Atomic`](shmlink::Atomic)s and fences are needed.
    ///
    /// After a [`check`](Self::check), it weakens each in turn and makes all runs again. A weakening
    /// that passes stays in place for the next, so what is reported passes as a whole. A failure
    /// proves that an ordering is needed. A pass shows only that these runs did not need it.
    ///
    /// # Panics
    ///
    /// As `check` does, with the orderings as they are written.
    #[track_caller]
    pub fn orderings<T: Send + 'static, E: Debug + Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Orderings {
        self.weaken_each(joined(program), &mut all_are_ok::<T, E>())
    }

    /// Like [`orderings`](Self::orderings), with runs judged as by [`check_with`](Self::check_with).
    ///
    /// # Panics
    ///
    /// As `check_with` does, with the orderings as they are written.
    #[track_caller]
    pub fn orderings_with<T: Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
        inspect: impl FnMut(&Run<T>),
    ) -> Orderings {
        self.weaken_each(joined(program), &mut asserting(inspect))
    }

    #[track_caller]
    fn weaken_each(&self, program: Program, judge: Judge<'_>) -> Orderings {
        let mut usages: Vec<Usage> = Vec::new();
        self.judge(program.clone(), &mut |run| {
            let new =
                Vec::from_iter(run.notes.usages.iter().filter(|usage| !usages.contains(usage)));
            usages.extend(new);
            judge(run)
        });
        usages.sort_by_key(|usage| (usage.location, usage.role));

        let mut subject = Subject { rules: self.clone().record(true).rules, program };
        let need = |usage: Usage| {
            let mut evidence = None;
            let passes = |&weaker: &Ordering| {
                subject.rules.replaced.push((usage, weaker));
                let failed = self.search(&subject, &Replay::default(), judge, |_, _| ());
                let Some(failed) = failed else { return true };
                subject.rules.replaced.pop();
                let why = failed.complaint.text.lines().next().unwrap_or_default();
                evidence = Some(format!("with {weaker:?}, seed {} fails: {why}", failed.run.seed));
                false
            };
            let needed = usage.weaker().iter().copied().find(passes).unwrap_or(usage.ordering);
            let (location, operation, written) =
                (usage.location, usage.role.name(), usage.ordering);
            Need { location, operation, written, needed, evidence }
        };
        Orderings { needs: quietly(|| usages.into_iter().map(need).collect()) }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { location, operation, written, needed, evidence } = self;
        write!(f, "{location}: the {operation}'s {written:?} ")?;
        match needed {
            _ if needed == written => write!(f, "is needed"),
            Ordering::Relaxed => write!(f, "was needed in no run"),
            _ => write!(f, "could be {needed:?}"),
        }?;
        evidence.iter().try_for_each(|evidence| write!(f, "; {evidence}"))
    }
}

impl fmt::Display for Orderings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.needs.is_empty() {
            return writeln!(f, "no ordering but Relaxed ran; only those of a Region can be seen");
        }
        self.needs.iter().try_for_each(|need| writeln!(f, "{need}"))
    }
}
