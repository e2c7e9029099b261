//! What processes share means the same to each, whatever its word size, byte order and addresses.

mod golden;
mod layers;
mod packing;
mod translation;
