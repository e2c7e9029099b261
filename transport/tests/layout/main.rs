//! What processes share means the same to each, whatever its word size, byte order and addresses.

#[path = "../support/bare.rs"]
mod bare;
mod golden;
mod layers;
mod packing;
mod rules;
mod translation;
