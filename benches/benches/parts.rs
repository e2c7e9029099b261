//! The FIFO, the free list and matching, each alone on one core.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use shmlink::layout::{Form, Geometry, Header, Kind};
use shmlink::link::{Consumer, FreeList, Growth, Halves, Producer};
use shmlink::platform::linux::LinuxHost;
use shmlink::platform::{Access, Host};
use shmlink::{Any, Endpoint, Rank, Tag};

/// An entry's way into a half whose reader is its writer, and out again.
fn fifo(criterion: &mut Criterion) {
    let (host, geometry) = (LinuxHost::new(None).unwrap(), Geometry::new(128, 1).unwrap());
    let segment = host.create().unwrap();
    host.reserve(&segment, 0, geometry.len_bytes()).unwrap();
    let half = host.map(&segment, 0, geometry.len_bytes(), Access::Write).unwrap().unwrap();
    Halves::format(&half, geometry);
    let halves = Halves { ours: half.clone(), theirs: half };
    let mut producer = Producer::new(halves.clone(), geometry);
    let mut consumer = Consumer::new(halves, geometry, 120);
    for len in [8, 48, 256] {
        let mut bytes = vec![1; len];
        criterion.bench_function(&format!("fifo/{len} B"), |bencher| {
            bencher.iter(|| {
                assert_eq!(producer.has_room(len), Ok(true));
                producer.push(Form::INLINE, Header::of(Kind::WHOLE), black_box(&bytes));
                let head = consumer.peek().unwrap().unwrap();
                consumer.read(&mut bytes);
                consumer.pop(head)
            });
        });
    }
}

fn free_list(criterion: &mut Criterion) {
    let mut list = FreeList::new(Growth { first: 8, step: 64, cap: 256 });
    criterion.bench_function("free list/take and put", |bencher| {
        bencher.iter(|| {
            let Ok(item) = list.take(false, |count| Ok::<_, Infallible>(0..count));
            list.put(black_box(item.unwrap()));
        });
    });
}

/// A message meets its receive behind so many others of either kind, each with a tag of its own.
fn matching(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matching");
    for (others, waiting) in
        ["receives", "messages"].into_iter().flat_map(|o| [(o, 100), (o, 100_000)])
    {
        let (mut endpoint, me) = (Endpoint::join("matching", Rank(0), 1).unwrap(), Rank(0));
        let start = |tag| match others {
            "receives" => endpoint.irecv(me, Tag(tag)).unwrap(),
            _ => endpoint.isend(me, Tag(tag), &[0; 8]).unwrap(),
        };
        let _others: Vec<_> = (1..=waiting).map(start).collect();
        endpoint.flush().unwrap();
        group.bench_function(BenchmarkId::new(format!("behind {others}"), waiting), |bencher| {
            bencher.iter(|| {
                endpoint.send(me, Tag(0), &[0; 8]).unwrap();
                if others == "messages" {
                    endpoint.progress().unwrap();
                }
                endpoint.recv(Any, Tag(0)).unwrap()
            });
        });
    }
}

criterion_group! {
    name = parts;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = fifo, free_list, matching
}
criterion_main!(parts);
