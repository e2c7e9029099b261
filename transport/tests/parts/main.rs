//! Parts that work without an endpoint, each against a plain reference or a peer that a test plays.

mod cells;
mod groups;
#[path = "../support/pipe.rs"]
mod pipe;
mod reliable;
mod reliable_timing;
mod typed;
