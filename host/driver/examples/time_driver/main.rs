//! Prints the CPU time of a round of full frames on each transport, beside TCP's for as many bytes
//! each way. `scripts/time-driver` runs it, and `docs/performance.md` has the method.

mod cable;
mod peer;

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use netfold_driver::socket::FrameSocket;
use netfold_driver::{
    Call, CallData, CallSpec, Driver, Engine, FrameIo, Port, RetryTiming, SocketIo, Step,
    Transport, Tuning,
};
use netfold_wire::codec::Element;
use netfold_wire::control::{GroupDetails, MemberConfig, WIDE_WINDOW};
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::{Label, Op, Station};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use socket2::{Domain, Socket, Type};

use self::cable::Cable;

/// A call of about 1 MiB.
const ROUNDS: usize = 728;
const BYTES: usize = ROUNDS * MAX_PAYLOAD;
/// Calls in one sample.
const CALLS: usize = 20;
/// Samples of each case. The cases take turns, so that all meet the same noise.
const SAMPLES: usize = 41;
/// How many bytes TCP may have unanswered. The comparison uses TCP's fastest window.
const TCP_WINDOWS: [usize; 4] = [
    WIDE_WINDOW as usize * MAX_PAYLOAD,
    128 << 10,
    256 << 10,
    BYTES,
];
const GIVE_UP: Duration = Duration::from_secs(10);
/// Each with its number of stripes. The default comes first.
const TRANSPORTS: [(Transport, u32); 4] = [
    (Transport::Udp, 1),
    (Transport::Udp, 8),
    (Transport::Raw, 1),
    (Transport::Unix, 1),
];

/// Sends the input, and receives as many bytes.
type Exchange = Box<dyn FnMut(&[u8], &mut [u8]) -> io::Result<()>>;

/// Every case waits in this way. The time-out only keeps a lost frame from stopping the benchmark.
fn wait(socket: &impl AsFd, events: PollFlags) -> io::Result<()> {
    poll(&mut [PollFd::new(socket.as_fd(), events)], 1000u16)?;
    Ok(())
}

fn driver(cable: &Cable, transport: Transport, stripes: u32) -> io::Result<Exchange> {
    let label = |n| Label(0x400 * stripes + 2 * transport as u32 + n);
    let labels = Vec::from_iter((1..=stripes).map(label));
    let config = MemberConfig {
        group: 1,
        station: Station {
            mac: [2, 0, 0, 0, 0, 1],
            ip: cable::HOST_IP,
        },
        sender: label(1),
        result: label(0),
        window: WIDE_WINDOW,
        hops: 1,
        first_round: 0,
    };
    let mirrored = |result| MemberConfig {
        sender: config.result,
        result,
        ..config
    };
    let open = move |interface: &str, config| {
        Port::open(transport, interface.as_ref(), Duration::ZERO, &config)
    };
    let (near, far) = if transport == Transport::Unix {
        let (near, far) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?;
        let port = |socket| FrameSocket::new(socket).map(|s| Port::from_socket(s, config.station));
        (port(near)?, vec![port(far)?])
    } else {
        let far = labels
            .iter()
            .map(|&label| cable.at_far_end(|| open(cable::PEER, mirrored(label))));
        let far = far.collect::<io::Result<_>>()?;
        (open(cable::HOST, config)?, far)
    };
    peer::spawn(move || peer::answer_frames(far, config.result));
    let mut details = GroupDetails::default();
    details.stripes = labels.iter().map(|&label| vec![label]).collect();
    let tuning = Tuning {
        join_ahead: false,
        payload: None,
    };
    let mut driver =
        Driver::new(Engine::new(config, RetryTiming::default(), tuning).with_details(&details));
    let mut sockets = SocketIo::new(near);
    Ok(Box::new(move |input, output| {
        let spec = CallSpec::fold(Op::Sum, Element::U64, BYTES, 0..BYTES);
        let call = &mut Call::new(spec, CallData::Exchange(input, output));
        driver
            .begin(sockets.now(), call)
            .map_err(io::Error::other)?;
        loop {
            match driver.step(call, &mut sockets).map_err(io::Error::other)? {
                Step::Busy => {}
                Step::Idle(_) if sockets.now() - driver.active_at() > GIVE_UP => {
                    let message = format!("no answer over {}", transport.name());
                    return Err(io::Error::other(message));
                }
                Step::Idle(_) => wait(&sockets, PollFlags::POLLIN)?,
                Step::Done => return Ok(()),
            }
        }
    }))
}

