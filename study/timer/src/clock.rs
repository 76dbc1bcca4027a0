//! Measures the program's work between its MPI calls, and gives it the virtual time.

use std::cell::Cell;

use netfold_trace::Nanos;
use nix::time::ClockId;

use crate::timer::Timer;

thread_local! {
    /// This thread's CPU time when its latest MPI call returned.
    static RETURNED_AT: Cell<Option<Nanos>> = const { Cell::new(None) };
}

pub struct WorkClock {
    /// What reading the clock adds to an interval. `None` if work takes no time.
    overhead: Option<Nanos>,
}

fn cpu_time() -> Nanos {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map_or(0, |time| {
        std::time::Duration::from(time).as_nanos() as Nanos
    })
}

impl WorkClock {
    pub fn new(is_measured: bool) -> Self {
        let overhead = || {
            let mut intervals = [0; 31].map(|_| {
                let before = cpu_time();
                cpu_time() - before
            });
            *intervals.select_nth_unstable(15).1
        };
        Self {
            overhead: is_measured.then(overhead),
        }
    }

    /// The calling thread's work since its [`Self::start`].
    pub fn stop(&self) -> Nanos {
        let since = |(overhead, start)| cpu_time().saturating_sub(start + overhead);
        self.overhead.zip(RETURNED_AT.take()).map_or(0, since)
    }

    pub fn start(&self) {
        RETURNED_AT.set(self.overhead.map(|_| cpu_time()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn MPI_Wtime() -> f64 {
    Timer::wtime()
}

#[unsafe(no_mangle)]
extern "C" fn PMPI_Wtime() -> f64 {
    Timer::wtime()
}

#[unsafe(no_mangle)]
extern "C" fn MPI_Wtick() -> f64 {
    1e-9
}

#[unsafe(no_mangle)]
extern "C" fn PMPI_Wtick() -> f64 {
    1e-9
}
