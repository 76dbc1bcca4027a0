//! Networks to replay a program on, whose times come from the baseline and from the RTL.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use netfold_network::Recorder;
use netfold_network::timed::{self, Overlap, SimulatorOptions};
use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::estimate::{PAYLOAD, floor, on_wire};
use netfold_study::stats::{Sample, interpolate};
use netfold_study::{CollectiveCost, MessageCost, Network, StudyError};
use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use netfold_wire::Collective;
use netfold_wire::control::{FoldScope, OffloadTable};
use netfold_wire::frame::MAX_DIRECT_BYTES;

use crate::BenchError;
use crate::baseline::Baseline;
use crate::bench::{Bench, Workload};
pub use crate::deprecated::in_networks::*;

/// These sizes are simulated as they are needed. Times at other sizes are interpolated or extrapolated linearly.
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
/// No size is simulated whose messages, on all ranks together, take more bytes than this.
const MAX_TOTAL_BYTES: usize = 64 << 20;
/// How many runs make up the distribution of a time, where links have faults.
const SEEDS: u64 = 20;
/// Message sizes are capped at this, so that times do not overflow.
const MAX_MESSAGE: u64 = 1 << 40;

fn nanos(time: Picos) -> Nanos {
    time / 1000
}

/// Fits `conditions` to `links`: the same bandwidth, and host costs that make up the latency beyond the wire's.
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
struct TimeCache(HashMap<(Collective, u32, u64), Option<Sample>>);

impl TimeCache {
    fn time(
        &mut self,
        call: &CollectiveCall,
        quantile: f64,
        mut simulate: impl FnMut(usize) -> Result<Option<Sample>, StudyError>,
    ) -> Result<Option<Nanos>, StudyError> {
        let CollectiveCall {
            collective,
            ranks,
            bytes,
            ..
        } = *call;
        let fits = |size: &u64| {
            collective.message(*size as usize, ranks as usize) * ranks as usize <= MAX_TOTAL_BYTES
        };
        let last = SIZES.partition_point(fits).max(2) - 1;
        let above = SIZES.partition_point(|&size| size < bytes).min(last);
        let mut point = |index: usize| {
            let key = (collective, ranks, SIZES[index]);
            let times = match self.0.entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(entry) => entry.insert(simulate(key.2 as usize)?),
            };
            let time = times.as_ref().map(|times| times.quantile(quantile) / 1e3);
            Ok::<_, StudyError>(time.map(|time| (key.2 as f64, time)))
        };
        let below = if SIZES[above] == bytes {
            above
        } else {
            above.saturating_sub(1)
        };
        Ok(point(below)?.zip(point(above)?).map(|(below, above)| {
            interpolate(below, above, bytes as f64).max(below.1.min(above.1)) as Nanos
        }))
    }
}

/// Hosts on one plain switch, each collective by its fastest algorithm. `tick` is for showing progress.
pub struct BaselineNetwork<'a> {
    conditions: Conditions,
    cache: TimeCache,
    tick: &'a dyn Fn(),
}

impl<'a> BaselineNetwork<'a> {
    pub fn new(conditions: Conditions, tick: &'a dyn Fn()) -> Self {
        Self {
            conditions,
            cache: TimeCache::default(),
            tick,
        }
    }
}

impl Network for BaselineNetwork<'_> {
    fn message(&mut self, bytes: u64, _: f64) -> Result<MessageCost, StudyError> {
        let (conditions, bytes) = (&self.conditions, bytes.min(MAX_MESSAGE) as usize);
        let path = 2 * (conditions.host_to_wire + conditions.cable) + conditions.switch;
        Ok(MessageCost {
            overhead: nanos(conditions.cost(1)),
            busy: nanos(on_wire(conditions, bytes)),
            delay: nanos(path + on_wire(conditions, bytes.min(PAYLOAD))),
        })
    }

    fn collective(
        &mut self,
        call: &CollectiveCall,
        _: bool,
        quantile: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let (ranks, flow) = (call.ranks as usize, DataFlow::of(call.collective));
        let time = self.cache.time(call, quantile, |bytes| {
            let baseline = Baseline {
                conditions: &self.conditions,
                workload: &Workload::once(call.collective),
                ranks,
                bytes,
                seed: 0,
            };
            Ok(Some(Sample::new([baseline.best(self.tick).0 as f64])))
        })?;
        let sent = call.collective.message(call.bytes as usize, ranks);
        let (time, own) = (time.unwrap_or(0), self.message(sent as u64, quantile)?);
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

/// The source of the times of offloaded collectives.
pub enum OffloadTimes<'a> {
    /// The RTL, with a communicator on the first hosts. The bench's workload and ranks are replaced for each call.
    Simulated(Box<Bench>, &'a dyn Fn()),
    Measured(Box<dyn Network>),
}

/// A network with cards, which run the collectives that the plugin would offload by default.
pub struct OffloadNetwork<'a> {
    network: Box<dyn Network + 'a>,
    cards: OffloadTimes<'a>,
    /// The set-up time for each rank, added to a communicator's first collective.
    set_up: Nanos,
    /// Links whose other traffic the cards' times leave out.
    pub shared: Option<LinkParams>,
    /// For simulated cards.
    pub options: SimulatorOptions,
    cache: TimeCache,
    /// By number of ranks and [`FoldScope`].
    tables: HashMap<(usize, usize), OffloadTable>,
}

