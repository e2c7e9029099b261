//! See [`shmlink_fuzz::card`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(card);
