//! Networks to replay a program on, whose times come from the baseline and from the RTL.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use netfold_driver::is_worth_offloading;
use netfold_network::Recorder;
use netfold_network::timed::{self, Overlap};
use netfold_planning::conditions::{Conditions, DRIVER_COST, Picos};
use netfold_planning::estimate::{PAYLOAD, floor, on_wire};
use netfold_study::stats::{Sample, between};
use netfold_study::{CollectiveCost, MessageCost, Network, StudyError};
use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use netfold_wire::Collective;
use netfold_wire::frame::MAX_PAYLOAD;

use crate::baseline::Baseline;
pub use crate::deprecated::in_networks::*;
use crate::{Bench, BenchError, Workload};

/// These sizes are simulated as they are needed. Times are linear between them, and past them.
const SIZES: [u64; 9] = [
    8,
    32,
    128,
    512,
    2 << 10,
    8 << 10,
    32 << 10,
    128 << 10,
    512 << 10,
];
/// No size is simulated whose messages, on all ranks together, take more.
const MOST_BYTES: usize = 64 << 20;
/// The runs that make a distribution, where links have faults.
const SEEDS: u64 = 20;
/// No message is larger, and so times do not overflow.
const LARGEST: u64 = 1 << 40;

fn nanos(time: Picos) -> Nanos {
    time / 1000
}

/// Conditions with these links' bandwidth, in which hosts take what the wire leaves of their latency.
pub fn conditions_like(links: LinkParams, conditions: Conditions) -> Conditions {
    let link_rate = links.bandwidth.map_or(conditions.link_rate, |rate| {
        (rate as f64 * (1.0 - links.traffic)) as u64
    });
    let mut conditions = Conditions {
        link_rate: link_rate.max(1_000_000),
        ..conditions
    };
    let host = conditions.cost(1) + conditions.host_to_wire;
    let wanted = (1000 * links.latency).saturating_sub(floor(&conditions, 1, 0) - 2 * host) / 2;
    if wanted > host {
        conditions.host_to_wire += wanted - host;
    } else {
        for part in [
            &mut conditions.call_cost,
            &mut conditions.frame_cost,
            &mut conditions.host_to_wire,
        ] {
            *part = *part * wanted / host.max(1);
        }
    }
    conditions
}

/// Times by collective, ranks and size. `None` where the cards have no room.
#[derive(Default)]
struct Curves(HashMap<(Collective, u32, u64), Option<Sample>>);

impl Curves {
    fn time(
        &mut self,
        meeting: &CollectiveCall,
        draw: f64,
        mut simulate: impl FnMut(usize) -> Result<Option<Sample>, StudyError>,
    ) -> Result<Option<Nanos>, StudyError> {
        let CollectiveCall {
            collective,
            ranks,
            bytes,
            ..
        } = *meeting;
        let fits = |size: &u64| {
            collective.message(*size as usize, ranks as usize) * ranks as usize <= MOST_BYTES
        };
        let last = SIZES.partition_point(fits).max(2) - 1;
        let above = SIZES.partition_point(|&size| size < bytes).min(last);
        let mut point = |index: usize| {
            let key = (collective, ranks, SIZES[index]);
            let times = match self.0.entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(simulate(key.2 as usize)?),
            };
            Ok::<_, StudyError>(
                times
                    .as_ref()
                    .map(|times| (key.2 as f64, times.quantile(draw) / 1e3)),
            )
        };
        let below = if SIZES[above] == bytes {
            above
        } else {
            above.saturating_sub(1)
        };
        Ok(point(below)?.zip(point(above)?).map(|(below, above)| {
            between(below, above, bytes as f64).max(below.1.min(above.1)) as Nanos
        }))
    }
}

/// Hosts on one plain switch, each collective by its fastest algorithm. `tick` is for showing progress.
pub struct BaselineNetwork<'a> {
    conditions: Conditions,
    curves: Curves,
    tick: &'a dyn Fn(),
}

impl<'a> BaselineNetwork<'a> {
    pub fn new(conditions: Conditions, tick: &'a dyn Fn()) -> Self {
        Self {
            conditions,
            curves: Curves::default(),
            tick,
        }
    }
}

impl Network for BaselineNetwork<'_> {
    fn message(&mut self, bytes: u64, _: f64) -> Result<MessageCost, StudyError> {
        let (conditions, bytes) = (&self.conditions, bytes.min(LARGEST) as usize);
        let way = 2 * (conditions.host_to_wire + conditions.cable) + conditions.switch;
        Ok(MessageCost {
            overhead: nanos(conditions.cost(1)),
            busy: nanos(on_wire(conditions, bytes)),
            delay: nanos(way + on_wire(conditions, bytes.min(PAYLOAD))),
        })
    }

    fn collective(
        &mut self,
        meeting: &CollectiveCall,
        _: bool,
        draw: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let (workload, ranks, flow) = (
            &Workload::once(meeting.collective),
            meeting.ranks as usize,
            DataFlow::of(meeting.collective),
        );
        let time = self.curves.time(meeting, draw, |bytes| {
            let race = Baseline {
                conditions: &self.conditions,
                workload,
                ranks,
                bytes,
                seed: 0,
            };
            Ok(Some(Sample::new([race.best(self.tick).0 as f64])))
        })?;
        let sent = meeting.collective.message(meeting.bytes as usize, ranks);
        let (time, own) = (time.unwrap_or(0), self.message(sent as u64, draw)?);
        let sends = if flow == DataFlow::FromRoot {
            ranks.next_power_of_two().ilog2()
        } else {
            1
        };
        Ok(CollectiveCost {
            flow,
            time,
            overhead: time.min(own.overhead * u64::from(sends)),
            busy: own.busy.min(time),
            is_offloaded: false,
        })
    }
}

