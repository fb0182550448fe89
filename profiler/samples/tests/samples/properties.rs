//! What holds for every format of text, however it is compressed and read.

use ecost_samples::Limits;
use proptest::prelude::*;

use crate::files::*;

/// A file's name, header, records and trailer. `§` in a record stands for its number.
type File = (&'static str, &'static str, Vec<String>, &'static str);

/// Records that look like boundaries where they are not.
fn awkward_file() -> impl Strategy<Value = File> {
    let file = |name, header, record: BoxedStrategy<String>, trailer| {
        (Just(name), Just(header), prop::collection::vec(record, 1..12), Just(trailer))
    };
    let field = "[a-z]{1,3}\"?|\"([a,;\n]|\"\"){0,6}\"";
    let row = (field, field).prop_map(|(a, b)| format!("{a},§,{b}\n"));
    let read = |name: &'static str| {
        ("[@+I]{1,9}", 1..12usize).prop_map(move |(scores, width)| {
            let bases = "A".repeat(scores.len());
            format!("@{name}\n{}+\n{}", wrap(&bases, width), wrap(&scores, width))
        })
    };
    let pair = (read("r§x/1"), read("r§x/2")).prop_map(|(a, b)| a + &b);
    let element = r#",\n? ?(-§\.5e3|\[§, \[\]\]|\{"a": "[\],\[{]{0,3}\\"",\n"b": §\})"#;
    prop_oneof![
        file("a.txt", "# title\n", "[a-z]§[a-z\"]{0,9}\n".boxed(), ""),
        file("a.CSV", "\"a\nb\",c,d\n", row.boxed(), ""),
        file("a.seq", "", ">§[a-z>]{1,5}\n([ACGT]{1,9}\n){1,3}".boxed(), ""),
        file("a.fa", "", ">§ 1\n[ACGT]{1,9}\n>§ 2\n[ACGT]{1,9}\n".boxed(), ""),
        file("a.fq", "", read("r§").boxed(), ""),
        file("b.fq", "", pair.boxed(), ""),
        file("a.sam", "@HD\tVN:1.6\n", "(r§\t[0-9]{1,3}\t\\*\n){1,3}".boxed(), ""),
        file("a.log", "", "\\[§, [0-9]\\]\n".boxed(), ""),
        file("a.json", "[0", element.boxed(), "]\n"),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn a_sample_is_the_header_and_whole_records_in_order_near_the_wanted_size(
        (name, header, kinds, trailer) in awkward_file(),
        count in prop_oneof![4..300usize, 4000..6000usize],
        power in -2.5..-0.3,
        compression in prop::sample::select(&["", "", ".gz", ".bgz", ".bgz", ".zst", ".xz", ".bz2"]),
        (seeks, windows) in any::<(bool, bool)>(),
    ) {
        let saved = |text: &str| if windows { text.replace('\n', "\r\n") } else { text.into() };
        let header = if windows { "\u{FEFF}" } else { "" }.to_owned() + &saved(header);
        let record = |at: usize| saved(&kinds[at % kinds.len()].replace('§', &at.to_string()));
        let whole = header.clone() + &repeat(count, record) + trailer;
        // Seeking is for large files, where each stratum has many records.
        let site = Site::within(if seeks && count > 300 { SEEK } else { Limits::default() });
        let mut input = site.open(&format!("{name}{compression}"), &whole);
        prop_assert_eq!(input.full().0, whole.len() as u64);
        let share = 10f64.powf(power);
        let sample = text(&mut input, share);

        let mut rest = sample.strip_prefix(&header).unwrap().strip_suffix(trailer).unwrap();
        let mut last = 0;
        for at in 0..count {
            if let Some(after) = rest.strip_prefix(&record(at)) {
                (rest, last) = (after, at);
            }
        }
        prop_assert_eq!(rest, "");
        let (wanted, longest) = (share * whole.len() as f64, (0..count).map(|at| record(at).len()).max());
        let slack = (header.len() + trailer.len() + longest.unwrap()) as f64 + 0.02 * wanted;
        prop_assert!((sample.len() as f64 - wanted).abs() <= slack, "{} for {wanted}", sample.len());
        prop_assert!(share * (count as f64) < 20.0 || last > count * 3 / 4, "it ends at {last}");
    }

    #[test]
    fn no_bytes_cause_a_panic(
        name in prop::sample::select(&["a", "a.csv", "a.fq", "a.fa", "a.json", "a.sam", "a.bam"]),
        start in prop::sample::select(&["", "BAM\x01\0\0\0\0\0\0\0\0", "BCF\x02\x02\0\0\0\0", "[", ">a\n"]),
        content in "([@+>#,\"\\[\\]{} 12A\r\n\n\n]|\u{FEFF}){1,120}",
        (seek_above, read_at_most) in (0..200u64, 0..200u64),
        share in 0.0..1.0,
    ) {
        let site = Site::within(Limits { seek_above, read_at_most });
        let mut input = site.open(name, start.to_owned() + &content);
        if let Ok(bytes) = input.prepare(share * input.full().0 as f64, &|| false) {
            prop_assert!(bytes <= input.full().0 && input.paths(bytes).len() == 1);
        }
    }
}
