//! What each format needs of a sample.

use std::fs;

use ecost_samples::Limits;

use crate::files::*;

#[test]
fn every_tenth_of_a_file_has_its_part_in_a_sample() {
    for (name, site) in
        [("a.gz", Site::new()), ("a", Site::within(SEEK)), ("a.bgz", Site::within(SEEK))]
    {
        // The second half compresses far better than the first.
        let line =
            |at| format!("{at:06} {}\n", if at < 25_000 { bases(at, 60) } else { "A".repeat(60) });
        let sample = text(&mut site.open(name, repeat(50_000, line)), 0.1);
        let mut tenths = [0; 10];
        sample.lines().for_each(|line| tenths[line[..6].parse::<usize>().unwrap() / 5000] += 1);
        assert!(tenths.iter().all(|count| (370..630).contains(count)), "{name}: {tenths:?}");
    }
}

#[test]
fn records_sorted_by_length_keep_their_mean_and_their_longest() {
    let whole = repeat(30_000, |at| "A".repeat(40 + at / 600) + "\n")
        + &repeat(10, |at| "A".repeat(1000 * (at + 1)) + "\n");
    let site = Site::new();
    let mut input = site.open("r.txt", whole);
    for share in [0.01, 0.1, 0.25] {
        let lengths: Vec<_> = text(&mut input, share).lines().map(str::len).collect();
        assert!(lengths.is_sorted());
        assert_eq!(lengths.last(), Some(&10_000));
        assert_near(lengths[lengths.len() / 2] as f64, 62.0, 0.08);
    }
}

#[test]
fn a_pretty_json_array_stays_one() {
    let rows: Vec<_> = (0..20_000).map(|id| serde_json::json!({"id": id, "v": "abc"})).collect();
    let site = Site::new();
    for whole in [serde_json::to_string_pretty(&rows), serde_json::to_string(&rows)] {
        let sample = text(&mut site.open("a.json", whole.unwrap()), 0.1);
        let kept: Vec<serde_json::Value> = serde_json::from_str(&sample).unwrap();
        assert_near(kept.len() as f64, 2000.0, 0.01);
    }
}

#[test]
fn json_numbers_may_span_the_buffer_at_any_character() {
    let site = Site::new();
    for shift in 0..10 {
        let whole = format!("[{}0{}]", " ".repeat(shift), ",-12.5e+10".repeat(2000));
        let sample = text(&mut site.open("a.json", whole), 0.5);
        assert!(
            serde_json::from_str::<Vec<f64>>(&sample).unwrap()[1..].iter().all(|x| *x == -12.5e10)
        );
    }
}

#[test]
fn a_stream_of_pretty_json_values_is_cut_between_them() {
    let site = Site::new();
    let sample = text(&mut site.open("a.json", "{\n \"a\": 1\n}\n".repeat(100)), 0.1);
    assert_eq!(sample, "{\n \"a\": 1\n}\n".repeat(10));
}

#[test]
fn each_sequence_of_a_genome_is_shortened_and_indexed() {
    for (name, count, width) in [("g.fa", 4, 60), ("g.fa.bgz", 1, 70), ("g.fa", 2, usize::MAX)] {
        let site = Site::new();
        let length = |at: usize| 100_000 * (at + 1);
        let whole =
            repeat(count, |at| format!(">chr{at} x\n{}", wrap(&bases(at, length(at)), width)));
        site.write(&format!("{name}.fai"), "");
        let mut input = site.open(name, &whole);
        for share in [0.002, 0.1, 0.5] {
            let sample = text(&mut input, share);
            assert_near(sample.len() as f64, share * whole.len() as f64, 0.01);
            let index = cut(&mut input, share).1[0].with_file_name(format!("{name}.fai"));
            let index = fs::read_to_string(index).unwrap();
            assert_eq!(index.lines().count(), count);
            for (at, (record, entry)) in sample.split('>').skip(1).zip(index.lines()).enumerate() {
                let kept: String = record.lines().skip(1).collect();
                assert_eq!(record, format!("chr{at} x\n{}", wrap(&kept, width)));
                assert!(entry.starts_with(&format!("chr{at}\t{}\t", kept.len())));
                assert_near(kept.len() as f64, share * length(at) as f64, 0.05);
                let end = bases(at, length(at)).find(&kept[kept.len() - 30..]).unwrap();
                assert!(share < 0.1 || end > length(at) * 8 / 10);
            }
        }
    }
}

