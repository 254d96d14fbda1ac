//! Where the ranks' time went, by HDF5 call.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::recorder::record::{Past, Timing};

/// Totals over all ranks and trials.
#[derive(Clone, Debug, Default)]
pub struct Hdf5Time {
    /// The ranks' whole time, from `MPI_Init` on.
    seconds: f64,
    calls: BTreeMap<String, Timing>,
}

#[derive(Serialize)]
pub struct Share<'a> {
    pub call: &'a str,
    pub calls: u64,
    pub seconds: f64,
    pub share: f64,
}

impl Hdf5Time {
    pub fn add(&mut self, past: &Past) {
        self.seconds += past.seconds;
        for (call, timing) in &past.hdf5_time {
            let total = self.calls.entry(call.clone()).or_default();
            total.calls += timing.calls;
            total.seconds += timing.seconds;
        }
    }

    /// The costliest first.
    pub fn shares(&self) -> Vec<Share<'_>> {
        let share =
            |seconds: f64| if self.seconds > 0.0 { (seconds / self.seconds).min(1.0) } else { 0.0 };
        let calls = self.calls.iter();
        let mut shares: Vec<_> = calls
            .map(|(call, &Timing { calls, seconds })| Share {
                call,
                calls,
                seconds,
                share: share(seconds),
            })
            .collect();
        shares.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        shares
    }
}

impl Serialize for Hdf5Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shares().serialize(serializer)
    }
}
