//! The one table of settings. It feeds the parser, `shmlink info` and `docs/settings.md`.

use std::path::PathBuf;
use std::time::Duration;

use super::domain::{
    Bootstrap, Count, Directory, Domain, File, HostAndPort, Interface, SettingValue, Size, Switch,
    Time, TimeWithin,
};
use super::launcher::Launcher;
use crate::layout::{Descriptor, Geometry, MAX_WINDOW, Terms};

/// A row of the table.
#[derive(Debug)]
pub struct Setting {
    /// Its name, in lower case.
    pub name: &'static str,
    /// What it means.
    pub meaning: &'static str,
    /// Completes the words "it must be ...".
    pub allowed: fn() -> String,
    /// Its value, as text that would set it.
    pub show: fn(&Settings) -> String,
    /// Its value, in its own type.
    pub value: fn(&Settings) -> SettingValue,
    /// The name of its group of settings, and what that is about.
    pub topic: (&'static str, &'static str),
    /// Says whether the text was allowed.
    pub(super) assign: fn(&mut Settings, &str) -> bool,
}

macro_rules! settings {
    ($(
        [$topic:ident: $about:literal]
        $($name:ident: $type:ident $(<$inner:ty>)? = $default:expr, $domain:expr, $meaning:literal;)*
    )*) => {
        /// A value for every setting, each within what its row allows.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $meaning] pub $name: $type $(<$inner>)?,)*)*
            /// The size of the job, if [MPI's rules](super::Config::with_mpi_rules) hold.
            pub mpi_ranks: Option<u32>,
            /// What takes the place of `spin_time` if the host [has a core for each rank](crate::platform::Host::has_core_for_each).
            pub uncrowded_spin_time: Option<Duration>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($($name: $default,)*)* mpi_ranks: None, uncrowded_spin_time: None }
            }
        }

        /// Every setting.
        pub const SETTINGS: &[Setting] = &[$($(Setting {
            topic: (stringify!($topic), $about),
            name: stringify!($name),
            meaning: $meaning,
            allowed: || Domain::<$type $(<$inner>)?>::allowed(&$domain),
            show: |settings| $domain.show(&settings.$name),
            value: |settings| $domain.value(&settings.$name),
            assign: |settings, text| $domain.parse(text).map(|value| settings.$name = value).is_some(),
        },)*)*];

        /// Calls `setter!` for each row.
        macro_rules! setters {
            () => { $($(setter!($name: $type, $meaning);)*)* };
        }
        pub(super) use setters;
    };
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

