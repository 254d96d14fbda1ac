//! The processes of one rank, as its supervisor starts and finds them.
//!
//! The supervisor's child may be a script. The rank proper is the process that calls `MPI_Init`.

use std::fs::File;
use std::io;
use std::process::Child;
use std::time::Duration;

use nix::unistd::Pid;
use wait_timeout::ChildExt;

use crate::inspect::recorder::{Reader, library};
use crate::protocol::call_log;
use crate::protocol::shared_state::{EVENTS_VARIABLE, TRACE_VARIABLE};
use crate::run::launch::console::Console;
use crate::run::launch::{Mailbox, RankSpec, Stream};
use crate::scenario::c::transcript;
use crate::system::cluster::scheduler;
use crate::util::os::{self, CommandExt, Exit};

/// A running rank.
pub struct RankProcess {
    child: Child,
    /// The recorder's library, which each of the rank's processes loads from here.
    _library: File,
}

impl RankProcess {
    pub fn start(
        spec: &RankSpec,
        mailbox: &Mailbox,
        number: u32,
        reader: &Reader,
    ) -> io::Result<(Self, Console)> {
        let vital = spec.is_export.then(|| transcript::lead(number));
        let mut console = Console::new(File::create(mailbox.files().output(number))?, vital);
        let open =
            |stream| spec.outlet.as_ref().map(|it| it.open(stream, mailbox, number)).transpose();
        let output = console.terminal(open(Stream::Stdout)?)?;
        // Where they needn't be told apart, one stream keeps their order.
        let errors = match open(Stream::Stderr)? {
            None => output.try_clone()?,
            outlet => console.pipe(outlet)?,
        };
        // Other descriptors are inherited as they are: MPICH's ranks talk to their launcher on one.
        let mut command = spec.rank.command();
        let library = library::in_memory(&spec.hidden)?;
        library::preload(&os::path_of(&library), &mut command);
        command
            .envs([reader.variable()])
            .env(EVENTS_VARIABLE, mailbox.events_file(number))
            .env(call_log::VARIABLE, mailbox.call_log(number))
            .envs(spec.is_traced.then(|| (TRACE_VARIABLE, mailbox.trace(number))))
            .envs(spec.is_captured.then_some((call_log::CAPTURE_VARIABLE, "1")))
            .stdout(output)
            .stderr(errors);
        // A warning that is meant for h5repro reaches every process of a job step.
        if spec.is_spread && scheduler::is_in_allocation() {
            command.ignoring(&scheduler::WARNINGS);
        }
        let child = command.die_with_parent().traceable(spec.any_tracer).spawn()?;
        Ok((Self { child, _library: library }, console))
    }

    /// How the supervisor's child has ended, if it does so within this time.
    pub fn wait(&mut self, limit: Duration) -> io::Result<Option<Exit>> {
        Ok(self.child.wait_timeout(limit)?.map(Exit::from))
    }

    pub fn child(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

/// The signal that killed a rank, going by how the script around it ended.
pub fn signal_behind(script: Option<Exit>) -> Exit {
    match script {
        Some(Exit::Code(code @ 129..=192)) => Exit::Signal(code - 128),
        Some(signalled @ Exit::Signal(_)) => signalled,
        _ => Exit::UNKNOWN_SIGNAL,
    }
}
