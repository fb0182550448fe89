//! The records of an input file, and the samples cut from them.
#![no_main]

use ecost_samples::{Input, Limits};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    // The length picks the name and the way of reading, so that a seed is an ordinary file.
    let name = ["a.txt", "a.csv", "a.fastq", "a.fasta", "a.json"][data.len() % 5];
    let limits = Limits {
        seek_above: if data.len() & 1 == 0 { 0 } else { 1 << 20 },
        read_at_most: if data.len() & 2 == 0 { 200 } else { 1 << 20 },
    };
    let path = folder.path().join(name);
    std::fs::write(&path, data).unwrap();
    let Ok(Some(mut input)) = Input::open_within(&[path.into()], folder.path(), limits) else {
        return;
    };
    assert!((0.0..=1.0).contains(&input.coverage()));
    if let Ok(bytes) = input.prepare(input.full().0 as f64 / 2.0, &|| false) {
        assert!(bytes <= input.full().0);
        assert!(std::fs::exists(&input.paths(bytes)[0].1).unwrap());
    }
});
