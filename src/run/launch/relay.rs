//! Lets one supervisor on each host watch the file system for the others, so that a wait costs that
//! the same however many ranks there are.
//!
//! The first to bind an abstract socket leads, and the others connect to it. A byte from the leader
//! says that there is a new order; one to it asks it to ring the bell. When it ends, another takes over.

use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use super::Mailbox;
use super::mailbox::Flag;
use super::message::Order;

/// So few watchers cost nothing, and answer sooner by themselves.
const FEW: u32 = 8;

/// The least time between two looks by each of so many watchers: together they make 100 a second.
pub fn spacing(watchers: u32) -> Duration {
    (Duration::from_millis(10) * watchers.saturating_sub(FEW)).min(Duration::from_secs(30))
}

pub struct Relay {
    mailbox: Mailbox,
    address: Option<SocketAddr>,
    ranks: u32,
    role: Role,
    order: Option<Order>,
    looked: Instant,
    must_ring: bool,
}

enum Role {
    Vacant,
    Leader(UnixListener, Vec<UnixStream>),
    Follower(UnixStream),
}

impl Relay {
    /// Joins the relay of this host. `job` is a name that no other has.
    pub fn new(mailbox: Mailbox, job: &str, ranks: u32) -> Self {
        let address =
            SocketAddr::from_abstract_name(format!("h5repro-{job}")).ok().filter(|_| ranks > FEW);
        Self {
            mailbox,
            address,
            ranks,
            role: Role::Vacant,
            order: None,
            looked: Instant::now(),
            must_ring: false,
        }
    }

    pub fn ring(&mut self) {
        self.must_ring = true;
    }

    /// Passes on what there is, and returns the latest order. It reads no file within `pause` of the last.
    pub fn serve(&mut self, pause: Duration) -> Option<Order> {
        if let (Role::Vacant, Some(address)) = (&self.role, &self.address) {
            self.role = Role::take(address).unwrap_or(Role::Vacant);
            self.order = self.mailbox.order().or(self.order.take());
        }
        let followers = match &mut self.role {
            Role::Follower(leader) => {
                self.must_ring = self.must_ring && leader.write(&[0]).is_err();
                match hear(leader) {
                    Some(true) => self.order = self.mailbox.order().or(self.order.take()),
                    Some(false) => {}
                    None => self.role = Role::Vacant,
                }
                return self.order.clone();
            }
            Role::Leader(listener, followers) => {
                followers.retain_mut(|follower| {
                    hear(follower).inspect(|&rang| self.must_ring |= rang).is_some()
                });
                followers.extend(listener.incoming().map_while(Result::ok).flat_map(trusted));
                &mut followers[..]
            }
            Role::Vacant => &mut [],
        };
        let hosts = self.ranks / (followers.len() as u32 + 1);
        if self.looked.elapsed() >= pause.max(spacing(hosts)) {
            self.looked = Instant::now();
            let serial = |order: &Option<Order>| order.as_ref().map(|order| order.serial);
            let order = self.mailbox.order();
            if serial(&order) > serial(&self.order) {
                self.order = order;
                followers.iter_mut().for_each(|follower| drop(follower.write(&[0])));
            }
            self.must_ring = self.must_ring && self.mailbox.raise(Flag::Bell).is_err();
        }
        self.order.clone()
    }

    /// Leaves the relay, as a supervisor does that will serve no more.
    pub fn resign(&mut self) {
        (self.role, self.address) = (Role::Vacant, None);
    }
}

impl Role {
    fn take(address: &SocketAddr) -> io::Result<Self> {
        match UnixListener::bind_addr(address) {
            Ok(listener) => {
                listener.set_nonblocking(true).map(|()| Self::Leader(listener, Vec::new()))
            }
            Err(_) => trusted(UnixStream::connect_addr(address)?).map(Self::Follower),
        }
    }
}

/// Anyone on the host can use an abstract socket.
fn trusted(peer: UnixStream) -> io::Result<UnixStream> {
    if getsockopt(&peer, PeerCredentials)?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(ErrorKind::PermissionDenied.into());
    }
    peer.set_nonblocking(true).map(|()| peer)
}

/// Whether the peer has sent anything; `None` if it is gone.
fn hear(peer: &mut UnixStream) -> Option<bool> {
    match peer.read(&mut [0; 256]) {
        Ok(1..) => Some(true),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Some(false)
        }
        Ok(0) | Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::launch::Action;

    #[test]
    fn only_the_leader_watches_and_another_takes_over_from_it() {
        let trial = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::create(trial.path()).unwrap();
        let job = crate::util::text::digest(trial.path().as_os_str().as_encoded_bytes());
        let [mut leader, mut follower] =
            [(); 2].map(|()| Relay::new(mailbox.clone(), &job, FEW + 1));
        let serve = |relay: &mut Relay| relay.serve(Duration::ZERO).map(|order| order.serial);
        let post = |serial| mailbox.post_order(&Order { serial, action: Action::Report }).unwrap();
        assert_eq!([serve(&mut leader), serve(&mut follower)], [None, None]);

        post(1);
        follower.ring();
        assert_eq!((serve(&mut follower), mailbox.lower(Flag::Bell)), (None, false));
        assert_eq!([serve(&mut leader), serve(&mut leader), serve(&mut follower)], [Some(1); 3]);
        assert!(mailbox.lower(Flag::Bell));

        leader.resign();
        post(2);
        // A test beside this one may be between its fork and its exec, and hold the socket for a moment.
        assert!((0..10_000_000).any(|_| serve(&mut follower) == Some(2)));
    }
}
