//! Ranges of private memory that a process has shown to its peers.
//!
//! Each has a region that stands in for it, so the checkers see its races as they see any others.

use std::ops::Range;
use std::sync::Arc;

use shmlink::platform::Access;

use super::Kernel;
use super::objects::{Exposure, Region};

/// Lower addresses are left for cookies. It is also the gap between two exposures.
const PAGE: usize = 4096;

/// What lies at a range of addresses.
pub enum Found {
    /// An exposure holds it, at this place.
    Exposed((Arc<Region>, Range<usize>), Access),
    /// An exposure held it once, and now it is anything at all.
    Concealed,
    /// None ever did.
    Nothing,
}

impl<S: Clone> Kernel<S> {
    /// Gives the address of a new exposure, and its region.
    pub(crate) fn expose(
        &mut self,
        owner: usize,
        len: usize,
        access: Access,
    ) -> (usize, Arc<Region>) {
        let end = self.exposures.last_key_value().map_or(0, |(start, last)| start + last.len);
        let (address, region) = (end.next_multiple_of(PAGE) + PAGE, self.new_region(None, len));
        let exposure = Exposure { owner, len, access, region: Some(Arc::clone(&region)) };
        self.exposures.insert(address, exposure);
        (address, region)
    }

    pub(crate) fn conceal(&mut self, address: usize) -> Option<Arc<Region>> {
        self.exposures.get_mut(&address)?.region.take()
    }

    pub(crate) fn find_exposed(&self, owner: usize, address: usize, len: usize) -> Found {
        let Some((start, exposure)) = self.exposures.range(..=address).next_back() else {
            return Found::Nothing;
        };
        let range = address - start..(address - start).saturating_add(len);
        match &exposure.region {
            _ if exposure.owner != owner || range.end > exposure.len => Found::Nothing,
            Some(region) => Found::Exposed((Arc::clone(region), range), exposure.access),
            None => Found::Concealed,
        }
    }
}
