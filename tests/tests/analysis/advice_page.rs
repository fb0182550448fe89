//! `ecost report` on advice.

use ecost_tests::{Scratch, have};

use crate::AWKWARD_NAMES;
use crate::report::{assert_shows, browse};

#[test]
fn the_page_of_advice_shows_the_waste_and_whole_names_on_a_phone() {
    let scratch = Scratch::default();
    let long =
        "NFCORE_RNASEQ:RNASEQ:ALIGN_STAR:BAM_SORT_STATS_SAMTOOLS:SAMTOOLS_SORT_BY_COORDINATE";
    let names = [AWKWARD_NAMES[0], AWKWARD_NAMES[1], long];
    let rows =
        names.map(|name| format!("\"{}\",1h,2G,10G\n", name.replace('"', "\"\"")).repeat(12));
    scratch
        .write("jobs.csv", format!("step,seconds,peak_bytes,requested_bytes\n{}", rows.concat()));
    scratch.ok(&["advise", "jobs.csv", "--replay", "-o", "advice.json"]);
    assert_eq!(scratch.json(&["report", "advice.json", "--json"])["kind"], "advice");
    if !have("chromium") {
        return;
    }
    for view in browse(&scratch, &["advice.html"]) {
        assert_shows(&view, &names);
        assert_shows(&view, &["GiB-hours wasted288", "asked10 GiB", "most used2 GiB", "27 jobs"]);
    }
}
