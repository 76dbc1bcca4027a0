//! Writing and reading traces.

use std::fs;

use netfold_trace::{
    Clock, CollectiveCall, Downlink, Event, Header, LinkParams, Message, Reader, Record,
    TraceError, Writer, rank_file,
};
use netfold_wire::Collective;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

const VERSION_1: &[u8] = b"netfold trace 1\n\x00\x02\x01\
    \x01\x00\x04Send\
    \x01\x01\x00\xac\x02\x07\
    \x01\x02\x01\x09\x80\x01\x01\x01\x03\
    \x01\x03\x01\x09\x80\x01\
    \x01\x04\x0a\x05\x06\x02\x01\x08\x01\x00\
    \x01\x05\x03\
    \x01\x06\x04\
    \x01\x07";

fn collective_call(collective: Collective, ranks: u32, bytes: u64) -> CollectiveCall {
    CollectiveCall {
        collective,
        communicator: 5,
        number: 6,
        ranks,
        root: 1,
        bytes,
        offloadable: true,
    }
}

fn events() -> Vec<Event> {
    let message = Message {
        peer: 1,
        channel: 9,
        bytes: 128,
    };
    vec![
        Event::Function("Send".into()),
        Event::Call {
            function: 0,
            work: 300,
            took: 7,
        },
        Event::Send {
            message,
            synchronous: true,
            request: Some(3),
        },
        Event::Receive(message),
        Event::Collective {
            meeting: collective_call(Collective::Exscan, 2, 8),
            request: None,
        },
        Event::Wait(3),
        Event::Forget(4),
        Event::End,
    ]
}

fn read(bytes: &[u8]) -> Result<Vec<Event>, TraceError> {
    let folder = TempDir::new().unwrap();
    fs::write(rank_file(folder.path(), 0), bytes).unwrap();
    Reader::open(folder.path(), 0)?.collect()
}

#[test]
fn version_1_is_read() {
    assert_eq!(read(VERSION_1).unwrap(), events());
}

#[test]
fn version_2_adds_the_making_and_freeing_of_communicators() {
    let (folder, (rank, ranks, clock)) = (TempDir::new().unwrap(), (0, 2, Clock::Cpu));
    let (comm, blocks) = (5, true);
    let mut records = Vec::from_iter(events().into_iter().map(Record::Event));
    records.splice(
        ..0,
        [Record::Created { comm, rank, blocks }, Record::Freed(comm)],
    );
    let mut writer = Writer::create(folder.path(), Header { rank, ranks, clock }).unwrap();
    (records.iter()).for_each(|record| writer.write_record(record).unwrap());
    drop(writer);

    let stored = fs::read(rank_file(folder.path(), 0)).unwrap();
    let added = b"\x02\x05\x00\x01\x03\x05";
    assert_eq!(
        stored,
        [
            b"netfold trace 2\n",
            &VERSION_1[16..19],
            added,
            &VERSION_1[19..]
        ]
        .concat()
    );
    let mut reader = Reader::open(folder.path(), 0).unwrap();
    assert!(
        std::iter::from_fn(|| reader.next_record())
            .map(Result::unwrap)
            .eq(records)
    );
    assert_eq!(read(&stored).unwrap(), events());
}

#[test]
fn a_file_is_read_up_to_any_cut() {
    let counts = Vec::from_iter((19..VERSION_1.len()).map(|cut| {
        let found = read(&VERSION_1[..cut]).unwrap();
        assert!(events().starts_with(&found));
        found.len()
    }));
    assert!(counts.is_sorted() && counts[0] == 0 && counts.last() == Some(&7));
}

#[test]
fn a_writer_that_never_ends_loses_nothing() {
    let (folder, header) = (
        TempDir::new().unwrap(),
        Header {
            rank: 0,
            ranks: 2,
            clock: Clock::Wall,
        },
    );
    let (mut writer, long) = (
        Writer::create(folder.path(), header).unwrap(),
        vec![&events()[..7]; 20_000].concat(),
    );
    long.iter().for_each(|event| writer.write(event).unwrap());
    assert!(
        Reader::open(folder.path(), 0)
            .unwrap()
            .map(Result::unwrap)
            .eq(long)
    );
}

#[test]
fn what_is_no_trace_is_refused_with_the_cause() {
    let unknown_peer = [&VERSION_1[..19], b"\x01\x03\x02\x09\x01\x01\x07"].concat();
    for (bytes, cause) in [
        (&b""[..], "cut short before its first call"),
        (b"time,rank\n", "not a trace"),
        (b"netfold trace 3\n", "it has version 3"),
        (b"netfold trace 1\n\x01\x02\x00", "rank 0's"),
        (&unknown_peer, "damaged"),
    ] {
        assert!(
            read(bytes).unwrap_err().to_string().contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn a_downlink_gives_each_message_the_first_free_time() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..200 {
        let (mut downlink, mut taken) = (Downlink::default(), [false; 1000]);
        for _ in 0..30 {
            let (start, busy) = (rng.random_range(0..400), rng.random_range(1..20));
            let free = Vec::from_iter((start..1000).filter(|&time| !taken[time]).take(busy));
            free.iter().for_each(|&time| taken[time] = true);
            assert_eq!(
                downlink.receive(start as u64, busy as u64),
                free[busy - 1] as u64 + 1
            );
        }
    }
}

#[test]
fn collectives_follow_the_documented_formulas() {
    // A byte takes 1 ns.
    let links = LinkParams {
        latency: 1000,
        bandwidth: Some(8_000_000_000),
        traffic: 0.0,
    };
    let time = |collective, ranks, bytes| {
        links
            .collective(
                &collective_call(collective, ranks, bytes),
                &mut SmallRng::seed_from_u64(0),
            )
            .0
    };
    assert_eq!(time(Collective::Barrier, 5, 0), 3000);
    assert_eq!(time(Collective::Allreduce, 2, 80_000), 81_000);
    assert_eq!(time(Collective::Bcast, 8, 80), 3240);
    assert_eq!(time(Collective::Bcast, 8, 80_000), 146_000);
    assert_eq!(time(Collective::Alltoall, 8, 100), 3700);
}

#[test]
fn other_traffic_delays_its_share_of_messages() {
    let (links, mut rng) = (
        LinkParams {
            latency: 10,
            bandwidth: Some(8_000_000_000),
            traffic: 0.25,
        },
        SmallRng::seed_from_u64(1),
    );
    let waits = Vec::from_iter(
        (0..100_000)
            .map(|_| links.delay(&mut rng) - 10)
            .filter(|&wait| wait > 0),
    );
    let mean = waits.iter().sum::<u64>() / waits.len() as u64;
    assert!(
        waits.len().abs_diff(25_000) < 500 && mean.abs_diff(65_536 * 4 / 3) < 2000,
        "{mean}"
    );
    assert_eq!(links.busy(300), 400);
}
