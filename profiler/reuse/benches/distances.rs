//! The distance core's cost for each access, on the patterns that programs have.

#![allow(missing_docs, reason = "criterion's macros define public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use ecost_reuse::{Entry, Histograms, Sampler, Simd, Special, Stack};

const ACCESSES: u64 = 1 << 21;

fn scatter(step: u64, lines: u64) -> u64 {
    let mixed = step.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % lines * 64
}

/// The three streams again, as loops with fixed strides are recorded.
fn loops() -> Vec<Entry> {
    const TURNS: u64 = 4096;
    let [tag, description] = Special::Loop { references: 3 }.tags(1);
    let address = (TURNS * size_of::<Entry>() as u64) << 32;
    let mut entries = Vec::new();
    for start in (0..ACCESSES / 3).step_by(TURNS as usize) {
        entries.extend([Entry { address, tag }, Entry { address: 0, tag: description }]);
        for stream in 0..3 {
            let first = Entry::new(1 + stream, (u64::from(stream) << 30) + start * 8, 8);
            entries.extend([first, Entry { address: 8, tag: 0 }]);
        }
        entries.resize(entries.len() + TURNS as usize, Entry::default());
    }
    entries
}

fn patterns() -> [(&'static str, Vec<Entry>); 5] {
    let trace = |address: fn(u64) -> u64| {
        (0..ACCESSES).map(|step| Entry::new(1 + step as u32 % 3, address(step), 8)).collect()
    };
    [
        ("three streams", trace(|step| ((step % 3) << 30) + step / 3 * 8)),
        ("three streams in a loop", loops()),
        ("columns", trace(|step| step % 500 * 4000 + step / 500 % 500 * 8)),
        ("random in 256 KB", trace(|step| scatter(step, 1 << 12))),
        ("random in 128 MB", trace(|step| scatter(step, 1 << 21))),
    ]
}

fn distances(criterion: &mut Criterion) {
    for (pattern, entries) in patterns() {
        let mut group = criterion.benchmark_group(pattern);
        group.throughput(Throughput::Elements(ACCESSES)).sample_size(10);
        for (name, simd) in [("detected", Simd::detect()), ("portable", Simd::PORTABLE)] {
            let (mut stack, mut histograms) = (Stack::new(simd), Histograms::default());
            group.bench_function(format!("exact, {name}"), |bencher| {
                bencher.iter(|| stack.run(&entries, &mut histograms, |_| {}));
            });
            group.bench_function(format!("filter, {name}"), |bencher| {
                bencher.iter(|| filter(simd, &entries));
            });
        }
    }
}

fn filter(simd: Simd, entries: &[Entry]) -> usize {
    let mut found = 0;
    Sampler::new(simd).run(entries, |_| found += 1, |_| {});
    found
}

criterion_group!(benches, distances);
criterion_main!(benches);
