//! See [`shmlink_fuzz::operations`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(operations);
