//! Datatypes and operators that the library will be given later, and so must not free yet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::abi::{Handle, Ptr};
use crate::error::{Result, locked};

/// The program holds one reference, until it frees the object.
static KEPT: Mutex<BTreeMap<usize, Arc<Kept>>> = Mutex::new(BTreeMap::new());

/// If the program has freed its object meanwhile, this does so in the end.
#[derive(Default)]
pub struct Kept(OnceLock<Box<dyn Fn() + Send + Sync>>);

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.get().inspect(|free| free());
    }
}

pub fn keep(handle: impl Handle) -> Option<Arc<Kept>> {
    (!handle.is_predefined()).then(|| Arc::clone(locked(&KEPT).entry(handle.bits()).or_default()))
}

/// Frees the object by `real`, now or once it is no longer kept.
pub fn free<H: Handle + Send + Sync + 'static>(
    pointer: Ptr<H>,
    null: H,
    real: fn(Ptr<H>) -> Result,
) -> Result {
    let handle = pointer.get()?;
    let kept = locked(&KEPT).remove(&handle.bits());
    match kept.filter(|kept| Arc::strong_count(kept) > 1) {
        Some(kept) => _ = kept.0.set(Box::new(move || _ = real(Ptr::to(&mut { handle })))),
        None => return real(pointer),
    }
    pointer.set(null)
}
