//! Sends from, and receives into, bytes with gaps.

use std::sync::{Arc, Mutex};

use super::rig::*;
use crate::engine::{Buffer, Gapped, Holder, Mode, RequestId, Send, Source, Target};
use crate::layout::{Kind, Traits};
use crate::{Error, Tag};

/// Bytes that only the trait reaches. It notes the length of every access.
#[derive(Clone)]
struct Hidden(Arc<Mutex<(Vec<u8>, Vec<usize>)>>);

impl Hidden {
    fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new((bytes, Vec::with_capacity(1024)))))
    }

    fn bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap().0.clone()
    }

    fn accesses(&self) -> Vec<usize> {
        self.0.lock().unwrap().1.clone()
    }

    fn send(&self, rig: &mut Rig) -> RequestId {
        let source = Source::gapped(self.clone());
        rig.engine().send(Send::new(TO_ONE, source, Mode::Nonblocking), Holder::Call).unwrap()
    }

    fn post(&self, rig: &mut Rig) -> RequestId {
        rig.post_for(FROM_ONE, Target::Buffer(Buffer::Gapped(Box::new(self.clone()))), NEVER)
    }
}

impl Gapped for Hidden {
    fn len(&self) -> usize {
        self.0.lock().unwrap().0.len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        let (bytes, accesses) = &mut *self.0.lock().unwrap();
        into.copy_from_slice(&bytes[offset..][..into.len()]);
        accesses.push(into.len());
    }

    fn write(&self, offset: usize, from: &[u8]) {
        let (bytes, accesses) = &mut *self.0.lock().unwrap();
        bytes[offset..][..from.len()].copy_from_slice(from);
        accesses.push(from.len());
    }
}

fn numbered(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

#[test]
fn each_byte_is_packed_once_and_only_when_its_frame_is_next() {
    // Long frames go in fragments, and short ones in the link's slots.
    for (len, settings) in [(1_200_000, "max_in_flight=4"), (400_000, "max_frag_size=128")] {
        let (mut rig, one) = with_one(Rig::of_mpi(2, settings));
        let source = Hidden::new(numbered(len));
        let id = source.send(&mut rig);
        let (mut ahead, mut arrived) = (0, Vec::new());
        while arrived.len() < len {
            rig.settle();
            ahead = ahead.max(source.accesses().iter().sum::<usize>() - arrived.len());
            for (header, body) in one.frames() {
                arrived.extend(body.into_iter().filter(|_| header.kind == Kind::PART));
            }
        }
        assert!(arrived == numbered(len) && rig.engine().is_complete(id));
        assert_eq!(source.accesses().iter().sum::<usize>(), len);
        assert!(ahead <= 5 * (64 << 10), "{ahead} bytes were packed ahead");
    }
}

#[test]
fn a_send_of_one_frame_goes_at_once_with_its_own_bytes() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
    rig.warm();
    for (len, value) in
        [16, 300, 1000, 4096, 64 << 10].into_iter().flat_map(|it| [(it, 1), (it, 2)])
    {
        let source = Hidden::new(vec![value; len]);
        assert!(rig.engine().send_gapped_now(TO_ONE, &source), "{len}");
        let [(header, body)] = one.frames().try_into().unwrap();
        assert!(header.kind == Kind::WHOLE && body == source.bytes() && source.accesses() == [len]);
    }
    let too_long = Hidden::new(numbered((64 << 10) + 1));
    assert!(!rig.engine().send_gapped_now(TO_ONE, &too_long) && too_long.accesses().is_empty());
}

#[test]
fn a_long_send_lets_frames_in_between_its_own() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
    rig.warm();
    one.send(0, 8);
    let source = Hidden::new(numbered(3 << 20));
    let id = source.send(&mut rig);
    assert!(source.accesses().iter().sum::<usize>() < 3 << 20);
    rig.settle();
    assert!(rig.taken_in(ONE) == 1 && rig.engine().is_complete(id));
}

#[test]
fn parts_are_unpacked_as_they_come_up_to_the_end_of_the_buffer_and_take_no_memory() {
    let message = numbered(60_000);
    for (early, room) in [(0, 60_000), (2, 70_000), (0, 7_500), (2, 10)] {
        let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
        let (buffer, mut parts) = (Hidden::new(vec![255; room]), message.chunks(5000));
        one.begin(0, (1, message.len() as u64));
        parts.by_ref().take(early).for_each(|part| one.say(Kind::PART, 0, part));
        rig.settle();
        let id = buffer.post(&mut rig);
        for (index, part) in parts.enumerate() {
            one.say(Kind::PART, 0, part);
            let memory = allocation_counter::measure(|| rig.settle());
            assert!(memory.bytes_max < 5000, "{memory:?}");
            let end = room.min(5000 * (early + index + 1));
            assert!(buffer.bytes()[..end] == message[..end]);
        }
        assert_eq!(rig.got(id), Some((ONE, message.len())));
        assert!(buffer.bytes().iter().skip(message.len()).all(|&byte| byte == 255));
    }
}

#[test]
fn a_message_that_could_be_pulled_is_asked_for_in_parts() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
    let buffer = Hidden::new(vec![0; 3000]);
    let id = buffer.post(&mut rig);
    one.show(0, (1, 3000), Traits::WAITING);
    assert_eq!((rig.got(id), one.kinds()), (None, vec![Kind::CLAIM, Kind::CLEAR_TO_SEND]));
    one.resume(1, 3000);
    assert_eq!((rig.got(id), buffer.bytes()), (Some((ONE, 3000)), vec![7; 3000]));
}

#[test]
fn a_receive_that_gives_up_loses_nothing() {
    let message = numbered(3000);
    for arrived in [1000, 3000] {
        let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
        let id = Hidden::new(vec![0; 3000]).post(&mut rig);
        one.begin(0, (1, 3000));
        one.say(Kind::PART, 0, &message[..arrived]);
        rig.settle();
        rig.engine().abandon(id);
        message[arrived..].chunks(3000).for_each(|part| one.say(Kind::PART, 0, part));
        assert!(*rig.end.recv(ONE, Tag(0)).unwrap() == *message);
    }
}

#[test]
fn a_send_whose_receiver_leaves_fails_and_reads_no_more() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, "max_in_flight=4"));
    let source = Hidden::new(numbered(1_000_000));
    let id = source.send(&mut rig);
    one.leave();
    rig.settle();
    assert!(matches!(rig.engine().outcome(id), Some(Err(Error::PeerGone { .. }))));
    assert!(source.accesses().len() <= 5);
}
