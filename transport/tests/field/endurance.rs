//! A link that outlasts every counter of 32 bits.

use crate::*;

#[test]
#[ignore = "takes minutes, even with --release"]
fn a_link_carries_more_than_2_to_the_32_messages() {
    const MESSAGES: u64 = (1 << 32) + (1 << 20);
    let stage = Stage::new(|me| {
        let (mut endpoint, mut buffer) = (me.join(2)?, [0; 8]);
        for number in 0..MESSAGES {
            if me.rank == Rank(0) {
                endpoint.send(Rank(1), Tag(number as u32), &number.to_le_bytes())?;
            } else {
                let status = endpoint.recv_into(Rank(0), Any, &mut buffer)?;
                assert_eq!((status.tag(), buffer), (Tag(number as u32), number.to_le_bytes()));
                // Often enough for the test's deadline, even on a busy machine.
                if number % (1 << 20) == 0 {
                    me.say(number);
                }
            }
        }
        let counters = endpoint.counters(me.other())?;
        assert_eq!(counters.messages_sent + counters.messages_received, MESSAGES);
        converse(&mut endpoint, me.other())
    });
    let (sender, mut receiver) = (stage.start(0), stage.start(1));
    receiver.reports();
    receiver.succeeds();
    sender.succeeds();
}