/// What times the offloaded collectives.
pub enum OffloadTimes<'a> {
    /// The RTL, with a communicator on the first hosts. The workload and the ranks are replaced.
    Simulated(Box<Bench>, &'a dyn Fn()),
    Measured(Box<dyn Network>),
}

/// A network with cards, which do what the plugin would give them by default.
pub struct OffloadNetwork<'a> {
    network: Box<dyn Network + 'a>,
    cards: OffloadTimes<'a>,
    /// What each communicator pays at its first collective, for each of its ranks.
    set_up: Nanos,
    /// Links whose other traffic the cards' times leave out.
    pub shared: Option<LinkParams>,
    /// For simulated cards, in place of [`DRIVER_COST`].
    pub driver_cost: Picos,
    curves: Curves,
}

impl<'a> OffloadNetwork<'a> {
    pub fn new(network: Box<dyn Network + 'a>, cards: OffloadTimes<'a>, set_up: Nanos) -> Self {
        Self {
            network,
            cards,
            set_up,
            shared: None,
            driver_cost: DRIVER_COST,
            curves: Curves::default(),
        }
    }

    fn time(&mut self, meeting: &CollectiveCall, draw: f64) -> Result<Option<Nanos>, StudyError> {
        let (collective, ranks) = (meeting.collective, meeting.ranks as usize);
        let vector = collective.vector(meeting.bytes as usize, ranks);
        let has_work = (vector > 0 || collective == Collective::Barrier)
            && (vector < 1 << 31 || collective.folds());
        if !(meeting.offloadable
            && has_work
            && is_worth_offloading(collective.call(), ranks, vector))
        {
            return Ok(None);
        }
        match &mut self.cards {
            OffloadTimes::Measured(times) => Ok(Some(times.collective(meeting, false, draw)?.time)),
            OffloadTimes::Simulated(bench, tick) => self.curves.time(meeting, draw, |bytes| {
                let mut bench = Bench {
                    ranks,
                    workload: Workload::once(collective),
                    ..(**bench).clone()
                };
                let faults = bench.faults;
                let is_faulty =
                    faults.loss + faults.duplicate + faults.reorder + faults.corrupt > 0.0;
                let mut times = Vec::new();
                for run in 0..if is_faulty { SEEDS } else { 1 } {
                    bench.faults.seed = faults.seed.wrapping_add(run);
                    let (overlap, recorder) = (Overlap::default(), &Recorder::default());
                    match bench.overlapped(bytes, self.driver_cost, overlap, recorder, |_| tick()) {
                        Ok((outcome, true)) => times.push(outcome.time as f64),
                        Ok(_) => panic!("a result was wrong: please report this"),
                        Err(BenchError::Simulation(timed::Error::NoRoom(_))) => return Ok(None),
                        Err(cause) => {
                            return Err(StudyError(format!(
                                "{} on the cards: {cause}",
                                collective.name()
                            )));
                        }
                    }
                }
                Ok(Some(Sample::new(times)))
            }),
        }
    }
}

impl Network for OffloadNetwork<'_> {
    fn message(&mut self, bytes: u64, draw: f64) -> Result<MessageCost, StudyError> {
        self.network.message(bytes, draw)
    }

    fn collective(
        &mut self,
        meeting: &CollectiveCall,
        in_run: bool,
        draw: f64,
    ) -> Result<CollectiveCost, StudyError> {
        // An offloaded call waits behind as many bursts as a small one of the hosts does.
        let bursts = match self.shared {
            Some(links) => {
                Network::collective(
                    &mut LinkParams {
                        latency: 0,
                        ..links
                    },
                    &CollectiveCall {
                        bytes: 0,
                        ..*meeting
                    },
                    false,
                    draw,
                )?
                .time
            }
            None => 0,
        };
        let cost = match self
            .time(meeting, draw)?
            .map(|time| time.saturating_add(bursts))
        {
            None => self.network.collective(meeting, in_run, draw)?,
            // The others have joined ahead, so the root waits for its own result alone.
            Some(time) if in_run && meeting.bytes <= MAX_PAYLOAD as u64 => CollectiveCost {
                flow: DataFlow::FromRoot,
                time,
                overhead: time,
                busy: 0,
                is_offloaded: true,
            },
            Some(time) => {
                let busy = self.network.message(meeting.bytes, 0.5)?.busy.min(time);
                CollectiveCost {
                    flow: DataFlow::AmongAll,
                    time,
                    overhead: 0,
                    busy,
                    is_offloaded: true,
                }
            }
        };
        Ok(match meeting.number {
            0 => CollectiveCost {
                flow: DataFlow::AmongAll,
                time: cost
                    .time
                    .saturating_add(self.set_up * u64::from(meeting.ranks)),
                ..cost
            },
            _ => cost,
        })
    }
}
