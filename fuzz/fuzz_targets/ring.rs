//! See [`shmlink_fuzz::ring`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(ring);
