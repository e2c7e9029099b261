//! The platforms on which shmlink is checked.
