//! Memory that is used again, and memory that is refused.

use shmlink::{Any, Endpoint, Error, Heap, Rank, Tag};
use shmlink_model::{At, Resource, Sim, Simulation};

use crate::support::{body, config, seeds};

/// Under a cap of 128 KiB these grow a block, shrink it, and hollow one piece to refill another.
const LOANS: [usize; 7] = [40_000, 60_000, 35_000, 128 << 10, 100, 50_000, 128 << 10];

#[test]
fn a_block_changes_size_only_after_its_reader_has_let_go() {
    let program = |mut endpoint: Endpoint<Sim>| {
        for (index, len) in LOANS.into_iter().enumerate() {
            if endpoint.rank() == Rank(0) {
                let mut loan = endpoint.loan(len)?;
                loan.copy_from_slice(&body(index, len));
                endpoint.send_loan(Rank(1), Tag(0), loan)?;
            } else {
                let message = endpoint.recv(Rank(0), Any)?;
                assert!(message.is_lent() && *message == body(index, len));
            }
        }
        Ok::<_, Error>(())
    };
    Simulation::new(2).seeds(seeds(8)).config(config("max_loan_memory=128k")).check(program);
}

#[test]
fn an_allocation_in_the_place_of_a_freed_one_starts_as_zeros() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let (heap, end) = (Heap::new(&endpoint.world()), &mut endpoint);
        let other = Rank(1 - end.rank().0);
        let bytes = heap.array::<u8, _>(end, 8)?;
        bytes.put(end, other, 0, &[1; 8])?;
        bytes.free(end)?;
        let words = heap.atomics::<u32, _>(end, 2)?;
        assert_eq!(words.fetch_add(end, other, 1, 5), Ok(0));
        assert_eq!(words.wait_until(end, 1, |word| word != 0), Ok(5));
        words.free(end)
    };
    Simulation::new(2).seeds(seeds(8)).check(program);
}

#[test]
fn a_refusal_at_any_step_ends_no_link_and_loses_no_message() {
    const LENS: [usize; 4] = [60, 200, 100, 130];
    let program = |mut endpoint: Endpoint<Sim>| {
        endpoint.barrier().unwrap();
        for (index, len) in LENS.into_iter().enumerate() {
            let mut step = || {
                if endpoint.rank() == Rank(1) {
                    assert_eq!(*endpoint.recv(Rank(0), Any)?, body(index, len));
                } else if index % 2 == 0 {
                    let mut loan = endpoint.loan(len)?;
                    loan.copy_from_slice(&body(index, len));
                    endpoint.send_loan(Rank(1), Tag(0), loan)?;
                } else {
                    endpoint.send(Rank(1), Tag(0), &body(index, len))?;
                }
                Ok(())
            };
            let retried = match step() {
                Err(Error::System(_)) => step(),
                outcome => outcome,
            };
            assert_eq!(retried, Ok(()));
        }
    };
    let tiny = config("fifo_size=2 max_frag_size=64 free_list_max=2");
    for (rank, resource) in [(0, Resource::Memory), (0, Resource::Mapping), (1, Resource::Mapping)]
    {
        let mut refusals = 0;
        let simulation = Simulation::new(2).seeds(seeds(2)).config(tiny.clone());
        simulation.refuse(Rank(rank), resource, At::EveryStep).check_with(program, |run| {
            refusals += run.faults.len();
        });
        assert!(refusals > 0);
    }
}
