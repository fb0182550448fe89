//! The sizes to measure, spelt as hyperfine spells them.

use ecost::measure::Scan;
use ecost_units::Result;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ScanArgs {
    /// Values for {NAME}, such as `-L n 100,200,400` or `-L solver cg,lu`; repeat it for every combination
    #[arg(short = 'L', long, num_args = 2, value_names = ["NAME", "VALUES"])]
    #[arg(allow_hyphen_values = true)]
    parameter_list: Vec<String>,
    /// Values for {NAME} from MIN to MAX, inclusive
    #[arg(short = 'P', long, num_args = 3, value_names = ["NAME", "MIN", "MAX"])]
    #[arg(allow_negative_numbers = true)]
    parameter_scan: Vec<String>,
    /// The step of -P [default: 1]
    #[arg(short = 'D', long, value_name = "STEP", requires = "parameter_scan")]
    #[arg(allow_negative_numbers = true)]
    parameter_step_size: Option<String>,
}

impl ScanArgs {
    pub(crate) fn parse(&self) -> Result<Scan> {
        let mut scan = Scan::default();
        for list in self.parameter_list.chunks(2) {
            scan.add_list(&list[0], &list[1])?;
        }
        let step = self.parameter_step_size.as_deref().unwrap_or("1");
        for range in self.parameter_scan.chunks(3) {
            scan.add_range(&range[0], [&range[1], &range[2], step])?;
        }
        Ok(scan)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use ecost_units::Point;

    use super::*;

    fn points(line: &str) -> Result<String> {
        #[derive(Parser)]
        struct Line {
            #[command(flatten)]
            scan: ScanArgs,
        }
        let scan = Line::parse_from(format!("x {line}").split_whitespace()).scan.parse()?;
        Ok(scan.points().iter().map(Point::to_string).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn lists_and_ranges_combine_smallest_first() {
        assert_eq!(
            points("-L n 2e1,10,10, -P m 1 2").unwrap(),
            "m=1,n=10 m=2,n=10 m=1,n=20 m=2,n=20"
        );
        assert_eq!(points("-P x 0.1 0.3 -D 0.1").unwrap(), "x=0.1 x=0.2 x=0.3");
        assert_eq!(points("-L input 2KiB").unwrap(), "input=2048");
        assert_eq!(points("").unwrap(), "");
    }

    #[test]
    fn senseless_scans_are_refused() {
        for (line, cause) in [
            ("-P n 5 1", "is empty"),
            ("-P n 1 5 -D 0", "step is 0"),
            ("-P n 1 1e18", "limit of 1000"),
            ("-P n 1 100 -P m 1 100", "limit of 1000"),
            ("-L n 1 -L n 2", "twice"),
            ("-L n ,", "empty"),
            ("-L n 1,000,2,000", "thousands"),
            ("-L n 1,two", "-L n: `two` is not a number"),
            ("-L m 100,2oo,400", "-L m: `2oo` is not a number"),
            ("-L m 100,abc", "-L m: `abc` is not a number"),
            ("-L m 1k,2k", "power of 1000"),
            ("-L threads one,two", "not a number"),
            ("-L s a,b;c", "a name cannot hold ';'"),
            ("-L s a -L s 1", "twice"),
            ("-L 1,2 n", "cannot name"),
            ("-L {n} 1", "cannot name"),
        ] {
            let error = points(line).unwrap_err();
            assert!(error.cause().contains(cause), "{line}: {error}");
        }
    }
}
