//! What processes share means the same to each, whatever its word size, byte order and addresses.

#[path = "../support/bare.rs"]
mod bare;
mod cycles;
mod golden;
mod imports;
mod layers;
mod packing;
mod rules;
mod translation;
