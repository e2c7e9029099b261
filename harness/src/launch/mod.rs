//! Starts a job on this machine.
