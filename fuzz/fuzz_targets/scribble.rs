//! See [`shmlink_fuzz::scribble`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(scribble);