fn tcp(cable: &Cable, window: usize) -> io::Result<Exchange> {
    let listener = cable.at_far_end(|| TcpListener::bind((cable::PEER_IP, 0)))?;
    let mut stream = TcpStream::connect(listener.local_addr()?)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    peer::spawn(move || peer::answer_bytes(listener.accept()?.0));
    let moved = |outcome: io::Result<usize>| match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        other => other,
    };
    Ok(Box::new(move |input, output| {
        let (mut sent, mut received) = (0, 0);
        while received < BYTES {
            let (end, mut awaited) = (BYTES.min(received + window), PollFlags::POLLIN);
            if sent < end {
                sent += moved(stream.write(&input[sent..end]))?;
            }
            awaited.set(PollFlags::POLLOUT, sent < end);
            match moved(stream.read(&mut output[received..]))? {
                0 => wait(&stream, awaited)?,
                count => received += count,
            }
        }
        Ok(())
    }))
}

/// This thread's CPU time for a round, in µs.
fn sample(exchange: &mut Exchange, input: &[u8], output: &mut [u8]) -> io::Result<f64> {
    let cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    output.fill(0);
    let before = cpu()?;
    (0..CALLS).try_for_each(|_| exchange(input, output))?;
    let spent = cpu()? - before;
    assert!(input == output, "the answer differs from what was sent");
    Ok(spent.as_secs_f64() * 1e6 / (CALLS * ROUNDS) as f64)
}

fn main() -> io::Result<()> {
    // On two cores a host would idle while its peer works, and its time would go on waking up.
    let mut one_core = CpuSet::new();
    one_core.set(sched_getcpu()?)?;
    sched_setaffinity(Pid::from_raw(0), &one_core)?;
    let cable = Cable::new()?;
    let drivers = TRANSPORTS.map(|(transport, stripes)| driver(&cable, transport, stripes));
    let streams = TCP_WINDOWS.map(|window| tcp(&cable, window));
    let mut cases: Vec<_> = Result::from_iter(drivers.into_iter().chain(streams))?;

    let input = Vec::from_iter((0..BYTES).map(|index| (index % 251) as u8));
    let (mut output, mut samples) = (vec![0; BYTES], vec![Vec::new(); cases.len()]);
    for _ in 0..SAMPLES {
        for (exchange, samples) in cases.iter_mut().zip(&mut samples) {
            samples.push(sample(exchange, &input, &mut output)?);
        }
    }
    let quartiles = Vec::from_iter(samples.iter_mut().map(|samples| {
        samples.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| samples[quarter * SAMPLES / 4])
    }));

    let (drivers, streams) = quartiles.split_at(TRANSPORTS.len());
    let medians = streams.iter().map(|times| times[1]);
    let tcp = medians.fold(f64::MAX, f64::min);
    let names = TRANSPORTS.map(|(transport, stripes)| match stripes {
        1 => format!("netfold, {}", transport.name()),
        _ => format!("netfold, {}, {stripes} stripes", transport.name()),
    });
    let tcp_names = TCP_WINDOWS.map(|bytes| format!("TCP, {} KiB in flight", bytes.div_ceil(1024)));
    println!("| Way | CPU time of a round, µs | Quartiles | Over TCP's best |\n|---|--:|--:|--:|");
    for (name, [low, median, high]) in names.iter().chain(&tcp_names).zip(&quartiles) {
        let ratio = median / tcp;
        println!("| {name} | {median:.2} | {low:.2} to {high:.2} | {ratio:.2} |");
    }
    let udp = drivers[0][1];
    println!(r#"{{"round_us": {udp:.3}, "tcp_round_us": {tcp:.3}}}"#);
    // Closing a socket would make its peer fail.
    std::process::exit(0)
}
