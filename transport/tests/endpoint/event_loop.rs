//! The descriptor that an event loop waits on.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shmlink::{Any, Cause, Tag};

use crate::*;

/// An event loop with the endpoint in it.
struct Loop(OwnedFd);

impl Loop {
    fn new(endpoint: &Endpoint, trigger: EventFlags) -> Self {
        let epoll = epoll::create(CreateFlags::CLOEXEC).unwrap();
        epoll::add(&epoll, endpoint, EventData::new_u64(0), EventFlags::IN | trigger).unwrap();
        Self(epoll)
    }

    fn run<T>(
        &self,
        endpoint: &mut Endpoint,
        mut attempt: impl FnMut(&mut Endpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match attempt(endpoint) {
                Err(Error::WouldBlock) => endpoint.arm()?,
                outcome => return outcome,
            }
            epoll::wait(&self.0, &mut [MaybeUninit::uninit()], None).unwrap();
        }
    }
}

fn is_readable(endpoint: &Endpoint) -> bool {
    poll(&mut [PollFd::new(endpoint, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

#[test]
fn an_event_loop_hears_of_links_room_messages_and_departures() {
    for (trigger, reliable) in
        [(EventFlags::empty(), "off"), (EventFlags::ET, "off"), (EventFlags::ET, "on")]
    {
        let settings = format!("fifo_size=2 add_procs_cutoff=0 reliable={reliable}");
        job(2, &settings, move |me, mut endpoint| {
            let events = Loop::new(&endpoint, trigger);
            for len in (0..300).map(|index| index * 7) {
                if me == 0 {
                    events.run(&mut endpoint, |e| e.try_send(Rank(1), Tag(0), &bytes(len)))?;
                } else {
                    assert!(*events.run(&mut endpoint, |e| e.try_recv(Any, Any))? == bytes(len));
                }
            }
            if me == 1 {
                let gone = events.run(&mut endpoint, |e| e.try_recv(Any, Any));
                assert_matches!(gone, Err(Error::PeerGone { cause: Cause::Exited, .. }));
            }
            endpoint.finalize()
        });
    }
}

#[test]
fn a_message_that_another_call_took_in_still_wakes_the_loop() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 1 {
            meet();
            endpoint.send(Rank(0), Tag(1), &[])?;
            meet();
            return endpoint.recv(Any, Any).map(drop);
        }
        // The descriptor falls silent, or the test's deadline passes.
        while endpoint.arm().map(|()| is_readable(&endpoint))? {}
        meet();
        meet();
        assert_matches!(endpoint.recv_timeout(Any, Tag(2), BRIEF), Err(Error::Timeout));
        assert!(!is_readable(&endpoint), "that receive has used up the ring");
        endpoint.arm()?;
        assert!(is_readable(&endpoint));
        endpoint.send(Rank(1), Tag(0), &[])
    });
}
