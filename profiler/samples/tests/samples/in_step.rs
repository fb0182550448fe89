//! Named inputs.

use std::fs;

use ecost_samples::{Limits, Named, size_of};

use crate::files::*;

fn pairs(fastq: &str) -> Vec<&str> {
    fastq.lines().step_by(4).map(|name| name.split_once('/').unwrap().0).collect()
}

#[test]
fn the_files_of_read_pairs_hold_the_same_reads() {
    let [one, two] = [1, 2].map(|mate| repeat(20_000, |pair| fastq(pair, mate)));
    let in_part = Limits { seek_above: 0, read_at_most: 1_500_000 };
    for (site, coverage) in
        [(Site::new(), 1.0), (Site::within(SEEK), 1.0), (Site::within(in_part), 0.39)]
    {
        let mut input = site.open_named(&[("s_R1.fastq", &one), ("s_R2.fastq.bgz", &two)]);
        let files = ["s_R1.fastq", "s_R2.fastq.bgz"].map(|name| site.work.path().join(name));
        assert_eq!(input.names(), ["r1", "r2"]);
        assert_eq!(input.full().0, (one.len() + two.len()) as u64);
        assert_eq!(size_of(&files), Ok(input.full()));
        assert_near(input.coverage(), coverage, 0.02);
        for share in [0.001, 0.03, 0.25, 0.9] {
            let samples = texts(&mut input, share);
            assert_eq!(pairs(&samples[0]), pairs(&samples[1]));
            let expected = 20_000.0 * f64::min(share, input.coverage());
            assert_near(pairs(&samples[0]).len() as f64, expected, 0.06);
        }
    }
}

#[test]
fn a_table_and_its_labels_keep_the_same_rows() {
    let labels = repeat(500, |at| format!("{at}\n"));
    for header in ["a,b\n", ""] {
        let table = header.to_owned() + &repeat(500, |at| format!("{at},0.5\n"));
        let samples = texts(&mut Site::new().open_named(&[("x.csv", &table), ("y", &labels)]), 0.1);
        assert_eq!(samples[0], header.to_owned() + &samples[1].replace('\n', ",0.5\n"));
    }
}

#[test]
fn files_with_different_numbers_of_records_give_the_same_share() {
    let (a, b) = (repeat(50_000, |at| format!("{at:05}\n")), repeat(1000, |at| fastq(at, 1)));
    for site in [Site::new(), Site::within(Limits { seek_above: 0, read_at_most: 50_000 })] {
        let mut input = site.open_named(&[("a/reads", &a), ("b/reads", &b)]);
        assert_eq!(input.coverage(), 1.0);
        let samples = texts(&mut input, 0.05);
        assert_near(samples[0].len() as f64, 0.05 * a.len() as f64, 0.01);
        assert!(samples[1].len() < b.len() / 19);
    }
}

#[test]
fn folders_with_as_many_files_keep_the_same_ones() {
    let site = Site::new();
    for at in 0..50 {
        site.write(&format!("images/{at}"), "x".repeat(100 + at));
        site.write(&format!("masks/{at}"), "y");
    }
    let named = |name: &str| Named { name: Some(name.into()), path: site.work.path().join(name) };
    let mut input = site.try_open(&[named("masks"), named("images")]).unwrap();
    let list = |folder: &std::path::PathBuf| -> std::collections::BTreeSet<_> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    };
    let folders: Vec<_> = cut(&mut input, 0.2).1.iter().map(list).collect();
    assert_eq!((&folders[0], folders[0].len()), (&folders[1], 10));
}
