//! Puts together what a log says of each call.

use crate::evidence::call_log::{Collective, Event, Kind, Made, Member, Messages, Timed};

pub enum Call {
    Hdf5(Box<Hdf5Call>),
    Mpi(Collective),
    Sent(Messages),
    Received(Messages),
    /// The log has had no room for one call, or for any more.
    TooLarge,
    Cut,
}

pub struct Hdf5Call {
    pub made: Made,
    /// The MPI files that it has opened.
    pub members: Vec<Member>,
    /// The dataset or the attribute that it has opened.
    pub found: Option<Made>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// With the identifier that it has opened, and the kind of that.
    Succeeded(u64, Kind),
    Failed,
    Never,
}

impl Hdf5Call {
    /// Whether an MPI file that it has opened is the HDF5 file itself, and not a part of that.
    pub fn is_whole(&self, member: &Member) -> bool {
        self.made
            .file
            .ends_with(member.name.rsplit(|byte| b"/:".contains(byte)).next().unwrap_or_default())
    }
}

pub fn of(log: impl Iterator<Item = Timed>) -> impl Iterator<Item = Call> {
    let mut events = log.map(|(_, event)| event).peekable();
    std::iter::from_fn(move || {
        let made = loop {
            match events.next()? {
                Event::Made(made) => break made,
                Event::Joined(collective) => return Some(Call::Mpi(collective)),
                Event::Sent(messages) => return Some(Call::Sent(messages)),
                Event::Received(messages) => return Some(Call::Received(messages)),
                Event::TooLarge => return Some(Call::TooLarge),
                Event::Cut => return Some(Call::Cut),
                _ => {}
            }
        };
        let mut call = Hdf5Call { made, members: Vec::new(), found: None, end: End::Never };
        while call.end == End::Never
            && let Some(event) = events.next_if(|it| !matches!(it, Event::Made(_) | Event::Cut))
        {
            match event {
                Event::Shared(member) => call.members.push(member),
                Event::Found(found) => call.found = Some(found),
                Event::Returned { id, kind, is_ok: true } => call.end = End::Succeeded(id, kind),
                Event::Returned { .. } => call.end = End::Failed,
                _ => {}
            }
        }
        Some(Call::Hdf5(call.into()))
    })
}
