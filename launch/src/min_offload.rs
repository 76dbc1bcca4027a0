//! `--min-offload`: the least share of calls that a run must offload.

use std::str::FromStr;

use netfold_study::units::{choose, probability};
use netfold_wire::calls::Call;

use crate::report::Report;

#[derive(Clone, Copy)]
pub struct MinOffload {
    /// `None` for all collectives together.
    call: Option<Call>,
    share: f64,
}

impl FromStr for MinOffload {
    type Err = String;

    /// `90%` or `bcast=100%`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (call, share) = text.split_once(['=', ':']).unzip();
        let advice = "give a share such as 90% or 0.9, or a call and a share, such as bcast=100%";
        Ok(Self {
            call: call
                .map(|call| choose(call, Call::ALL, Call::name))
                .transpose()?,
            share: probability(share.unwrap_or(text)).map_err(|_| advice)?,
        })
    }
}

impl MinOffload {
    /// What to tell the user, if the run has offloaded too little.
    pub fn shortfall(self, report: &Report) -> Option<String> {
        let ((offloaded, all), name) = (
            report.share(self.call),
            self.call.map_or("collective", Call::name),
        );
        let share = offloaded as f64 / all as f64;
        match all {
            0 => (self.share > 0.0).then(|| format!("--min-offload: no {name} call was made")),
            // Parsing a percentage may round it up by a bit.
            _ => (share < self.share * (1.0 - f64::EPSILON)).then(|| {
                let [share, least] = [share, self.share].map(|share| (100.0 * share) as f32);
                format!("--min-offload: {offloaded} of {all} {name} calls were offloaded, which is {share}% and not {least}%")
            }),
        }
    }
}
