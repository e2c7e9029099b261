//! Servers and clients that crash and come back.

use shmlink::{Any, Endpoint, Error, Tag};

use crate::{assert_fails, crash, threads};

fn name(test: &str) -> String {
    format!("{test} {}", std::process::id())
}

#[test]
fn a_client_finds_a_server_that_has_crashed_and_come_back() {
    threads(2, |me| {
        let (name, mut client) = (name("phoenix"), Endpoint::init()?);
        for life in 0..3 {
            if me == 0 {
                let mut server = Endpoint::init()?;
                server.listen(&name)?;
                let caller = server.recv(Any, Any)?.source();
                server.send(caller, Tag(life), b"")?;
                crash(server);
            } else {
                let server = client.connect(&name)?;
                client.send(server, Tag(0), b"")?;
                assert_eq!(client.recv(server, Any)?.tag(), Tag(life));
                assert_fails(client.recv(server, Any), "it crashed");
            }
        }
        Ok(())
    });
}

#[test]
#[ignore = "1,500 clients in a row take long on a busy machine"]
fn a_server_does_not_grow_with_the_clients_that_have_crashed() {
    /// More than the departures that a server remembers.
    const FIRST: u32 = 1100;
    const MORE: u32 = 400;
    threads(2, |me| {
        let name = name("steady");
        if me == 1 {
            return (0..FIRST + MORE).try_for_each(|_| {
                let mut client = Endpoint::init()?;
                let server = client.connect(&name)?;
                client.send(server, Tag(0), &[0; 1000])?;
                crash(client);
                Ok(())
            });
        }
        let mut server = Endpoint::init()?;
        server.listen(&name)?;
        let mut outlive = |crashes| {
            let outcomes = std::iter::repeat_with(|| server.recv(Any, Any).err());
            outcomes.flatten().take(crashes as usize).for_each(|error| {
                assert!(matches!(error, Error::PeerGone { .. }), "{error}");
            });
        };
        outlive(FIRST);
        let growth = allocation_counter::measure(|| outlive(MORE)).bytes_current;
        assert!(growth < i64::from(MORE) * 8, "{growth} bytes for {MORE} clients");
        Ok(())
    });
}
