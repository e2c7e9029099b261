//! Meshes on real memory and sockets.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use shmlink::Rank;
use shmlink::layout::{Geometry, Greeting, Header, Kind, Terms};
use shmlink::link::{Look, Mesh, Roll, Sent};
use shmlink::platform::linux::LinuxHost;
use shmlink::platform::{Cookie, Host, Instant, Note};

use crate::bare::{Bare, Heard};
use crate::jobs::{DEADLINE, config, fresh_name};

pub const HEADER: Header = Header::of(Kind::WHOLE);
/// A body that needs a fragment.
pub const LONG: &[u8] = &[7; 1000];

pub fn host() -> LinuxHost {
    LinuxHost::new(None).unwrap().with_membarrier()
}

/// One rank's mesh.
pub struct End {
    pub mesh: Mesh<LinuxHost>,
    pub heard: Heard,
    notes: Arc<Mutex<Vec<Note>>>,
    now: Instant,
}

impl End {
    /// Returns once the whole roll has been called.
    pub fn join(job: &str, rank: u32, size: u32, settings: &str) -> Self {
        let notes = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&notes);
        let host = host().with_observer(move |note| log.lock().unwrap().push(note));
        let locals = (0..size).map(Rank).collect();
        let roll = Roll { job: job.to_owned(), rank: Rank(rank), size, locals };
        let membership = roll.call(&host, false, DEADLINE).unwrap();
        let mesh = Mesh::new(&host, membership, &config(settings).without_env()).unwrap();
        let mut end = Self { mesh, heard: Heard::default(), notes, now: host.now() + DEADLINE };
        end.tick();
        end
    }

    /// Polls at a time when everything is due: events, retries and a round of parking.
    pub fn tick(&mut self) -> bool {
        self.now = self.now + Duration::from_secs(1);
        self.mesh.poll(self.now, Look::Quick, &mut self.heard)
    }

    /// Polls at a time when nothing is.
    pub fn glance(&mut self, look: Look) -> bool {
        self.mesh.poll(Instant::default(), look, &mut self.heard)
    }

    #[track_caller]
    pub fn send(&mut self, to: u32, body: &[u8]) {
        assert_eq!(self.mesh.send(Rank(to), HEADER, body, None), Sent::Done);
    }

    /// Gives the address of the loan, by which it can be known again.
    #[track_caller]
    pub fn lend(&mut self, to: u32, len: usize) -> *const u8 {
        let loan = Arc::new(self.mesh.loan(len).unwrap().unwrap());
        assert_eq!(self.mesh.lend(Rank(to), HEADER, &loan), Sent::Done);
        loan.as_ptr()
    }

    pub fn count(&self, note: Note) -> usize {
        self.notes.lock().unwrap().iter().filter(|&&other| other == note).count()
    }

    pub fn may_sleep(&self) -> bool {
        self.mesh.alarm() == Instant::NEVER
    }
}

/// A job with no links.
pub fn job<const SIZE: usize>(settings: &str) -> [End; SIZE] {
    let name = &fresh_name();
    thread::scope(|scope| {
        let join = |rank| scope.spawn(move || End::join(name, rank as u32, SIZE as u32, settings));
        std::array::from_fn(join).map(|joining| joining.join().unwrap())
    })
}

/// Links `caller` with rank 0, at which no time passes.
pub fn link(hub: &mut End, caller: &mut End) {
    caller.mesh.connect(Rank(0));
    hub.glance(Look::Woken);
    caller.glance(Look::Woken);
    hub.glance(Look::Woken);
    assert_eq!(caller.heard.up, [Rank(0)]);
}

/// A job in which rank 0 has a link to each other rank.
pub fn star<const SIZE: usize>(settings: &str) -> [End; SIZE] {
    let mut ends = job(settings);
    let (hub, others) = ends.split_first_mut().unwrap();
    others.iter_mut().for_each(|other| link(hub, other));
    ends
}

/// Of a [`bare`] link: eight slots and four tickets.
pub fn geometry() -> Geometry {
    Geometry::new(8, 4).unwrap()
}

/// A link whose ends both claim to have this `cookie`.
pub fn bare(settings: &str, cookie: Cookie) -> [Bare; 2] {
    let (config, geometry) = (config(settings), geometry());
    let terms = Terms::from(&config.without_env());
    Bare::pair(&config, Greeting { geometry, has_heavy_fence: false, terms, cookie })
}