settings! {
    [links: "FIFOs, fragments and single copies between the processes of a machine."]
    fifo_size: u32 = 232, Count(1..=Geometry::MAX_SLOTS),
        "Slots of 64 bytes in each FIFO that this process writes.";
    fifo_lazy_free: u32 = 48, Count(1..=Geometry::MAX_SLOTS),
        "Slots read between two reports of progress. It is held under 95% of the FIFO.";
    eager_limit: u32 = 4 << 10, Size(64..=Descriptor::MAX_FRAGMENT_BYTES),
        "The size of the small fragments. It is held to max_frag_size.";
    max_frag_size: u32 = 64 << 10, Size(64..=Descriptor::MAX_FRAGMENT_BYTES),
        "The size of the large fragments. Longer messages are split.";
    free_list_num: u32 = 32, Count(1..=4096),
        "Fragments that a free list makes on first use.";
    free_list_inc: u32 = 64, Count(1..=4096),
        "Fragments that a free list adds when it runs out.";
    free_list_max: u32 = 512, Count(1..=4096),
        "Fragments of each size in use at once. Each link can always get one more.";
    max_in_flight: u32 = 256, Count(2..=Geometry::MAX_TICKETS),
        "Fragments and loans that one peer may have with this process. At most half are loans.";
    single_copy: bool = true, Switch,
        "Whether large messages may go straight from buffer to buffer, where the system allows it.";
    single_copy_min: u64 = MIB, Size(1..=1024 * TIB),
        "The shortest message that is sent that way, unless it fits its slots.";
    single_copy_wait: Duration = Duration::from_micros(50), Time,
        "How long a call waits for the receiver of such a send, and at most until it would sleep. Then it uses fragments.";
    huge_pages: bool = false, Switch,
        "Whether a buffer that is sent that way again and again moves to huge pages, from which it is copied faster. Under MPI the default is on.";
    ptracer: bool = false, Switch,
        "Whether this process lets its parent, and all that descend from it, attach to it under Yama.";

    [limits: "Bounds on messages, requests and memory."]
    max_message_size: u64 = 16 * GIB, Size(0..=1024 * TIB),
        "The longest message that this process sends or accepts.";
    max_unmatched: u64 = 64 * MIB, Size(KIB..=1024 * TIB),
        "Memory for one peer's messages that no receive has asked for. Each counts 256 bytes extra. Dynamic peers that have left count as one, and so do all peers under MPI.";
    unmatched_timeout: Duration = Duration::from_secs(5), Time,
        "How long that cap may hold up a peer of a shared endpoint that is idle, before a warning is printed. No call fails for it.";
    max_requests: u32 = 1 << 18, Count(1..=1 << 24),
        "Non-blocking operations that may be outstanding, and messages that one peer may announce. Under MPI the default is 2097152.";
    max_queued: u32 = 1024, Count(1..=1 << 20),
        "Sends to one peer that were started, and whose completions have not run.";
    max_loan_memory: u64 = GIB, Size(4 * KIB..=TIB),
        "Memory for this process's loans. Each is rounded up to whole pages, or by at most an eighth.";
    max_heap_memory: u64 = GIB, Size(0..=TIB),
        "Memory for this process's parts of one-sided allocations, and its feeds. Each takes whole pages.";

    [waiting: "How a process waits, and how others find it."]
    spin_time: Duration = Duration::from_micros(50), Time,
        "How long a wait polls before it sleeps. Under MPI the default is 10ms if each rank has a core.";
    membarrier: bool = true, Switch,
        "Whether a rank that goes to sleep fences for its senders, by interrupting every process that has this on.";
    join_timeout: Duration = Duration::from_secs(60), Time,
        "How long start-up waits for the job's other ranks, and connect for a listener. Unless it is set, start-up has no limit under a launcher that ends the job when a rank fails.";
    socket_dir: Option<PathBuf> = None, Directory,
        "Where processes meet. Empty means abstract sockets, which reach one network namespace.";
    status: bool = true, Switch,
        "Whether `shmlink status` can see this endpoint, which takes a descriptor and a page of memory.";

    [reliability: "Checksums and the repeating of frames."]
    reliable: bool = false, Switch,
        "Whether frames get checksums and are repeated until acknowledged. A link has it if either end does.";
    reliable_window: u32 = 64, Count(1..=MAX_WINDOW),
        "Frames to one peer that may be unacknowledged.";
    reliable_timeout: Duration = Duration::from_millis(1), Time,
        "The wait for an acknowledgement. It doubles with each retry, up to 32 times this.";
    reliable_retries: u32 = 50, Count(0..=1_000_000),
        "Copies of a frame that a peer may take without a word, before it counts as unreachable.";

    [jobs: "How a job starts, and which peers it reaches."]
    bootstrap: Option<Launcher> = None, Bootstrap,
        "The launcher that `init` listens to. With auto, the environment tells.";
    add_procs_cutoff: u32 = 16, Count(0..=u32::MAX),
        "A job of up to this many ranks makes its links at start-up, a larger one on first use.";
    max_procs: u32 = 1 << 16, Count(1..=1 << 16),
        "The most processes on this machine that an endpoint deals with, itself included.";
    extra_procs: u32 = 1024, Count(0..=1 << 16),
        "The most peers at a time from outside the job.";
    allow_unreachable: bool = false, Switch,
        "Whether a job may start although some of its ranks are on other machines that it cannot reach.";
    exclusivity: u32 = 65535, Count(0..=u32::MAX),
        "The standing of shared memory among the transports that reach a peer. The highest wins.";
    latency: u32 = 100, Count(0..=u32::MAX),
        "Decides among transports of equal exclusivity. The lowest wins.";

    [network: "Jobs across machines."]
    rendezvous: Option<String> = None, HostAndPort,
        "Where the ranks of a job across machines meet, unless a PMI launcher tells them of each other. Rank 0 listens there.";
    secret_file: Option<PathBuf> = None, File,
        "The file whose secret lets a rank into a rendezvous. Empty means .shmlink-secret in the home directory, which is made on first use.";
    network_interface: Option<String> = None, Interface,
        "Where a rank listens for other machines. Empty means the interface that faces the rendezvous, or else the first.";
    network_timeout: Duration = Duration::from_secs(10), TimeWithin(2..=3600),
        "How long another machine may be silent before its ranks count as unreachable. A rank that is busy or stopped is not silent.";
}

impl Settings {
    /// The same, for a job of `size`.
    pub(crate) fn for_job_of(&self, size: u32) -> Self {
        Self { mpi_ranks: self.mpi_ranks.map(|_| size.max(1)), ..self.clone() }
    }

    /// The longest message that this process can hold.
    #[inline]
    pub(crate) fn max_message_bytes(&self) -> u64 {
        self.max_message_size.min(isize::MAX as u64)
    }
}

impl From<&Settings> for Terms {
    #[inline]
    fn from(settings: &Settings) -> Self {
        let share = |ranks| (settings.max_unmatched / 8 / u64::from(ranks)).max(KIB);
        Self {
            max_message_bytes: settings.max_message_bytes(),
            credit_bytes: settings.mpi_ranks.map_or(settings.max_unmatched, share),
            is_reliable: settings.reliable,
            max_announced: settings.max_requests,
        }
    }
}
