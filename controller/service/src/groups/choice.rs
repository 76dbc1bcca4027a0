//! Gives each group its table of the calls that gain by offload.

use std::collections::VecDeque;
use std::time::Duration;

use netfold_planning::estimate::{Estimate, Tuning};
use netfold_planning::{Plan, Topology};
use netfold_wire::Collective;
use netfold_wire::control::{FoldScope, OffloadTable, WIDE_WINDOW};

/// How many estimated tables are kept, since groups of one shape come again and again.
const REMEMBERED: usize = 32;

#[derive(Default)]
pub struct Chooser {
    measured: Option<Tuning>,
    recent: VecDeque<((Estimate, FoldScope), OffloadTable)>,
}

impl Chooser {
    /// `measured` takes the estimate's place. The default has no measured times.
    pub fn new(measured: Option<Tuning>) -> Self {
        let recent = VecDeque::new();
        Self { measured, recent }
    }

    /// `window` is the window that the group's large calls get.
    pub fn table(
        &mut self,
        topology: &Topology,
        plan: &Plan,
        fold: FoldScope,
        window: u16,
    ) -> OffloadTable {
        let mut estimate = (plan.estimate_on(topology)).expect("a plan's frames reach their cells");
        estimate.window = window;
        estimate.is_squeezed = window < plan.widest_window(Duration::ZERO).min(WIDE_WINDOW);
        if let Some((_, table)) = self.recent.iter().find(|known| known.0 == (estimate, fold)) {
            return table.clone();
        }
        // With several ranks on a host, a Scan uses the group of an Exscan.
        let is_scan = fold != FoldScope::All;
        let has_collective =
            |collective: Collective| (collective.fold() != FoldScope::All) == is_scan;
        let table = estimate.table(self.measured.as_ref(), has_collective);
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front(((estimate, fold), table.clone()));
        table
    }
}
