//! The events of the `tracing` feature.

use std::fmt::{Debug, Write};
use std::sync::mpsc::{self, Sender};

use ::tracing::field::Field;
use ::tracing::span::{Attributes, Id, Record};
use ::tracing::{Event, Metadata, Subscriber};

use crate::*;

struct Recorder(Sender<String>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "shmlink"
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, " {field}={value:?}").unwrap()
        });
        self.0.send(line).unwrap();
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn links_and_deaths_are_traced_and_messages_are_not() {
    let stage = Stage::new(|me| {
        let (recorder, events) = mpsc::channel();
        ::tracing::subscriber::set_global_default(Recorder(recorder)).unwrap();
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(1) {
            me.hear();
            assert!(events.try_iter().any(|line| line == "DEBUG message=link up peer=0"));
            (0..100).try_for_each(|_| endpoint.send(Rank(0), Tag(0), &[]))?;
            assert_eq!(events.try_recv().ok(), None);
            me.pause_at("sent");
        }
        me.pause_at("linked");
        while endpoint.recv(Any, Any).is_ok() {}
        let death = "WARN message=peer gone peer=1 cause=it crashed";
        assert!(events.try_iter().any(|line| line == death));
        Ok(())
    });
    let (mut survivor, mut victim) = (stage.start(0), stage.start(1));
    survivor.says("linked");
    victim.say("go on");
    victim.says("sent");
    victim.kill();
    survivor.say("go on");
    survivor.succeeds();
}
