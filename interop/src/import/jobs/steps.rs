//! The step that a job's name, or a benchmark's path, stands for.

use std::path::Path;

use crate::import::names::is_identifier;

/// The step of the jobs whose names are nothing but numbers.
pub(in crate::import) const UNNAMED: &str = "unnamed";
const SEPARATORS: [char; 7] = ['_', '-', '.', ' ', ':', ',', '/'];

/// `name` without its digits, and without the words that only number something: `s3`, `n=200`,
/// `sample12` or a hash. `None` if no word is left.
fn without_numbers(name: &str) -> Option<String> {
    let mut kept = String::with_capacity(name.len());
    for piece in name.split_inclusive(SEPARATORS) {
        let word = piece.trim_end_matches(SEPARATORS);
        if !word.contains(|c: char| c.is_ascii_digit()) {
            kept += piece;
            continue;
        }
        let letters: String = word.chars().filter(|c| c.is_alphabetic()).collect();
        let is_hash = word.len() >= 4 && word.chars().all(|c| c.is_ascii_hexdigit());
        if letters.len() > 1 && !is_hash && !word.contains('=') && !is_identifier(&letters) {
            kept.extend(piece.chars().filter(|c| !c.is_ascii_digit()));
        }
    }
    Some(kept.trim_matches(SEPARATORS).to_owned()).filter(|kept| !kept.is_empty())
}

/// A batch job's name without its numbers. Nextflow's jobs keep their process's, and lose their tag.
pub fn of_job_name(name: &str) -> String {
    if name.starts_with("nf-") {
        return name.split_once("_(").map_or(name, |(process, _)| process).to_owned();
    }
    let is_uuid = name.len() == 36 && name.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let letters = || {
        let letters = name.replace(|c: char| c.is_ascii_digit(), "");
        Some(letters.trim_matches(SEPARATORS).to_owned()).filter(|letters| !letters.is_empty())
    };
    without_numbers(name).or_else(letters).filter(|_| !is_uuid).unwrap_or_else(|| UNNAMED.into())
}

/// The rule of the benchmark at `path`, which was found in `folder`: its first subfolder that is not
/// a sample's, or else its name without numbers.
pub(in crate::import) fn of_benchmark(path: &Path, folder: &Path) -> String {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_generic = |word: &str| {
        ["bench", "benchmark", "benchmarks", "tsv", "txt", "jsonl"].contains(&&*word.to_lowercase())
    };
    let top = path.ancestors().skip(1).find(|above| is_generic(&name(above)));
    let below = path.strip_prefix(top.unwrap_or(folder)).unwrap_or(path);
    let is_rule = |name: &String| {
        without_numbers(name).is_some() && name.matches(|c: char| c.is_ascii_digit()).count() < 3
    };
    let folders = below.parent().into_iter().flatten();
    let subfolder = folders.map(|name| name.to_string_lossy().into_owned()).find(is_rule);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words: Vec<&str> = stem.split('.').filter(|word| !is_generic(word)).collect();
    let parent = || path.parent().map(name).filter(|name| is_rule(name) && !is_generic(name));
    (subfolder.or_else(|| without_numbers(&words.join("."))).or_else(parent))
        .unwrap_or_else(|| of_job_name(&stem))
}
