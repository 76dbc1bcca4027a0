//! A communicator's claim to one group: whether it has it, and when it should ask for it anew.

use netfold_abi::Mpi;
use netfold_driver::{CallSpec, WindowDemand};
use netfold_wire::control::{NARROW_WINDOW, WIDE_WINDOW, WindowWidth};
use netfold_wire::tally::Reason;

use crate::group::{BUSY, Group};

/// The most calls between two requests for room.
const LONGEST_RETRY: u64 = 4096;

#[derive(Default)]
pub struct Tenancy {
    /// The calls that the policy let through, whether or not there was a group for them.
    calls: u64,
    demand: WindowDemand,
    nonblocking: bool,
    held: Option<Held>,
    /// Without a group, the call at which to ask for one.
    ask_at: u64,
    /// Why it last got none.
    pub lack: Option<Reason>,
}

struct Held {
    group: Group,
    asked: WindowWidth,
    /// It was set up before the communicator's needs were known.
    early: bool,
}

impl Tenancy {
    /// As if the communicator had made some calls.
    pub fn with_credit(calls: u64) -> Self {
        Self {
            calls,
            ..Self::default()
        }
    }

    /// Counts a call, and returns the width with which to set a group up before it, if one should be.
    pub fn count(&mut self, share: &CallSpec, blocking: bool) -> Option<WindowWidth> {
        self.calls += 1;
        self.demand.note(share);
        self.nonblocking |= !blocking;
        if self
            .held
            .take_if(|held| !held.group.pin(self.calls))
            .is_some()
        {
            self.ask_at = self.calls;
        }
        (blocking && self.needs_set_up()).then_some(self.demand.width)
    }

    fn needs_set_up(&mut self) -> bool {
        let Some(Held {
            group,
            asked,
            early,
        }) = &mut self.held
        else {
            return self.calls >= self.ask_at;
        };
        // Once the communicator is busy it can take room from any that rests, and keeps its own for
        // good. Nonblocking calls could not widen a narrow group again.
        let review = self.calls >= BUSY && std::mem::take(early);
        match self.demand.width {
            WindowWidth::Narrow => review && group.window > NARROW_WINDOW && !self.nonblocking,
            width => group.window < WIDE_WINDOW && (width > *asked || review),
        }
    }

    /// `set_up` takes the number of the call. Fails only for a reason that will last.
    pub fn renew(
        &mut self,
        mpi: &Mpi,
        asked: WindowWidth,
        set_up: impl FnOnce(u64) -> Result<Group, Reason>,
    ) -> Result<(), Reason> {
        // The old group goes first, so that its room counts towards the new one.
        if let Some(held) = self.held.take() {
            held.group.end(mpi);
        }
        let early = self.calls < BUSY;
        match set_up(self.calls) {
            Ok(group) => {
                self.held = Some(Held {
                    group,
                    asked,
                    early,
                })
            }
            Err(reason @ (Reason::NoRoom | Reason::Outage)) => {
                self.lack = Some(reason);
                self.ask_at = self.calls + self.calls.min(LONGEST_RETRY);
            }
            Err(reason) => return Err(reason),
        }
        Ok(())
    }

    /// With the number of the latest call.
    pub fn group(&mut self) -> Option<(&mut Group, u64)> {
        Some((&mut self.held.as_mut()?.group, self.calls))
    }
}
