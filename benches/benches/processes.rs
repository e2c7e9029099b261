//! Between two pinned processes, through the public API.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use shmlink::config::show_bytes;
use shmlink_benches::Contestant::{self, *};
use shmlink_harness::perf::{Test, WINDOW, Work};

const SIZES: [usize; 8] = [8, 64, 256, 1 << 10, 4 << 10, 64 << 10, 1 << 20, 16 << 20];

fn main() {
    shmlink_benches::serve_if_asked();
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let mut group = |name, test, contestants: &[Contestant], sizes: &[usize]| {
        measure(&mut criterion, name, test, contestants, sizes);
    };
    group("latency", Test::Lat, &[Floor, AnySource, IdlePeers, Reliable, Put], &[8]);
    group("latency", Test::Lat, &[Messages, Handler, ThirdRank, Requests], &[8]);
    group("latency", Test::Lat, &[SharedBesideIdle, AsyncBesideIdle], &[8]);
    group("latency", Test::Lat, &[Shared, Async], &[8, 64 << 10]);
    group("exchange", Test::Exchange, &[Shmlink], &SIZES);
    group("bandwidth", Test::Bw, &[Combined], &[8]);
    group("latency", Test::Lat, &[Shmlink, UnixSocket], &SIZES);
    group("latency", Test::Lat, &[Loans], &[8, 4 << 10, 1 << 20, 64 << 20]);
    group("bandwidth", Test::Bw, &[Shmlink, Reliable, UnixSocket], &SIZES);
    criterion.final_summary();
}

/// One iteration is a message one way, an exchange, or a window.
fn measure(
    criterion: &mut Criterion,
    name: &str,
    test: Test,
    contestants: &[Contestant],
    sizes: &[usize],
) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for &bytes in sizes {
        if test == Test::Bw {
            group.throughput(Throughput::BytesDecimal((bytes * WINDOW) as u64));
        }
        for &who in contestants {
            let mut pair = None;
            group.bench_function(
                BenchmarkId::new(who.to_string(), show_bytes(bytes as u64)),
                |bencher| {
                    let pair = pair.get_or_insert_with(|| who.start().expect("the pair starts"));
                    bencher.iter_custom(|count| {
                        let work = Work { test, bytes, count: count as usize };
                        let nanos = pair.nanos(work).expect("the pair does the batch")[0];
                        Duration::from_nanos(nanos as u64) / if test == Test::Lat { 2 } else { 1 }
                    });
                },
            );
        }
    }
}
