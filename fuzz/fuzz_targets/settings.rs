//! See [`shmlink_fuzz::settings`].

#![cfg_attr(fuzzing, no_main)]

shmlink_fuzz::program!(settings);
