//! See [`shmlink_fuzz::greeting`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(greeting);
