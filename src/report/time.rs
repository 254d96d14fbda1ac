//! Where the ranks' time went, by HDF5 call.

use serde::{Deserialize, Serialize};

use crate::evidence::record::Past;

/// Totals over all ranks and trials.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hdf5Time {
    /// The ranks' whole time, from `MPI_Init` on.
    #[serde(skip)]
    seconds: f64,
    /// The costliest first.
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    pub call: String,
    pub calls: u64,
    pub seconds: f64,
    pub share: f64,
}

impl Hdf5Time {
    pub fn add(&mut self, past: &Past) {
        self.seconds += past.seconds;
        for (call, timing) in &past.hdf5_time {
            let at =
                self.shares.iter().position(|known| known.call == *call).unwrap_or_else(|| {
                    self.shares.push(Share { call: call.clone(), ..Share::default() });
                    self.shares.len() - 1
                });
            self.shares[at].calls += timing.calls;
            self.shares[at].seconds += timing.seconds;
        }
        for total in self.shares.iter_mut().filter(|_| self.seconds > 0.0) {
            total.share = (total.seconds / self.seconds).min(1.0);
        }
        self.shares.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    }
}
