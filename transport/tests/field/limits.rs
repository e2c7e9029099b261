//! Descriptors, address space and file size that run out.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::*;

/// Runs `run` with a soft limit.
pub fn within<T>(resource: Resource, limit: u64, run: impl FnOnce() -> T) -> T {
    let old = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit), ..old }).unwrap();
    let outcome = run();
    setrlimit(resource, old).unwrap();
    outcome
}

/// Rank 1 does all that a client does, with a limit that it raises by `step` from what it `uses`,
/// until that is enough. So each request in turn is the one that is refused.
fn starve(resource: Resource, name: &'static str, uses: fn() -> u64, step: u64) {
    let stage = Stage::new(|me| {
        let alone = || Endpoint::join(&format!("{} {}", me.job, me.rank), Rank(0), 1);
        if me.rank == Rank(0) {
            let mut server = alone()?;
            server.listen(&me.job)?;
            server.on_message(Tag(0), |responder, message| {
                let _ = responder.start_send(message.source(), Tag(1), &*message, drop);
            });
            return server.sleep(DEADLINE);
        }
        let (message, mut buffer) = (bytes(100_000), bytes(100_001));
        let mut session = || {
            let mut client = alone()?;
            let server = client.connect(&me.job)?;
            let loan = client.loan(1 << 20)?;
            client.send_loan(server, Tag(2), loan)?;
            client.send(server, Tag(0), &message)?;
            client.recv_into(server, Tag(1), &mut buffer)?;
            client.arm()
        };
        let (descriptors, mut refusals) = (gauges::descriptors("self").len(), 0);
        while let Err(error) = within(resource, uses() + refusals * step, &mut session) {
            assert!(error.to_string().contains(name), "{error}");
            refusals += 1;
        }
        assert!(refusals > 3 && buffer[..100_000] == message, "{refusals} refusals");
        assert_eq!(gauges::descriptors("self").len(), descriptors);
        assert_eq!(gauges::shared_mappings("self"), [""; 0]);
        Ok(())
    });
    let _server = stage.start(0);
    stage.start(1).succeeds();
}

#[test]
fn running_out_of_descriptors_is_an_error_that_names_the_limit() {
    starve(Resource::Nofile, "RLIMIT_NOFILE", || gauges::descriptors("self").len() as u64 - 1, 1);
}

#[test]
fn running_out_of_address_space_is_an_error_that_names_the_limit() {
    starve(Resource::As, "RLIMIT_AS", || gauges::size_bytes("VmSize"), 32 << 10);
}

#[test]
fn running_out_of_file_size_is_an_error_that_names_the_limit() {
    starve(Resource::Fsize, "RLIMIT_FSIZE", || 0, 64 << 10);
}

/// A pool has 16,384 pieces.
#[test]
fn loans_that_are_refused_use_nothing_up() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(1)?;
        let is_refused = |_| matches!(endpoint.loan(1), Err(Error::System(_)));
        assert!(within(Resource::As, gauges::size_bytes("VmSize"), || (0..20_000).all(is_refused)));
        endpoint.loan(1).map(drop)
    });
    stage.run(1);
}

#[test]
fn a_listener_that_was_out_of_descriptors_lets_the_caller_in_afterwards() {
    let stage = Stage::new(|me| {
        let mut endpoint = Endpoint::join(&format!("{} {}", me.job, me.rank), Rank(0), 1)?;
        if me.rank == Rank(1) {
            me.say("calling");
            let server = endpoint.connect(&me.job)?;
            return endpoint.send(server, Tag(0), b"at last");
        }
        endpoint.listen(&me.job)?;
        me.pause_at("listening");
        let starved = within(Resource::Nofile, 3, || endpoint.recv_timeout(Any, Any, BRIEF));
        assert_eq!(starved.err(), Some(Error::Timeout));
        endpoint.recv(Any, Any).map(|message| assert_eq!(&*message, b"at last"))
    });
    let mut server = stage.start(0);
    server.says("listening");
    let mut client = stage.start(1);
    client.blocks_at("calling");
    server.say("go on");
    server.succeeds();
    client.succeeds();
}
