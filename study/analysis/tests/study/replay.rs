//! Replays, against times worked out from the formulas.

use netfold_study::replay::{Outcome, replay};
use netfold_trace::{Clock, CollectiveCall, Event, Header, Message, Writer};
use netfold_wire::Collective;

use super::*;

fn work(work: u64) -> Event {
    Event::Call {
        function: 0,
        work,
        took: 0,
    }
}

fn send(peer: u32, bytes: u64, request: Option<u32>) -> Event {
    Event::Send {
        message: Message {
            peer,
            channel: 0,
            bytes,
        },
        synchronous: false,
        request,
    }
}

fn receive(peer: u32) -> Event {
    Event::Receive(Message {
        peer,
        channel: 0,
        bytes: 0,
    })
}

fn collective(collective: Collective, number: u64, request: Option<u32>) -> Event {
    let call = CollectiveCall {
        collective,
        communicator: 0,
        number,
        ranks: 2,
        root: 0,
        bytes: 8,
        offloadable: true,
    };
    Event::Collective {
        meeting: call,
        request,
    }
}

fn run_as_given(ranks: &[Vec<Event>]) -> Result<Outcome, StudyError> {
    let folder = TempDir::new().unwrap();
    for (rank, events) in (0..).zip(ranks) {
        let mut writer = Writer::create(
            folder.path(),
            Header {
                rank,
                ranks: ranks.len() as u32,
                clock: Clock::Wall,
            },
        )
        .unwrap();
        events.iter().for_each(|event| writer.write(event).unwrap());
    }
    replay(&Program::open(folder.path(), None)?, &mut { LINKS }, 0)
}

fn run<const N: usize>(ranks: [Vec<Event>; N]) -> Result<Outcome, StudyError> {
    run_as_given(&ranks.map(|events| [events, vec![work(0), Event::End]].concat()))
}

fn time<const N: usize>(ranks: [Vec<Event>; N]) -> u64 {
    run(ranks).unwrap().time
}

#[test]
fn a_message_takes_the_latency_and_its_bytes() {
    assert_eq!(
        time([
            vec![work(50), send(1, 200, None), receive(1)],
            vec![receive(0), work(7), send(0, 0, None)]
        ]),
        2257
    );
    assert_eq!(time([vec![send(0, 200, None), receive(0)]]), 0);
}

#[test]
fn a_stream_pays_the_latency_once_and_holds_its_sender_back() {
    let sends = vec![[work(0), send(1, 100_000, None)]; 10].concat();
    assert_eq!(time([sends.clone(), vec![receive(0); 10]]), 1_001_000);
    assert_eq!(time([sends, vec![]]), 1_000_000 - LinkParams::BUFFER);
}

#[test]
fn senders_share_the_receivers_link() {
    assert_eq!(
        time([
            vec![receive(2), receive(1)],
            vec![send(0, 500, None)],
            vec![send(0, 500, None)]
        ]),
        2000
    );
}

#[test]
fn work_hides_nonblocking_calls() {
    let rank = |hidden| {
        vec![
            collective(Collective::Allreduce, 0, Some(1)),
            work(hidden),
            Event::Wait(1),
        ]
    };
    assert_eq!(
        [time([rank(600), rank(0)]), time([rank(5000), rank(0)])],
        [1008, 5000]
    );
    assert_eq!(
        time([
            vec![send(1, 200_000, Some(1)), work(150_000), Event::Wait(1)],
            vec![]
        ]),
        150_000
    );
}

#[test]
fn only_ranks_that_take_data_wait() {
    let late = |kind, rank: usize| {
        let mut ranks = [0, 1].map(|_| vec![collective(kind, 0, None), work(100_000)]);
        ranks[rank] = vec![work(5000), collective(kind, 0, None)];
        time(ranks) - 100_000
    };
    assert_eq!(
        [late(Collective::Bcast, 1), late(Collective::Bcast, 0)],
        [0, 6008]
    );
    assert_eq!(
        [late(Collective::Reduce, 1), late(Collective::Reduce, 0)],
        [6008, 0]
    );
    assert_eq!(
        [
            late(Collective::Allreduce, 1),
            late(Collective::Allreduce, 0)
        ],
        [6008; 2]
    );
}

#[test]
fn what_is_kept_does_not_grow_with_the_trace() {
    let kept = |length: usize| {
        let bcasts = || {
            Vec::from_iter(
                (0..length as u64).map(|number| collective(Collective::Bcast, number, None)),
            )
        };
        let stream = [
            vec![send(1, 8, None); length],
            vec![[work(1000), receive(0)]; length].concat(),
        ];
        [run(stream), run([bcasts(), bcasts()])].map(|outcome| outcome.unwrap().most_kept)
    };
    assert_eq!(kept(5000), kept(50_000));
}

#[test]
fn a_rank_may_get_far_ahead_where_it_must() {
    let reply = [vec![receive(2)], vec![receive(0); 5000]].concat();
    assert_eq!(
        time([
            [vec![send(1, 0, None); 5000], vec![send(2, 0, None)]].concat(),
            reply,
            vec![receive(0), send(1, 0, None)]
        ]),
        2000
    );
}

#[test]
fn a_wait_without_end_is_an_error_unless_a_trace_is_cut() {
    let error = run([vec![work(5), receive(1)], vec![]])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("in its call 1, rank 0 waits for a message from rank 1"),
        "{error}"
    );
    let outcome = run_as_given(&[vec![work(5), receive(1), Event::End], vec![work(70)]]).unwrap();
    assert_eq!((outcome.time, outcome.cut), (70, vec![1]));
}
