//! A link that no mesh owns, and a sink for links.

use shmlink::layout::{AckStatus, Greeting, Header, Terms};
use shmlink::link::{Body, Halves, Lease, Link, Pool, Sides, Sink, Token, Verdict};
use shmlink::platform::linux::{LinuxHost, Mapping};
use shmlink::platform::{Access, Address, Dialed, Fetched, Host};
use shmlink::{Cause, Config, Rank};

/// One end, with the means to reach its memory behind its back.
pub struct Bare {
    pub link: Link<LinuxHost>,
    pub pool: Pool<LinuxHost>,
    pub halves: Halves<Mapping>,
}

impl Bare {
    /// Two ends that have exchanged this `greeting`.
    pub fn pair(config: &Config, greeting: Greeting) -> [Self; 2] {
        let host = LinuxHost::new(None).unwrap();
        let address = Address(format!("bare {}", host.nonce()));
        let (_, listener) = host.listen(&address).unwrap().unwrap();
        let Ok(Dialed::Connected(_, caller)) = host.dial(&address) else { panic!("no listener") };
        let wires = [caller, host.accept(&listener).unwrap().unwrap().1];

        let (settings, len) = (config.without_env(), greeting.geometry.len_bytes());
        let map = |half: &_, access| host.map(half, 0, len, access).unwrap().unwrap();
        let ends = wires.map(|wire| {
            let (half, pool) = (host.create().unwrap(), Pool::new(&host, &settings).unwrap());
            host.reserve(&half, 0, len).unwrap();
            let ours = map(&half, Access::Write);
            Halves::format(&ours, greeting.geometry);
            host.post(&wire, b"half and pool", &[&half, segment_of(&pool)]).unwrap();
            (wire, pool, ours)
        });
        ends.map(|(wire, pool, ours)| {
            let Ok(Fetched::Packet(_, mut segments)) = host.fetch(&wire) else { panic!("no post") };
            let halves = Halves { ours, theirs: map(&segments[0], Access::Read) };
            let sides = Sides {
                wire,
                halves: halves.clone(),
                ours: greeting,
                theirs: greeting,
                their_pool: segments.remove(1),
                their_cells: host.create().unwrap(),
                meeting: None,
            };
            Self { link: Link::new(&host, Rank(0), sides, 1), pool, halves }
        })
    }

    /// Accepts all that has arrived.
    pub fn poll(&mut self) -> Result<bool, Cause> {
        self.link.poll(&mut self.pool, &mut Heard::default())
    }
}

/// What polls have found.
#[derive(Default)]
pub struct Heard {
    pub up: Vec<Rank>,
    /// The sender of each frame.
    pub frames: Vec<Rank>,
    pub leases: Vec<Lease>,
    pub down: Vec<(Rank, Cause)>,
    /// With so many frames, it wants no more.
    pub enough: Option<usize>,
}

impl Sink for Heard {
    fn up(&mut self, peer: Rank, _: Terms) {
        self.up.push(peer);
    }

    fn frame(&mut self, peer: Rank, _: Header, body: &mut dyn Body) -> Verdict {
        self.frames.push(peer);
        self.leases.extend(body.lease());
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, _: Rank, _: Token, _: AckStatus) {}

    fn down(&mut self, peer: Rank, cause: Cause) {
        self.down.push((peer, cause));
    }

    fn is_satisfied(&self) -> bool {
        self.enough == Some(self.frames.len())
    }
}

#[allow(unsafe_code)]
pub fn segment_of(pool: &Pool<LinuxHost>) -> &<LinuxHost as Host>::Segment {
    // SAFETY: these tests only hand it to the other end of a link, and make it longer.
    unsafe { pool.raw_segment() }
}
