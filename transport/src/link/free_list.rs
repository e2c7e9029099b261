//! The policy of a free list: when to reuse, when to grow, and when to refuse.

use std::collections::VecDeque;

/// How a free list grows, in items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The first step.
    pub first: u32,
    /// Each later step.
    pub step: u32,
    /// The most that may be in use, apart from one for each taker that holds none.
    pub cap: u32,
}

/// Items that are made in steps and then reused. It lives in its owner's private memory.
#[derive(Debug)]
pub struct FreeList<T> {
    /// In the order of their return, so that the last is the likeliest to be in a cache.
    free: VecDeque<T>,
    made: u32,
    growth: Growth,
}

impl<T> FreeList<T> {
    /// An empty list, which takes its first step on first use.
    pub fn new(growth: Growth) -> Self {
        Self { free: VecDeque::new(), made: 0, growth }
    }

    /// How many items have been taken and not put back.
    #[inline]
    pub fn in_use(&self) -> u32 {
        self.made - self.free.len() as u32
    }

    /// Whether anyone could take an item without the list having to grow.
    #[inline]
    pub fn has_spare(&self) -> bool {
        !self.free.is_empty() && self.in_use() < self.growth.cap
    }

    /// Takes an item, calling `make` with a number of new ones if none is free. It may make
    /// fewer.
    ///
    /// At the cap, only a taker that `holds_none` gets one. So however much stalled peers hold, each
    /// of the others can go on, one item at a time.
    #[inline]
    pub fn take<I: IntoIterator<Item = T>, E>(
        &mut self,
        holds_none: bool,
        make: impl FnOnce(u32) -> Result<I, E>,
    ) -> Result<Option<T>, E> {
        if self.in_use() >= self.growth.cap && !holds_none {
            return Ok(None);
        }
        if self.free.is_empty() {
            let step = if self.made == 0 { self.growth.first } else { self.growth.step };
            self.add(make(step.min(self.growth.cap.saturating_sub(self.made)).max(1))?);
        }
        Ok(self.free.pop_back())
    }

    /// Adds new items.
    pub fn add(&mut self, items: impl IntoIterator<Item = T>) {
        let in_use = self.in_use();
        self.free.extend(items);
        self.made = in_use + self.free.len() as u32;
    }

    /// How many items there are.
    pub fn made(&self) -> u32 {
        self.made
    }

    /// Takes an item that is free, whatever the cap.
    #[inline]
    pub fn take_free(&mut self) -> Option<T> {
        self.free.pop_back()
    }

    /// The same, but the one that is the least likely to be in a cache.
    #[inline]
    pub fn take_coldest(&mut self) -> Option<T> {
        self.free.pop_front()
    }

    /// The item that would be taken next, if none has to be made.
    #[inline]
    pub fn next(&self) -> Option<&T> {
        self.free.back()
    }

    /// Returns an item that was taken.
    #[inline]
    pub fn put(&mut self, item: T) {
        self.free.push_back(item);
    }
}
