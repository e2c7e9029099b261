//! See [`shmlink_fuzz::pmi`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(pmi);
