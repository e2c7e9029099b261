//! See [`shmlink_fuzz::reliable`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(reliable);