#[test]
fn short_scaffolds_beside_a_chromosome_are_thinned_out() {
    let whole = format!(">chr\n{}", wrap(&bases(0, 500_000), 60))
        + &repeat(1000, |at| format!(">s{at}\n{}", wrap(&bases(at, 500), 60)));
    let site = Site::new();
    let sample = text(&mut site.open("g.fa", whole.replace('\n', "\r\n")), 0.1);
    let length = |record: &str| record.split("\r\n").skip(1).map(str::len).sum::<usize>();
    let lengths: Vec<_> = sample.split('>').skip(1).map(length).collect();
    assert_near(lengths[0] as f64, 50_000.0, 0.02);
    assert_near(lengths.len() as f64, 101.0, 0.02);
    assert!(lengths[1..].iter().all(|length| *length == 500));
}

#[test]
fn a_count_in_the_header_is_mended() {
    let entries = repeat(9000, |at| format!("{} {} 0.5\n", at / 90 + 1, at % 90 + 1)) + "\n";
    let banner = "%%MatrixMarket matrix coordinate real general\n% note\n100 90 ";
    for (site, header) in [(Site::new(), banner), (Site::within(SEEK), banner), (Site::new(), "")] {
        let sample = text(&mut site.open("a.mtx", format!("{header}9000\n{entries}")), 0.1);
        let (count, entries) = sample.strip_prefix(header).unwrap().split_once('\n').unwrap();
        assert_eq!(count.parse(), Ok(entries.lines().count()));
        assert_near(entries.lines().count() as f64, 900.0, 0.02);
    }
}

#[test]
fn the_first_line_is_kept_since_it_may_be_a_header() {
    for site in [Site::new(), Site::within(SEEK)] {
        let mut input = site.open("a.txt", "x y\n".to_owned() + &"1 2\n".repeat(9000));
        assert_eq!(text(&mut input, 0.0), "x y\n");
        assert!(text(&mut input, 0.1).starts_with("x y\n1 2\n"));
    }
}

#[test]
fn a_large_gzip_file_is_read_in_part_and_its_size_extrapolated() {
    let whole = repeat(20_000, |at| fastq(at, 1));
    let site = Site::within(Limits { seek_above: 0, read_at_most: 2_000_000 });
    let mut input = site.open("a.fq.gz", &whole);
    assert_near(input.full().0 as f64, whole.len() as f64, 0.08);
    assert_near(input.coverage(), 2e6 / input.full().0 as f64, 0.001);
    let largest = text(&mut input, 0.9);
    assert!(largest.ends_with("@\n") && largest.lines().count().is_multiple_of(4));
    assert_near(largest.len() as f64, 2e6, 0.01);
}

#[test]
fn a_sample_of_several_chunks_is_one_valid_file() {
    let whole = repeat(100_000, |at| format!("{at:099}\n"));
    for name in ["a.gz", "a.bgz", "a.zst"] {
        assert_eq!(text(&mut Site::new().open(name, &whole), 0.5).lines().count(), 50_000);
    }
}

#[test]
fn files_that_cannot_be_cut_are_refused_with_the_cause_and_run_whole() {
    let graph = "20 35\n".to_owned() + &"1 2 3\n".repeat(20);
    for (name, content, cause) in [
        ("a.bin", "\0\n\0\n\0\n", "not text"),
        ("a.bin.gz", "\0\n\0\n\0\n", "not text"),
        ("a.txt", "one\rtwo\rthree\r", "single record"),
        ("a.json", "{\n\"a\": [1,\n2]\n}\n", "single record"),
        ("a.json", "[\n1,\n2,\nNaN]", "a.json:4: a JSON value is not well formed"),
        ("a.fq", "@s\nA\n+\nI\n@r\nAC\n+\nIII\n", "a.fq:5: a FASTQ record has not as many"),
        ("a.fq", "@s\nA\n+\nI\n@r\nAC\n", "a.fq:5: the last record is cut short"),
        ("a.bam", "BAM\x01\x7F\0\0\0", "header is cut short"),
        ("a.xml", "<?xml version=\"1.0\"?>\n<a>\n</a>\n", "it is XML"),
        ("a.cnf", "c note\np cnf 2 2\n1 0\n2 0\n", "DIMACS"),
        ("a.mtx", "%%MatrixMarket matrix array real general\n2 1\n1\n2\n", "Matrix Market"),
        ("a.graph", &graph, "seems to count the lines"),
    ] {
        let site = Site::new();
        let mut input = site.open(name, content);
        let error = input.can_sample().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(input.prepare(2.0, &|| false), Err(error));
        assert_eq!(cut(&mut input, 1.0), (content.len() as u64, vec![site.work.path().join(name)]));
    }
    let large = "9000 35\n".to_owned() + &"1 2 3\n".repeat(9000);
    assert!(Site::within(SEEK).open("a.graph", large).can_sample().is_err());
}
