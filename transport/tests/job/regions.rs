//! Regions on real shared memory.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use shmlink::{Heap, Rank};

use crate::{assert_fails, job};

#[test]
fn a_lock_of_the_program_s_own_guards_its_payload() {
    for settings in ["", "add_procs_cutoff=0"] {
        job(3, settings, |_, end| {
            let mut region = Heap::new(&end.world()).region(end, 1000)?;
            let lock = region.atomic::<u32>()?;
            region.skip_to_cache_line();
            let counts = region.payload::<u64>(100)?;
            let mut values = [0; 100];
            for _ in 0..500 {
                while lock.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
                    std::thread::yield_now();
                }
                counts.read(0, &mut values);
                counts.write(0, &values.map(|count| count + 1));
                lock.store(0, Release);
            }
            end.barrier()?;
            counts.read(0, &mut values);
            assert_eq!(values, [1500; 100]);
            Ok(())
        });
    }
}

#[test]
fn each_call_does_what_its_namesake_does_and_the_memory_outlasts_its_endpoint() {
    let mut end = shmlink::Endpoint::join(&crate::fresh_name(), Rank(0), 1).unwrap();
    let mut region = Heap::new(&end.world()).region(&mut end, 8).unwrap();
    let (number, neighbour) = (region.atomic::<i32>().unwrap(), region.atomic::<u32>().unwrap());
    number.store(2, SeqCst);
    drop((end, region));
    assert_eq!([number.fetch_sub(5, AcqRel), number.fetch_add(1, Release)], [2, -3]);
    assert_eq!(number.compare_exchange(0, 9, SeqCst, SeqCst), Err(-2));
    assert_eq!(number.compare_exchange(-2, -9, Release, Acquire), Ok(-2));
    assert_eq!(number.fetch_update(AcqRel, Acquire, |old| Some(2 * old)), Ok(-9));
    assert_eq!(number.fetch_update(AcqRel, Acquire, |_| None), Err(-18));
    assert_eq!((number.swap(7, Relaxed), number.load(SeqCst), neighbour.load(SeqCst)), (-18, 7, 0));
}

#[test]
fn a_region_that_cannot_be_had_or_is_used_up_gives_an_error() {
    job(2, "max_heap_memory=8k", |me, end| {
        let heap = Heap::new(&end.world());
        assert_fails(heap.region(end, 8 + me as usize), "9 bytes, but rank 0 for 8");
        assert_fails(heap.region(end, usize::MAX), "max_heap_memory");
        assert_fails(heap.region(end, 0)?.atomic::<u32>(), "do not fit a region of 0 bytes");
        let mut region = heap.region(end, 8)?;
        assert_fails(region.payload::<u64>(usize::MAX), "do not fit");
        region.payload::<u8>(1)?;
        assert_fails(region.payload::<u32>(2), "2 of u32 at offset 4");
        region.atomic::<u32>().map(drop)
    });
}
