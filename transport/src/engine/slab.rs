//! A table whose values are made and dropped in place.
//!
//! A value that is moved soon after it was written waits for every earlier store, and so for the cache
//! line of the last message. A `SlotMap` moves each value in and out.

use std::ops::{Index, IndexMut};

use slotmap::{Key, KeyData};

struct Slot<K, T> {
    /// That of its value, or of the next to have the slot.
    key: K,
    value: Option<T>,
}

pub(super) struct Slab<K, T> {
    slots: Vec<Slot<K, T>>,
    free: Vec<u32>,
}

impl<K, T> Default for Slab<K, T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

/// The low word of a key is its slot, and the high word an odd number that grows with each use.
const FIRST_USE: u64 = 1 << 32;

pub(super) fn place_of(key: impl Key) -> u32 {
    key.data().as_ffi() as u32
}

impl<K: Key, T> Slab<K, T> {
    #[inline(always)]
    pub(super) fn insert_with(&mut self, make: impl FnOnce() -> T) -> K {
        let place = self.free.pop().unwrap_or_else(|| self.grow());
        let slot = &mut self.slots[place as usize];
        std::mem::forget(slot.value.replace(make()));
        slot.key
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let place = self.slots.len() as u32;
        let key = KeyData::from_ffi(FIRST_USE | u64::from(place)).into();
        self.slots.push(Slot { key, value: None });
        place
    }

    pub(super) fn get(&self, key: K) -> Option<&T> {
        self.slots.get(place_of(key) as usize).filter(|slot| slot.key == key)?.value.as_ref()
    }

    pub(super) fn get_mut(&mut self, key: K) -> Option<&mut T> {
        self.slots.get_mut(place_of(key) as usize).filter(|slot| slot.key == key)?.value.as_mut()
    }

    pub(super) fn remove(&mut self, key: K) -> Option<T> {
        self.get(key)?;
        self.vacate(key).take()
    }

    /// Frees the key of a value that is there. The caller must empty what this gives.
    #[inline(always)]
    pub(super) fn vacate(&mut self, key: K) -> &mut Option<T> {
        self.free.push(place_of(key));
        let slot = &mut self.slots[place_of(key) as usize];
        slot.key = KeyData::from_ffi(key.data().as_ffi().wrapping_add(2 * FIRST_USE)).into();
        &mut slot.value
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// The most values that it has had at once.
    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.slots.iter().filter_map(|slot| Some((slot.key, slot.value.as_ref()?)))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Key, T> Index<K> for Slab<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        self.get(key).expect("only values that are there are named")
    }
}

impl<K: Key, T> IndexMut<K> for Slab<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        self.get_mut(key).expect("only values that are there are named")
    }
}
