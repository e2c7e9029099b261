//! One endpoint, whose peers are links that a test drives frame by frame, on a virtual clock.
//!
//! Between two real endpoints a wrong choice is often made good: a request does what an attempt
//! has declined, and a time-out ends a sleep that nothing else would. These tests see the choice.

mod attempts;
mod board;
mod calls;
mod flow;
mod gapped;
mod growth;
mod late;
mod matching;
mod mpi_rules;
mod nonsense;
pub(crate) mod rig;
mod single_copy;
mod waiting;

#[allow(dead_code, reason = "the fuzz targets and other tests use the rest")]
#[path = "../../tests/support"]
pub(crate) mod support {
    pub mod exposures;
    pub mod jobs;
    pub mod pipe;
    pub mod solo;
    pub mod stand_in;
    pub mod threads;
}
