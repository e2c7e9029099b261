//! The kinds of bug that other shared-memory transports have shipped, each as an edit to this one.

/// One kind of bug.
pub struct Exhibit {
    pub name: &'static str,
    /// What the edits do or, if there are none, why the design has no place for this bug.
    pub story: &'static str,
    pub edits: &'static [Edit],
}

/// Replaces text that occurs once in a file under `transport/src`.
pub struct Edit {
    pub file: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

/// The bugs that shuttle has to catch by itself. None needs weak memory.
pub const FOR_SHUTTLE: &[&str] = &["late-barrier", "rung-once", "idle-link"];
/// Those that loom has to miss, since they take more threads than it has.
pub const BEYOND_LOOM: &[&str] = &["idle-link"];

pub const EXHIBITS: &[Exhibit] = &[
    Exhibit {
        name: "late-barrier",
        story: "an entry is stamped before its payload is written",
        edits: &[
            Edit {
                file: "link/fifo.rs",
                old: "ours.store(first.at, first.cursor.0, Site::SlotPublish);",
                new: "",
            },
            Edit {
                file: "link/fifo.rs",
                old: "ours.write(first.at + Slot::FIRST_AT, front);",
                new: "ours.store(first.at, first.cursor.0, Site::SlotPublish);
                      ours.write(first.at + Slot::FIRST_AT, front);",
            },
        ],
    },
    Exhibit {
        name: "late-clear",
        story: "the stamps of an entry's further slots are cleared, and 0 passes for one at the wrap",
        edits: &[Edit {
            file: "link/fifo.rs",
            old: ".cursor.0, Site::SlotRestamp",
            new: ".cursor.0 * 0, Site::SlotRestamp",
        }],
    },
    Exhibit {
        name: "early-free",
        story: "slots are handed back by a relaxed store",
        edits: &[Edit {
            file: "link/fifo.rs",
            old: "self.head.cursor.0, Site::ProgressPublish",
            new: "self.head.cursor.0, Site::SlotRestamp",
        }],
    },
    Exhibit {
        name: "weak-atomics",
        story: "stamps are polled with a relaxed load, which x86 forgives",
        edits: &[Edit {
            file: "platform/site.rs",
            old: r#""slot-poll": Load Acquire"#,
            new: r#""slot-poll": Load Relaxed"#,
        }],
    },
    Exhibit {
        name: "reuse",
        story: "a ticket keeps its generation, so an old acknowledgement frees a fragment in flight",
        edits: &[Edit {
            file: "link/tickets.rs",
            old: "unwrap_or_else(|| self.unused()).renewed()",
            new: "unwrap_or_else(|| self.unused().renewed())",
        }],
    },
    Exhibit {
        name: "room-at-the-wrap",
        story: "the distance between two cursors does not wrap",
        edits: &[Edit {
            file: "layout/cursor.rs",
            old: "self.0.wrapping_sub(read.0)",
            new: "self.0.saturating_sub(read.0)",
        }],
    },
    Exhibit {
        name: "short-sequence",
        story: "the reliable layer sends 16 bits of its sequence number",
        edits: &[Edit {
            file: "route/reliable/datagram.rs",
            old: "close((sequence.0, ",
            new: "close((sequence.0 & 0xffff, ",
        }],
    },
    Exhibit {
        name: "two-paths",
        story: "a small message goes at once although an earlier one is queued",
        edits: &[Edit {
            file: "engine/attempt.rs",
            old: "(!peer.is_busy && peer.outbound",
            new: "(peer.outbound",
        }],
    },
    Exhibit {
        name: "lost-wake-up",
        story: "a rank takes its last look before it asks to be rung",
        edits: &[Edit {
            file: "engine/wait.rs",
            old: "self.arm();\n        self.turn(Look::Complete);",
            new: "self.turn(Look::Complete); self.arm();",
        }],
    },
    Exhibit {
        name: "rung-once",
        story: "a sleeper does not count the rings that it has heard, so its next nap passes for the last",
        edits: &[Edit {
            file: "link/doorbell.rs",
            old: "self.rings_heard.wrapping_add(1)",
            new: "self.rings_heard",
        }],
    },
    Exhibit {
        name: "idle-link",
        story: "a rank with more than four links stops polling an idle one, and takes no last look",
        edits: &[Edit {
            file: "link/mesh/arming.rs",
            old: "entry.link.has_news()",
            new: "entry.link.has_news() && false",
        }],
    },
    Exhibit {
        name: "lost-ack",
        story: "credit, or any other control frame, is dropped if it finds the FIFO full",
        edits: &[Edit {
            file: "engine/outbound.rs",
            old: "&pack(*value)[..], None),",
            new: "&pack(*value)[..], None).or(Ok(Sent::Done)),",
        }],
    },
    Exhibit {
        name: "half-made-segment",
        story: "a link's memory is formatted after it has been handed over",
        edits: &[
            Edit {
                file: "link/connection_manager.rs",
                old: "Halves::format(&half, self.greeting.geometry);",
                new: "",
            },
            Edit {
                file: "link/connection_manager.rs",
                old: "PostOutcome::Sent => exchange.unposted = None,",
                new: "PostOutcome::Sent => {
                          exchange.unposted = None;
                          Halves::format(&exchange.half, self.greeting.geometry);
                      }",
            },
        ],
    },
    Exhibit {
        name: "torn-value",
        story: "a head is written in two parts, of which only the first precedes the stamp",
        edits: &[
            Edit {
                file: "link/fifo.rs",
                old: "head.encode()",
                new: "Head { header: Header { tag: 0, ..header }, ..head }.encode()",
            },
            Edit {
                file: "link/fifo.rs",
                old: "self.tail = next;",
                new: "ours.write(first.at + Slot::HEAD_AT + 8, &head.encode()[8..]);
                      self.tail = next;",
            },
        ],
    },
    Exhibit {
        name: "wrong-half",
        story: "writer and reader agree on putting the high word of a 64-bit value first",
        edits: &[
            Edit {
                file: "layout/pack.rs",
                old: "    value.to_le_bytes()",
                new: "value.rotate_left(32).to_le_bytes()",
            },
            Edit {
                file: "layout/pack.rs",
                old: "u64::from_le_bytes(entry)",
                new: "u64::from_le_bytes(entry).rotate_left(32)",
            },
        ],
    },
    Exhibit {
        name: "stale-half",
        story: "a value that fits 32 bits leaves the high word of its entry unwritten",
        edits: &[Edit {
            file: "layout/pack.rs",
            old: "self.bytes(&pack(value))",
            new: "let Ok(low) = u32::try_from(value) else { return self.bytes(&pack(value)) };
                  let writer = self.word(low);
                  Self { len: writer.len + 4, ..writer }",
        }],
    },
    Exhibit {
        name: "cut-offset",
        story: "a descriptor's offsets lose their bits above 4 GiB",
        edits: &[
            Edit {
                file: "layout/slot.rs",
                old: "wide(piece.offset)",
                new: "wide(piece.offset & 0xffff_ffff)",
            },
            Edit {
                file: "layout/slot.rs",
                old: "wide(body.offset)",
                new: "wide(body.offset & 0xffff_ffff)",
            },
        ],
    },
    Exhibit {
        name: "wildcard-first",
        story: "a message goes to a wildcard receive, although an older receive names its sender",
        edits: &[Edit {
            file: "engine/matching.rs",
            old: "front.1 < wildcard",
            new: "front.1 < wildcard && wildcard == Order::MAX",
        }],
    },
    Exhibit {
        name: "credit-twice",
        story: "a receiver gives the same credit back twice",
        edits: &[Edit {
            file: "engine/credit.rs",
            old: "    owed as u64\n",
            new: "2 * owed as u64",
        }],
    },
    Exhibit {
        name: "cancel-loses",
        story: "a receive that is given up takes its half-arrived message with it",
        edits: &[Edit {
            file: "engine/inbox.rs",
            old: "return self.place(core, id);",
            new: "return self.remove(core, id);",
        }],
    },
    Exhibit {
        name: "late-overtakes",
        story: "a receive that matches late takes a message that an older receive is waiting for",
        edits: &[Edit {
            file: "engine/late.rs",
            old: ".is_none_or(|r| r == id)",
            new: ".is_none_or(|_| true)",
        }],
    },
    Exhibit {
        name: "no-next-poller",
        story: "the thread that polls for all returns, and wakes no other to take over",
        edits: &[Edit {
            file: "sharing/hub.rs",
            old: "due.extend(waker.take());",
            new: "_ = waker;",
        }],
    },
    Exhibit {
        name: "assumed-commutative",
        story: "a reduction puts its own values on the left, whichever rank's the others are",
        edits: &[Edit {
            file: "schedule/plan/reductions.rs",
            old: "if round.is_upper() { Side::Right } else { Side::Left };",
            new: "Side::Left;",
        }],
    },
    Exhibit {
        name: "two-layouts",
        story: "no compiler lays out shared memory, since the seam has only words and bytes at offsets",
        edits: &[],
    },
];
