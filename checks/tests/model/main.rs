//! The checks of shmlink's core, and of the checkers themselves. They are one program, so that
//! they are linked once and share the cores.

mod collectives;
mod disk;
mod faults;
mod feeds;
mod interrupts;
mod jobs;
mod litmus;
mod machines;
mod matching;
mod memory;
mod portable;
mod programs;
mod properties;
mod protocols;
mod reference;
mod regions;
mod regressions;
mod requests;
mod rings;
mod routes;
mod seq_cst;
mod sharing;
mod shuttle_tests;
mod simulator;
mod single_copy;
mod specification;
mod standard;
mod start_up;
mod support;
mod traffic;
mod verdicts;
mod windows;
