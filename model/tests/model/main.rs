//! The checks of shmlink's core, and of the checkers themselves. They are one program, so that
//! they are linked once and share the cores.

mod litmus;
