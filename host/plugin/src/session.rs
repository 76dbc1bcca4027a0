//! This process's settings and its connection to the controller.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::Duration;

use netfold_channel::Secret;
use netfold_driver::{ControlClient, Engine, Member, Port, Settings, Tuning};
use netfold_wire::control::{GroupDetails, MemberConfig};
use nix::poll::{PollFd, PollFlags, poll};

use crate::raw_fallback;

/// How often to check whether a request has timed out.
const POLL_MS: u16 = 5000;
/// The pause between attempts to reconnect to the controller.
const RECONNECT_DELAY: Duration = Duration::from_millis(250);

pub struct Session {
    pub settings: &'static Settings,
    control: Mutex<ControlClient>,
    secret: Option<Secret>,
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
        static RECONNECT_THREAD: Once = Once::new();
        let session = SESSION.get_or_init(Self::connect).as_ref()?;
        RECONNECT_THREAD.call_once(|| crate::spawn(|| session.reconnect_loop()));
        Some(session)
    }

    /// Reconnects whenever the connection breaks. A restarted controller keeps only the groups whose ranks
    /// reconnect, so this cannot wait for the program's next call.
    fn reconnect_loop(&self) {
        loop {
            let socket = self.control().channel().watch();
            if let Ok(socket) = socket {
                let closing = PollFlags::from_bits_retain(libc::POLLRDHUP);
                while poll(&mut [PollFd::new(socket.as_fd(), closing)], POLL_MS) == Ok(0)
                    && !self.control().channel().is_broken()
                {}
            }
            while ControlClient::connect(&self.settings.controller, self.secret.as_ref())
                .and_then(|fresh| self.control().resume(fresh))
                .is_err()
            {
                std::thread::sleep(RECONNECT_DELAY);
            }
            std::thread::sleep(RECONNECT_DELAY);
        }
    }

    fn connect() -> Option<Self> {
        let settings = settings()?;
        let secret = settings.secret_file.as_deref().map(Secret::read);
        let secret = reported(secret.transpose())?;
        let control = ControlClient::connect(&settings.controller, secret.as_ref());
        let mut control = reported(control)?;
        let host = reported(control.host(&settings.host))?;
        let default_interface = host.interface.map(OsString::from);
        let interface = settings.interface.clone().or(default_interface);
        let default_gap = Duration::from_nanos(host.send_gap_ns);
        let missing = "this host has no `interface` in the topology: add one, or give --interface";
        Some(Self {
            settings,
            control: control.into(),
            secret,
            host: host.number,
            interface: reported(interface.ok_or(missing))?,
            send_gap: settings.send_gap.unwrap_or(default_gap),
        })
    }

    pub fn control(&self) -> MutexGuard<'_, ControlClient> {
        crate::lock(&self.control)
    }

    pub fn member(&self, config: MemberConfig, details: &GroupDetails) -> io::Result<Member> {
        let open = || {
            let transport = raw_fallback::transport().unwrap_or(self.settings.transport);
            Port::open(transport, &self.interface, self.send_gap, &config)
        };
        let port = open().or_else(|error| match raw_fallback::activate(&error) {
            true => open(),
            false => Err(error),
        })?;
        let engine = Engine::new(config, self.settings.timing, Tuning::default());
        Ok(Member::with_engine(engine.with_details(details), port))
    }
}

/// Turns an error into `None`. Only the first set-up error in the process is printed.
pub fn reported<T>(outcome: Result<T, impl Display>) -> Option<T> {
    static WARNED: Once = Once::new();
    let warn = |cause| WARNED.call_once(|| crate::warn(format!("cannot offload: {cause}")));
    outcome.map_err(warn).ok()
}
