//! See [`shmlink_fuzz::network`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(network);
