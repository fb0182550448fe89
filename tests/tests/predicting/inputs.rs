//! Inputs as people have them, given to the real tools that read them.

use ecost_tests::{Scratch, succeed};

use crate::{prediction, words};

fn shell(scratch: &Scratch, script: &str) {
    succeed(scratch.program("sh").args(["-ec", script]));
}

/// The sizes at which an estimate with these arguments ran the program to its end.
fn sizes_run(scratch: &Scratch, arguments: &str) -> usize {
    prediction(scratch, &format!("estimate --no-trace --budget 30s -o m.json --json {arguments}"));
    let model = scratch.json(&words("show m.json --json"));
    assert!(model["censored"].is_null(), "{}", model["censored"]);
    model["measured"].as_array().unwrap().len()
}

fn reads(mate: usize) -> String {
    let read = |index: usize| {
        let length = 80 + (7 * index + 11 * mate) % 21;
        format!("@r{index}/{mate}\n{}\n+\n{}\n", "A".repeat(length), "I".repeat(length))
    };
    (0..20_000).map(read).collect()
}

#[test]
fn a_sample_of_a_bgzipped_file_can_be_indexed() {
    let scratch = Scratch::default();
    let header =
        "##fileformat=VCFv4.2\n##contig=<ID=c>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n";
    let rows: String =
        (1..50_000).map(|place| format!("c\t{place}\t.\tA\tG\t50\tPASS\t.\n")).collect();
    scratch.write("v.vcf", header.to_owned() + &rows);
    shell(&scratch, "bcftools view -Oz -o v.vcf.gz v.vcf");
    assert!(sizes_run(&scratch, "--input v.vcf.gz -- bcftools index {input}") >= 4);
    assert!(!scratch.path("v.vcf.gz.csi").exists());
}

#[test]
fn a_genome_of_few_records_and_a_json_array_are_sampled() {
    let scratch = Scratch::default();
    let chromosome = |name| format!(">{name}\n{}", "ACGTTGCAACGTTGCA\n".repeat(50_000));
    scratch.write("g.fa", ["a", "b"].map(chromosome).concat());
    assert!(sizes_run(&scratch, "--input g.fa -- seqtk comp {input}") >= 4);
    shell(&scratch, "jq -n '[range(20000) | {id: ., v: \"]\"}]' >a.json");
    assert!(sizes_run(&scratch, "--input a.json -- jq length {input}") >= 4);
}

#[test]
fn mates_are_cut_in_step_whether_named_or_found() {
    let scratch = Scratch::default();
    scratch.write("s_1.fq", reads(1));
    scratch.write("s_2.fq", reads(2));
    scratch.write(
        "pair.sh",
        "[ \"$(grep -o '^@r[0-9]*' $1 | cksum)\" = \"$(grep -o '^@r[0-9]*' $2 | cksum)\" ]",
    );
    for arguments in
        ["--input a=s_1.fq --input b=s_2.fq -- sh pair.sh {a} {b}", "-- sh pair.sh s_1.fq s_2.fq"]
    {
        assert!(sizes_run(&scratch, arguments) >= 4);
        assert_eq!(
            scratch.json(&words("show m.json --json"))["target"]["input"],
            reads(1).len() + reads(2).len()
        );
    }
}

#[test]
fn the_file_that_the_work_grows_with_is_found_though_another_is_larger() {
    let scratch = Scratch::default();
    scratch.write("reference.txt", "a line of the reference\n".repeat(40_000));
    scratch.write("queries.txt", "query\n".repeat(10_000));
    scratch.write("tool.sh", "cat $1; sleep $(($(wc -l <$2) / 5000))");
    let output = scratch
        .command(&words("estimate --no-trace -- sh tool.sh reference.txt queries.txt"))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("the work grows with queries.txt;"), "{said}");
}

#[test]
fn the_longest_records_count_wherever_they_stand() {
    let scratch = Scratch::default();
    scratch.write("r.txt", "short\n".repeat(100_000) + &"A".repeat(120) + "\n");
    scratch.compile("cc", "tests/programs/predicting/grow.c", &["-O1"]);
    scratch.write("job.sh", "./grow $(wc -L <$1)");
    let predicted =
        prediction(&scratch, "estimate --no-trace --input r.txt --json -- sh job.sh {input}");
    crate::assert_near(&predicted["peak_bytes"]["estimate"], 120f64.powi(4), 0.05);
}

#[test]
fn a_file_that_cannot_be_cut_is_run_whole() {
    let scratch = Scratch::default();
    scratch.write("blob", [0, 1, 2].repeat(50_000));
    assert_eq!(sizes_run(&scratch, "--input blob -- cksum {input}"), 1);
}
