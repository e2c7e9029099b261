//! Every atomic access and fence in shmlink, with its ordering and the reason for it.
//!
//! Code names a [`Site`], never an `Ordering`. A checking platform can therefore weaken one site
//! to `Relaxed` and demand that a model fail, which shows that no ordering here is superstition.

use std::fmt;
use std::sync::atomic::Ordering;

/// What a site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Reads a word.
    Load,
    /// Writes a word.
    Store,
    /// Reads and writes a word in one step.
    Update,
    /// Orders the accesses around it.
    Fence,
}

macro_rules! sites {
    ($($site:ident $name:literal: $operation:ident $ordering:ident, with $pair:ident, $why:literal;)*) => {
        /// A place in the protocol that accesses a shared word or fences.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Site {
            $(#[doc = $why] $site,)*
        }

        impl Site {
            /// Every site.
            pub const ALL: &[Self] = &[$(Self::$site),*];

            /// The site's name on a command line.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$site => $name,)* }
            }

            /// What the site does.
            pub const fn operation(self) -> Operation {
                match self { $(Self::$site => Operation::$operation,)* }
            }

            /// The ordering that the site ships with.
            #[inline(always)]
            pub const fn ordering(self) -> Ordering {
                match self { $(Self::$site => Ordering::$ordering,)* }
            }

            /// The site, in the other process, that this one works with.
            pub const fn pairs_with(self) -> Self {
                match self { $(Self::$site => Self::$pair,)* }
            }

            /// Why the site has its ordering.
            pub const fn reason(self) -> &'static str {
                match self { $(Self::$site => $why,)* }
            }
        }
    };
}

sites! {
    SlotPublish "slot-publish": Store Release, with SlotPoll,
        "An entry, and any fragment that it names, is written before its stamp.";
    SlotPoll "slot-poll": Load Acquire, with SlotPublish,
        "An entry is read only after its stamp.";
    SlotRestamp "slot-restamp": Store Relaxed, with SlotPoll,
        "Keeps the stamps of an entry's further slots one lap old. It publishes nothing.";

    ProgressPublish "progress-publish": Store Release, with ProgressRead,
        "Slots are read to the end before they are handed back.";
    ProgressRead "progress-read": Load Acquire, with ProgressPublish,
        "Slots are overwritten only after they were handed back.";

    AckPublish "ack-publish": Store Release, with AckRead,
        "A fragment is read to the end before it is acknowledged.";
    AckRead "ack-read": Load Acquire, with AckPublish,
        "A fragment is reused only after its acknowledgement.";

    NapAnnounce "nap-announce": Store Relaxed, with NapCheck,
        "Asks to be rung. The two fences order it.";
    NapFence "nap-fence": Fence SeqCst, with RingFence,
        "A sleeper asks to be rung before it takes its last look.";
    RingFence "ring-fence": Fence SeqCst, with NapFence,
        "News is published before its writer looks for a sleeper.";
    NapCheck "nap-check": Load Relaxed, with NapAnnounce,
        "Looks for a sleeper. The two fences order it.";

    FarewellPublish "farewell-publish": Store Release, with FarewellRead,
        "The last message is published before the farewell.";
    FarewellRead "farewell-read": Load Acquire, with FarewellPublish,
        "A FIFO that is empty after the farewell is empty for good.";

    EpochPublish "epoch-publish": Store Relaxed, with EpochRead,
        "Recalls the addresses that were shown. The claim's fence orders it.";
    EpochRead "epoch-read": Load Relaxed, with EpochPublish,
        "Looks whether an address still holds. The claim's fence orders it.";
    ClaimFence "claim-fence": Fence SeqCst, with ClaimFence,
        "Of a sender that recalls an address and a receiver that claims it, one sees the other.";

    PostPublish "post-publish": Store Release, with PostPoll,
        "A post's data and opening are written before its stamp.";
    PostPoll "post-poll": Load Acquire, with PostPublish,
        "A post is read only after its stamp.";
    PostRestamp "post-restamp": Store Relaxed, with PostPoll,
        "Gives a cell that is not in use a stamp that no call has. It publishes nothing.";
    CursorPublish "cursor-publish": Store Release, with CursorRead,
        "A call's posts are read to the end before the cursor passes it.";
    CursorRead "cursor-read": Load Acquire, with CursorPublish,
        "A post is overwritten only after every reader's cursor has passed it.";

    CellStore "cell-store": Store Relaxed, with CellLoad,
        "A put. The program orders it, with a fence or a quiet.";
    CellUpdate "cell-update": Update Relaxed, with CellLoad,
        "An atomic change. It is ordered like a put and a get.";
    CellLoad "cell-load": Load Relaxed, with CellStore,
        "A get. The fence after it orders it.";
    PutFence "put-fence": Fence Release, with GetFence,
        "Data is put before the flag that announces it.";
    GetFence "get-fence": Fence Acquire, with PutFence,
        "Data is got only after its flag.";
    QuietFence "quiet-fence": Fence SeqCst, with QuietFence,
        "Of two ranks that each put, quiet and get, one sees the other's put.";
}

impl Site {
    /// The sites that have an ordering to lose.
    pub fn ordered() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|site| site.ordering() != Ordering::Relaxed)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
