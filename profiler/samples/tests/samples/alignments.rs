//! BAM, BCF and bgzip text, and their indexes.

use std::fs::{self, File};

use noodles_csi::BinningIndex;
use noodles_csi::binning_index::index::header;
use noodles_sam::alignment::io::Write;

use crate::files::*;

const EOF_BLOCK: &[u8] =
    b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";

/// An uncompressed BAM file of sorted, adjacent mates on two references.
fn bam(pairs: usize) -> Vec<u8> {
    let read = |at: usize| {
        let (pair, flags) = (at / 2, [65, 129][at % 2]);
        let (reference, start) = (pair * 2 / pairs, 1 + at * 10);
        format!("r{pair}\t{flags}\tc{reference}\t{start}\t60\t50M\t*\t0\t0\t{}\t*\n", bases(at, 50))
    };
    let sam = "@HD\tVN:1.6\n@SQ\tSN:c0\tLN:9999999\n@SQ\tSN:c1\tLN:9999999\n".to_owned()
        + &repeat(2 * pairs, read);
    let mut reader = noodles_sam::io::Reader::new(sam.as_bytes());
    let (header, mut writer) =
        (reader.read_header().unwrap(), noodles_bam::io::Writer::from(Vec::new()));
    writer.write_header(&header).unwrap();
    for record in reader.records() {
        writer.write_alignment_record(&header, &record.unwrap()).unwrap();
    }
    writer.into_inner()
}

#[test]
fn a_bam_sample_keeps_mates_and_order_and_gets_indexes() {
    let whole = bam(10_000);
    for site in [Site::new(), Site::within(SEEK)] {
        site.write("a.bai", "");
        site.write("a.bam.csi", "");
        let mut input = site.open("a.bam", &whole);
        let (bytes, paths) = cut(&mut input, 0.1);
        assert_eq!(read(&paths[0]).len() as u64, bytes);
        let mut reader = noodles_bam::io::Reader::new(File::open(&paths[0]).unwrap());
        let header = reader.read_header().unwrap();
        let records: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert_near(records.len() as f64, 2000.0, 0.01);
        assert!(records.chunks(2).all(|mates| mates[0].name() == mates[1].name()));
        assert!(records.is_sorted_by_key(|record| record.alignment_start().unwrap().unwrap()));

        let is_second =
            |record: &&noodles_bam::Record| record.reference_sequence_id().unwrap().unwrap() == 1;
        let (expected, region) = (records.iter().filter(is_second).count(), "c1".parse().unwrap());
        assert_near(expected as f64, 1000.0, 0.05);
        let bai = noodles_bam::bai::fs::read(paths[0].with_extension("bai")).unwrap();
        let csi = noodles_csi::fs::read(paths[0].with_extension("bam.csi")).unwrap();
        assert_eq!(reader.query(&header, &bai, &region).unwrap().records().count(), expected);
        assert_eq!(reader.query(&header, &csi, &region).unwrap().records().count(), expected);
    }
}

#[test]
fn a_bgzip_sample_is_bgzip_and_gets_a_tabix_index() {
    let header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n";
    let body = repeat(20_000, |at| format!("c\t{}\t.\tA\tG\t50\tPASS\t.\n", 7 * at + 1));
    let site = Site::new();
    let path = site.work.path().join("v.vcf.gz");
    fs::rename(site.write("v.bgz", header.to_owned() + &body), &path).unwrap();
    let mut model = noodles_tabix::index::Indexer::default();
    model.set_header(header::Builder::vcf().build());
    noodles_tabix::fs::write(path.with_extension("gz.tbi"), &model.build()).unwrap();

    let mut input = site.try_open(&[path.into()]).unwrap();
    let sample = cut(&mut input, 0.1).1.remove(0);
    assert!(sample.ends_with("v.vcf.gz") && fs::read(&sample).unwrap().ends_with(EOF_BLOCK));
    let index = noodles_tabix::fs::read(sample.with_extension("gz.tbi")).unwrap();
    assert_eq!(index.header().unwrap().reference_sequence_names().len(), 1);
    let mut reader = noodles_csi::io::IndexedReader::new(File::open(&sample).unwrap(), index);
    assert_near(
        reader.query(&"c:70000-200000".parse().unwrap()).unwrap().count() as f64,
        1000.0,
        0.05,
    );
}

#[test]
fn a_bcf_sample_is_whole_records() {
    let text = "##contig=<ID=c>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n\0";
    let header =
        [&b"BCF\x02\x02"[..], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    let record = |start: u32| {
        let span = if start == 0 { 1 << 20 } else { 1 };
        let fixed = [28, 0, 0, 50 * start, span, 0, 1 << 16, 0].map(u32::to_le_bytes);
        [fixed.as_flattened(), b"\x07\x17A\0"].concat()
    };
    let whole = [header.clone(), (0..20_000).flat_map(record).collect()].concat();
    for site in [Site::new(), Site::within(SEEK)] {
        site.write("a.bcf.csi", "");
        let mut input = site.open("a.bcf", &whole);
        let path = cut(&mut input, 0.1).1.remove(0);
        let sample = read(&path);
        let mut all = (0..20_000).map(record);
        let kept = sample.strip_prefix(&header[..]).unwrap().chunks(36);
        assert_near(kept.len() as f64, 2000.0, 0.01);
        assert!(kept.into_iter().all(|kept| all.any(|record| record == kept)));
        let index = noodles_csi::fs::read(path.with_extension("bcf.csi")).unwrap();
        let [reference] = index.reference_sequences() else { panic!("there is one contig") };
        // The first record spans all others, so no query may start after it.
        assert!(reference.index().len() > 1);
        assert!(reference.index().values().all(|at| Some(at) == reference.index().values().min()));
    }
}