impl<'a> OffloadNetwork<'a> {
    pub fn new(network: Box<dyn Network + 'a>, cards: OffloadTimes<'a>, set_up: Nanos) -> Self {
        Self {
            network,
            cards,
            set_up,
            shared: None,
            options: SimulatorOptions::default(),
            cache: TimeCache::default(),
            tables: HashMap::new(),
        }
    }

    /// Whether the controller's table offloads a call. Measured cards are taken to be cabled as a tree.
    fn is_chosen(&mut self, collective: Collective, ranks: usize, vector: usize) -> bool {
        let table = || {
            let workload = Workload::once(collective);
            let bench = match &self.cards {
                OffloadTimes::Simulated(bench, _) => Bench {
                    ranks,
                    workload,
                    ..(**bench).clone()
                },
                OffloadTimes::Measured(_) => Bench::new(
                    Topology::from_name(&format!("tree:{ranks}")).ok()?,
                    workload,
                ),
            };
            bench.table().ok()
        };
        let scope: FoldScope = collective.fold();
        let known = self.tables.entry((ranks, scope as usize));
        (known.or_insert_with(|| table().unwrap_or_default())).gains(collective, vector)
    }

    fn time(&mut self, call: &CollectiveCall, quantile: f64) -> Result<Option<Nanos>, StudyError> {
        let (collective, ranks) = (call.collective, call.ranks as usize);
        let vector = collective.vector(call.bytes as usize, ranks);
        let has_work = (vector > 0 || collective == Collective::Barrier)
            && (vector < 1 << 31 || collective.folds());
        if !(call.offloadable && has_work && self.is_chosen(collective, ranks, vector)) {
            return Ok(None);
        }
        match &mut self.cards {
            OffloadTimes::Measured(times) => {
                Ok(Some(times.collective(call, false, quantile)?.time))
            }
            OffloadTimes::Simulated(bench, tick) => self.cache.time(call, quantile, |bytes| {
                let mut bench = Bench {
                    ranks,
                    workload: Workload::once(collective),
                    ..(**bench).clone()
                };
                let faults = bench.faults;
                let mut times = Vec::new();
                for run in 0..if faults.any() { SEEDS } else { 1 } {
                    bench.faults.seed = faults.seed.wrapping_add(run);
                    let (overlap, recorder) = (Overlap::default(), &Recorder::default());
                    match bench.simulate(bytes, self.options.into(), overlap, recorder, |_| tick())
                    {
                        Ok((outcome, true)) => times.push(outcome.time as f64),
                        Ok(_) => panic!("a result was wrong: please report this"),
                        Err(BenchError::Simulation(timed::Error::NoRoom(_))) => return Ok(None),
                        Err(cause) => {
                            let name = collective.name();
                            return Err(StudyError(format!("{name} on the cards: {cause}")));
                        }
                    }
                }
                Ok(Some(Sample::new(times)))
            }),
        }
    }
}

impl Network for OffloadNetwork<'_> {
    fn message(&mut self, bytes: u64, quantile: f64) -> Result<MessageCost, StudyError> {
        self.network.message(bytes, quantile)
    }

    fn collective(
        &mut self,
        call: &CollectiveCall,
        in_run: bool,
        quantile: f64,
    ) -> Result<CollectiveCost, StudyError> {
        // An offloaded call waits behind as many bursts as a small host collective does.
        let bursts = match self.shared {
            Some(mut links) => {
                links.latency = 0;
                let empty = CollectiveCall { bytes: 0, ..*call };
                Network::collective(&mut links, &empty, false, quantile)?.time
            }
            None => 0,
        };
        let (offloaded, flow) = (self.time(call, quantile)?, DataFlow::of(call.collective));
        let vector = (call.collective).vector(call.bytes as usize, call.ranks as usize);
        let mut cost = match offloaded.map(|time| time.saturating_add(bursts)) {
            None => self.network.collective(call, in_run, quantile)?,
            // A rank that only sends returns once it has sent, and no rank waits for one that only receives.
            Some(time) if flow != DataFlow::AmongAll && vector <= MAX_DIRECT_BYTES => {
                let own = self.network.message(call.bytes, 0.5)?;
                CollectiveCost {
                    flow,
                    time,
                    overhead: own.overhead.min(time),
                    busy: own.busy.min(time),
                    is_offloaded: true,
                }
            }
            Some(time) => CollectiveCost {
                flow: DataFlow::AmongAll,
                time,
                overhead: 0,
                busy: self.network.message(call.bytes, 0.5)?.busy.min(time),
                is_offloaded: true,
            },
        };
        if call.number == 0 {
            let set_up = self.set_up * u64::from(call.ranks);
            cost.flow = DataFlow::AmongAll;
            cost.time = cost.time.saturating_add(set_up);
        }
        Ok(cost)
    }
}
