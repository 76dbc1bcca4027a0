//! Measures the program's work between its MPI calls, and gives it the virtual time.

use std::cell::Cell;
use std::sync::OnceLock;

use netfold_trace::Nanos;
use nix::time::ClockId;

use crate::timer::Timer;

/// What reading the CPU clock adds to an interval. Unset if work takes no time.
static OVERHEAD: OnceLock<Nanos> = OnceLock::new();

thread_local! {
    /// This thread's CPU time when it went back to the program.
    static RETURNED_AT: Cell<Option<Nanos>> = const { Cell::new(None) };
    /// All of this thread's work, and the part that [`stop`] has returned.
    static TOTAL: Cell<Nanos> = const { Cell::new(0) };
    static CHARGED: Cell<Nanos> = const { Cell::new(0) };
    static IS_IN_METER: Cell<bool> = const { Cell::new(false) };
}

fn cpu_time() -> Nanos {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map_or(0, |time| {
        std::time::Duration::from(time).as_nanos() as Nanos
    })
}

/// Makes work take its CPU time.
pub fn measure_work() {
    let mut intervals = [0; 31].map(|_| {
        let before = cpu_time();
        cpu_time() - before
    });
    OVERHEAD.get_or_init(|| *intervals.select_nth_unstable(15).1);
}

/// Stops the calling thread's clock, and returns all its work so far.
fn total_work() -> Nanos {
    let since = |(overhead, start)| cpu_time().saturating_sub(start + overhead);
    TOTAL.set(TOTAL.get() + OVERHEAD.get().zip(RETURNED_AT.take()).map_or(0, since));
    TOTAL.get()
}

/// The calling thread's work since its previous call of this.
pub fn stop() -> Nanos {
    let total = total_work();
    total - CHARGED.replace(total)
}

/// Shows a meter the time of a poll, which the timer charges by itself.
pub fn add_charged(time: Nanos) {
    TOTAL.set(TOTAL.get() + time);
    CHARGED.set(CHARGED.get() + time);
}

pub fn start() {
    let overhead = OVERHEAD.get().filter(|_| !IS_IN_METER.get());
    RETURNED_AT.set(overhead.map(|_| cpu_time()));
}

/// For a meter that is preloaded before the timer: see [`netfold_trace::timer::WorkClock`].
#[unsafe(no_mangle)]
extern "C" fn netfold_timer_work_clock(is_running: bool) -> Nanos {
    let total = total_work();
    IS_IN_METER.set(!is_running);
    start();
    total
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
