//! This process's settings and its connection to the controller.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::{Duration, Instant};

use netfold_channel::Secret;
use netfold_driver::{
    Claim, ControlClient, ControlError, Engine, Member, Port, Settings, Transport, Tuning, socket,
    variable,
};
use netfold_wire::control::{GroupDetails, MemberConfig};
use netfold_wire::frame::{MAX_PAYLOAD, payload_within};

use crate::{group, lock, owner, raw_fallback};

/// A testbed's controller that takes longer has hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// For this long after a failure to reconnect, no controller can have given a group up for want of this rank.
const FAILURE_MEMORY: Duration = Duration::from_secs(12);

pub struct Session {
    pub settings: &'static Settings,
    control: Mutex<ControlClient>,
    secret: Option<Secret>,
    /// When an attempt to reconnect last failed.
    failed_at: Mutex<Option<Instant>>,
    /// The controller's number for this host.
    pub host: u32,
    interface: OsString,
    send_gap: Duration,
}

pub fn settings() -> Option<&'static Settings> {
    static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
    let read = || reported(Settings::from_env());
    SETTINGS.get_or_init(read).as_ref()
}

/// How long a stall lasts before a rank warns of it, if it does.
pub fn stall_warning_delay() -> Option<Duration> {
    Some(settings()?.stall_after).filter(|delay| !delay.is_zero())
}

impl Session {
    pub fn get() -> Option<&'static Self> {
        static SESSION: OnceLock<Option<Session>> = OnceLock::new();
        static THREAD: Once = Once::new();
        let session = SESSION.get_or_init(Self::connect).as_ref()?;
        THREAD.call_once(|| crate::spawn(|| group::watch(session)));
        Some(session)
    }

    /// Replaces the connection if it is broken.
    pub fn reconnect(&self) -> Result<(), ControlError> {
        let outcome = connect(self.settings, self.secret.as_ref()).and_then(|fresh| {
            let mut control = self.control();
            match control.channel().is_broken() {
                true => control.resume(fresh),
                false => Ok(()),
            }
        });
        *lock(&self.failed_at) = outcome.is_err().then(Instant::now);
        outcome
    }

    /// A process that has been suspended may get here before its thread has found the controller that runs now.
    pub fn claim(&self, group: u64, call: u64) -> Claim {
        let claim = self.control().begin_call(group, call);
        let has_just_failed =
            || lock(&self.failed_at).is_some_and(|at| at.elapsed() < FAILURE_MEMORY);
        if claim != Claim::Unanswered {
            return claim;
        }
        let is_broken = self.control().channel().is_broken();
        if is_broken && !has_just_failed() {
            self.reconnect().ok();
        }
        self.control().begin_call(group, call)
    }

    /// Tells the controller whose this rank is, once. `id` is that of a communicator's first rank.
    pub fn introduce(&self, id: u64) {
        if let Some(owner) = owner::adopt(id) {
            // After a failure the next connection is introduced.
            self.control().introduce(owner).ok();
        }
    }

    fn connect() -> Option<Self> {
        let settings = settings()?;
        let secret = settings.secret_file.as_deref().map(Secret::read);
        let secret = reported(secret.transpose())?;
        let mut control = reported(connect(settings, secret.as_ref()))?;
        let host = reported(control.host(&settings.host))?;
        let default_interface = host.interface.map(OsString::from);
        let interface = settings.interface.clone().or(default_interface);
        let default_gap = Duration::from_nanos(host.send_gap_ns);
        let missing = "this host has no `interface` in the topology: add one, or give --interface";
        Some(Self {
            settings,
            control: control.into(),
            secret,
            failed_at: None.into(),
            host: host.number,
            interface: reported(interface.ok_or(missing))?,
            send_gap: settings.send_gap.unwrap_or(default_gap),
        })
    }

    pub fn control(&self) -> MutexGuard<'_, ControlClient> {
        lock(&self.control)
    }

    /// The largest payload that fits the MTU of this host's interface. Opening a socket reports a missing interface.
    pub fn max_payload(&self) -> usize {
        let mtu = (self.settings.transport != Transport::Unix)
            .then(|| socket::mtu(&self.interface.to_string_lossy()).ok());
        mtu.flatten().map_or(MAX_PAYLOAD, payload_within)
    }

    pub fn member(
        &self,
        config: MemberConfig,
        details: &GroupDetails,
        max_payload: usize,
    ) -> io::Result<Member> {
        let open = || {
            let transport = raw_fallback::transport().unwrap_or(self.settings.transport);
            Port::open(transport, &self.interface, self.send_gap, &config)
        };
        let port = open().or_else(|error| match raw_fallback::activate(&error) {
            true => open(),
            false => Err(error),
        })?;
        let engine = Engine::new(config, self.settings.timing, Tuning::default());
        Ok(Member::with_engine(
            engine.with_details(details).with_max_payload(max_payload),
            port,
        ))
    }
}

/// Whether `netfold exec` has started this rank.
pub fn is_on_testbed() -> bool {
    std::env::var_os(variable::TOTAL).is_some()
}

/// The controller of `netfold run` shares its core with the simulated cards, and gets all the time that it needs.
fn connect(settings: &Settings, secret: Option<&Secret>) -> Result<ControlClient, ControlError> {
    match is_on_testbed() {
        true => ControlClient::connect_within(&settings.controller, secret, REPLY_TIMEOUT),
        false => ControlClient::connect(&settings.controller, secret),
    }
}

/// Turns an error into `None`. Only the first set-up error in the process is printed.
pub fn reported<T>(outcome: Result<T, impl Display>) -> Option<T> {
    static WARNED: Once = Once::new();
    let warn = |cause| WARNED.call_once(|| crate::warn(format!("cannot offload: {cause}")));
    outcome.map_err(warn).ok()
}
