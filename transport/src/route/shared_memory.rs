//! The links of the core, as a transport.

use std::task::Waker;

use super::{Farewell, Header, Local, Look, MAX_OVERHEAD, Profile, Sent, Sink, Token};
use super::{Transport, Usage};
use crate::link::Mesh;
use crate::platform::{Address, Host, Instant, SystemError};
use crate::{Cause, Loan, Rank};

impl<H: Host> Transport for Mesh<H> {
    fn profile(&self) -> Profile {
        Profile {
            name: "shared memory",
            exclusivity: self.settings().exclusivity,
            latency: self.settings().latency,
            max_body_bytes: self.pool().max_body(),
        }
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.reaches(peer)
    }

    fn connect(&mut self, peer: Rank) {
        self.connect(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        self.disconnect(peer, cause);
    }

    fn send(&mut self, peer: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        self.send(peer, header, body, token)
    }

    fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        self.poll(now, look, sink)
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        self.is_drained(peer)
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn arm(&mut self, _rings_come_as_events: &Waker) {
        self.arm();
    }

    fn alarm(&self) -> Instant {
        self.alarm()
    }

    fn disarm(&mut self) {
        self.disarm();
    }

    fn close(&mut self, farewell: Farewell) {
        self.close(farewell);
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        Some(self)
    }
}

impl<H: Host> Local for Mesh<H> {
    fn watch(&mut self, peer: Rank) {
        self.watch(peer);
    }

    fn listen(&mut self, address: &Address) -> Result<bool, SystemError> {
        self.listen(address)
    }

    fn stop_listening(&mut self, address: &Address) {
        self.stop_listening(address);
    }

    fn set_full(&mut self, is_full: bool) {
        self.set_full(is_full);
    }

    fn call(&mut self, address: Address) -> Option<Rank> {
        self.call(address)
    }

    fn loan(&mut self, len: usize) -> Result<Option<Loan>, SystemError> {
        self.loan(len)
    }

    fn provide(&mut self, peer: Rank, len: usize) -> Result<(), SystemError> {
        let overhead = if self.is_reliable(peer) && len > 0 { MAX_OVERHEAD } else { 0 };
        self.provide(peer, len.saturating_add(overhead))
    }

    fn usage(&mut self, peer: Option<Rank>) -> Usage {
        self.usage(peer)
    }
}
