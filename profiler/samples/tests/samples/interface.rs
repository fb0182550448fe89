//! Names, paths, permissions and errors.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use ecost_samples::{Input, Named, size_of};
use ecost_units::Bytes;
use walkdir::WalkDir;

use crate::files::*;

fn numbers() -> String {
    repeat(2000, |at| format!("patient {at}\n"))
}

fn entries(site: &Site) -> Vec<walkdir::DirEntry> {
    WalkDir::new(site.scratch.path()).min_depth(1).into_iter().map(Result::unwrap).collect()
}

#[test]
fn an_input_is_a_path_or_a_name_and_a_path() {
    for (text, name, path) in [
        ("r1=a_1.fq.gz", Some("r1"), "a_1.fq.gz"),
        ("a.fq", None, "a.fq"),
        ("runs/n=5.txt", None, "runs/n=5.txt"),
        ("a=b=c", Some("a"), "b=c"),
        ("=a", None, "=a"),
    ] {
        assert_eq!(text.parse(), Ok(Named { name: name.map(Into::into), path: path.into() }));
    }
    assert!("r1=".parse::<Named>().is_err() && "".parse::<Named>().is_err());
}

#[test]
fn samples_are_private_and_are_removed() {
    let site = Site::new();
    site.write("g.fa.fai", "");
    site.write("tree/a/1", "one");
    site.write("tree/b/2", "two");
    let tree = site.try_open(&[site.work.path().join("tree").into()]).unwrap();
    let mut inputs =
        [site.open("a.gz", numbers()), site.open("g.fa", ">a\nACGT\n".repeat(9)), tree];
    let sizes = inputs.each_mut().map(|input| cut(input, 0.5).0);
    assert_eq!(inputs[0].paths(sizes[0] + 1), []);
    assert_eq!(entries(&site).iter().filter(|entry| entry.file_type().is_file()).count(), 4);
    for entry in entries(&site) {
        let mode = entry.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if entry.file_type().is_dir() { 0o700 } else { 0o600 }, "{entry:?}");
    }
    drop(inputs);
    assert!(entries(&site).is_empty());
}

#[test]
fn a_size_always_gives_the_same_sample() {
    let site = Site::new();
    let mut input = site.open("a.txt", numbers());
    let (sample, first) = (text(&mut input, 0.123), cut(&mut input, 0.123));
    assert_eq!(cut(&mut input, 0.123), first);
    assert_eq!(input.prepare(first.0 as f64, &|| false), Ok(first.0));
    assert_eq!(read(input.paths(first.0)[0].1.as_ref()), sample.as_bytes());
    assert_eq!(text(&mut site.open("b.txt", numbers()), 0.123), sample);
}

#[test]
fn a_cancelled_sample_leaves_nothing() {
    let site = Site::new();
    let mut input = site.open("a.txt", numbers());
    assert!(input.prepare(5000.0, &|| true).unwrap_err().cause().contains("interrupted"));
    assert_eq!(entries(&site).len(), 1);
    assert!(input.prepare(5000.0, &|| false).is_ok());
}

#[test]
fn several_unnamed_files_are_used_as_they_are() {
    let site = Site::new();
    let files = [site.write("b", [0; 1000]), site.write("a.gz", [0; 10])];
    let mut input = site.try_open(&files.clone().map(Into::into)).unwrap();
    assert_eq!((input.full(), input.listed()), (Bytes(1000), Some(vec![Bytes(10), Bytes(1000)])));
    assert_eq!((input.names(), input.can_sample()), (vec!["input".to_owned()], Ok(())));
    assert_eq!(cut(&mut input, 0.05), (10, vec![files[1].clone()]));
    assert_eq!(cut(&mut input, f64::INFINITY), (1000, vec![files[0].clone()]));
}

#[test]
fn a_name_that_a_shell_would_split_is_replaced() {
    let site = Site::new();
    site.write("my $(genome).fa.fai", "index");
    let mut input = site.open("my $(genome).fa", ">a\nAC\n>b\nGT\n");
    let (whole, sample) = (cut(&mut input, 1.0).1.remove(0), cut(&mut input, 0.5).1.remove(0));
    assert!(whole.ends_with("input.fa") && sample.ends_with("input.fa"));
    assert_eq!((read(&whole).len(), read(&sample).len()), (12, 6));
    assert_eq!(read(&whole.with_extension("fa.fai")), b"index");
}

#[test]
fn a_folder_sample_is_copies_in_the_same_tree_with_mates_together() {
    let site = Site::new();
    for at in 0..200 {
        site.write(&format!("data/lane{}/s{}_R{}.fq", at / 50, at / 2, 1 + at % 2), [b'x'; 100]);
    }
    let root = site.work.path().join("data");
    symlink(site.write("elsewhere", [b'x'; 100]), root.join("a-link")).unwrap();
    symlink("missing", root.join("broken")).unwrap();
    symlink(&root, root.join("loop")).unwrap();
    let mut input = site.try_open(&[root.clone().into()]).unwrap();
    assert_eq!((input.full(), size_of(&[root])), (Bytes(20_100), Ok(Bytes(20_100))));
    let (bytes, paths) = cut(&mut input, 0.2);
    assert_near(bytes as f64, 4020.0, 0.03);
    assert!(entries(&site).iter().all(|entry| !entry.path_is_symlink()));
    assert!(paths[0].ends_with("data") && paths[0].join("a-link").is_file());
    for lane in 0..4 {
        let files = fs::read_dir(paths[0].join(format!("lane{lane}"))).unwrap();
        let files: Vec<_> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        assert!(
            files.len() >= 6 && files.iter().all(|name| files.contains(&name.replace("R1", "R2")))
        );
    }
}

#[test]
fn inputs_that_have_no_size_are_errors_that_name_the_file() {
    let site = Site::new();
    assert!(Input::open(&[], site.scratch.path()).unwrap().is_none());
    let plain = |name, content: &str| Named::from(site.write(name, content));
    let named = |name, content| Named { name: Some("r".into()), ..plain(name, content) };
    let torn = |name| {
        let path = site.write(name, numbers());
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() - 40]).unwrap();
        Named::from(path)
    };
    for (files, cause) in [
        (vec![plain("e", "")], "e: it is empty"),
        (vec![plain("e.gz", "")], "e.gz: it is empty"),
        (vec![site.work.path().join("none").into()], "none: cannot read"),
        (vec!["/dev/null".parse().unwrap()], "not a regular file"),
        (vec![torn("t.gz")], "t.gz: cannot decompress"),
        (vec![torn("t.bgz")], "t.bgz: cannot decompress"),
        (vec![torn("t.zst")], "t.zst: cannot decompress"),
        (vec![torn("t.xz")], "t.xz: cannot decompress"),
        (vec![torn("t.bz2")], "t.bz2: cannot decompress"),
        (vec![plain("a", "1"), plain("b", "2")], "b: it has the same size"),
        (vec![named("a", "1"), plain("b", "2")], "b: it has no name"),
        (vec![named("a", "1"), named("b", "2")], "b: another input is named `r`"),
    ] {
        let error = site.try_open(&files).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
