//! Sample sheets: tables whose cells stay text.

use ecost_units::{Error, Result};
use ecost_workflow::Sheet;

use crate::import::table::Table;

/// Reads the sheet under the line that has the most of `names` as headings. Also gives the lines of
/// the rows that are left out because they start with `#`.
pub fn read(text: &str, names: &[&str]) -> Result<(Sheet, Vec<usize>)> {
    let score = |headings: &[String]| {
        names.iter().filter(|name| !Sheet::columns(headings, name).is_empty()).count()
    };
    let Some(table) = Table::of_text(text, score)? else {
        let remedy = "write a line of headings, and a row for each task";
        return Err(Error::new("the sheet is empty", remedy).at_line(1));
    };
    let (comments, rows): (Vec<_>, Vec<_>) =
        table.rows().partition(|row| row.text(0).is_some_and(|cell| cell.starts_with('#')));
    let rows = rows.iter().map(|row| {
        let cell = |column| row.text(column).unwrap_or_default().to_owned();
        (row.line, (0..table.headings.len()).map(cell).collect())
    });
    let (line, headings) = (table.line, table.headings.clone());
    let sheet = Sheet { file: String::new(), line, headings, rows: rows.collect() };
    Ok((sheet, comments.iter().map(|row| row.line).collect()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cells(text: &str) -> Result<Vec<Vec<String>>> {
        Ok(read(text, &["sample", "r1"])?.0.rows.into_iter().map(|(_, cells)| cells).collect())
    }

    #[test]
    fn a_sheet_is_read_however_it_was_saved() {
        for text in [
            "sample\tr1\n007\ta.fq\nNA\t1e5\n",
            "Sample,,\n\nSAMPLE,R1,\n007, a.fq,\n,,\nNA,1e5",
            "sep=;\n\"Sample\";\"R1\"\n\"007\";\"a.fq\"\n#008;b.fq\nNA;1e5\n",
            "# sample, r1\n#sample\tr1\n007\ta.fq\n# then\nNA\t1e5\n",
            "The sample list\nsample  r1\n007  a.fq\nNA  1e5\n",
            "sample, r1\n\"007\", \"a.fq\"\nNA, 1e5\n",
        ] {
            assert_eq!(cells(text).unwrap(), [["007", "a.fq"], ["NA", "1e5"]], "{text}");
        }
        assert_eq!(
            cells("A sample list\nsample\nleft, ear\nb c\n").unwrap(),
            [["left, ear"], ["b c"]]
        );
    }

    #[test]
    fn a_stray_quote_swallows_no_rows() {
        let tabs = cells("sample\tr1\na\t\"b\nc\t\"d\" e\n").unwrap();
        assert_eq!(tabs, [["a", "\"b"], ["c", "\"d\" e"]]);
        assert_eq!(cells("sample,r1\na,b\nc,\"d\ne,f\n").unwrap_err().line(), Some(3));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn quoted_cells_come_back_as_they_were(
            rows in prop::collection::vec(prop::array::uniform2("[0-9a][ ,;|\"'$(\n0-9e-]{0,6}z"), 1..6),
            by in "[,;\t]",
        ) {
            let line = |row: &[String; 2]| row.clone().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(&by);
            let text = format!("sample{by}r1\n{}", rows.iter().map(line).collect::<Vec<_>>().join("\n"));
            prop_assert_eq!(cells(&text).unwrap(), rows);
        }
    }
}
