//! What every model takes and gives.

use shmlink::platform::Site;
use shmlink_model::Model;

/// The number of executions, or the message of the first that failed.
pub type Explored = Result<u64, String>;

/// What a model is told by whoever runs it.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub preemptions: usize,
    pub weakened: Option<Site>,
}

impl Bounds {
    /// The ranks have light fences. Full ones, on every send, would hide a missing ordering.
    pub fn model(self, ranks: u32) -> Model {
        let model = Model::new(ranks).preemptions(self.preemptions).heavy_fences(true);
        self.weakened.map_or(model, |site| model.weaken(site))
    }
}
