//! The words after `-L` or `-P`, a parameter to a line.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut scan = ecost::measure::Scan::default();
    let added = text.lines().try_for_each(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, values] => scan.add_list(name, values),
        [name, min, max, step] => scan.add_range(name, [min, max, step]),
        _ => Ok(()),
    });
    assert!(added.is_err() || (1..=1000).contains(&scan.points().len()));
});
