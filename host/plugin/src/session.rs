//! This process's settings and its connection to the controller.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use netfold_channel::Secret;
use netfold_driver::{ControlClient, Member, Port, Settings};
use netfold_wire::control::MemberConfig;
use nix::poll::{PollFd, PollFlags, poll};

use crate::raw_fallback;

/// How often to look whether a request has timed out, and to try a controller that is away.
const WATCH_MS: u16 = 5000;
const RECONNECT: Duration = Duration::from_millis(250);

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
    SETTINGS
        .get_or_init(|| reported(Settings::from_env()))
        .as_ref()
}

impl Session {
    pub fn get() -> Option<&'static Self> {
        static SESSION: OnceLock<Option<Session>> = OnceLock::new();
        static KEEPER: Once = Once::new();
        let session = SESSION.get_or_init(Self::connect).as_ref()?;
        KEEPER.call_once(|| crate::spawn(|| session.keep_in_touch()));
        Some(session)
    }

    /// A controller that restarts keeps only the groups whose ranks come back, however long those
    /// compute between calls.
    fn keep_in_touch(&self) {
        loop {
            let socket = self.control().channel().watch();
            if let Ok(socket) = socket {
                let closing = PollFlags::from_bits_retain(libc::POLLRDHUP);
                while poll(&mut [PollFd::new(socket.as_fd(), closing)], WATCH_MS) == Ok(0)
                    && !self.control().channel().is_broken()
                {}
            }
            while ControlClient::connect(&self.settings.controller, self.secret.as_ref())
                .and_then(|fresh| self.control().resume(fresh))
                .is_err()
            {
                std::thread::sleep(RECONNECT);
            }
            std::thread::sleep(RECONNECT);
        }
    }

    fn connect() -> Option<Self> {
        let settings = settings()?;
        let secret = reported(
            settings
                .secret_file
                .as_deref()
                .map(Secret::read)
                .transpose(),
        )?;
        let mut control = reported(ControlClient::connect(
            &settings.controller,
            secret.as_ref(),
        ))?;
        let host = reported(control.host(&settings.host))?;
        let interface = settings
            .interface
            .clone()
            .or(host.interface.map(OsString::from));
        let missing = "this host has no `interface` in the topology: add one, or give --interface";
        Some(Self {
            settings,
            control: control.into(),
            secret,
            host: host.number,
            interface: reported(interface.ok_or(missing))?,
            send_gap: settings
                .send_gap
                .unwrap_or(Duration::from_nanos(host.send_gap_ns)),
        })
    }

    pub fn control(&self) -> MutexGuard<'_, ControlClient> {
        self.control.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn member(&self, seat: MemberConfig) -> io::Result<Member> {
        let open = || {
            let transport = raw_fallback::transport().unwrap_or(self.settings.transport);
            Port::open(transport, &self.interface, self.send_gap, &seat)
        };
        let port = open().or_else(|error| match raw_fallback::change(&error) {
            true => open(),
            false => Err(error),
        })?;
        Ok(Member::new(seat, port, self.settings.timing))
    }
}

/// Says why set-up failed, the first time that it does.
pub fn reported<T>(outcome: Result<T, impl Display>) -> Option<T> {
    static WARNED: Once = Once::new();
    let warn = |cause| WARNED.call_once(|| crate::warn(format!("cannot offload: {cause}")));
    outcome.map_err(warn).ok()
}
