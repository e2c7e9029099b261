//! See [`shmlink_fuzz::mirror`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(mirror);
