//! The sizes to measure, spelt as hyperfine spells them.

use ecost_units::{Bytes, Error, Point, Result};

/// The most sizes in one scan.
const MOST_POINTS: usize = 1000;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ScanArgs {
    /// Values for {NAME}, such as `-L n 100,200,400`; repeat it for every combination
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

/// Each parameter with its values, ascending.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scan(pub(crate) Vec<(String, Vec<f64>)>);

impl ScanArgs {
    pub(crate) fn parse(&self) -> Result<Scan> {
        let mut scan = Scan::default();
        for list in self.parameter_list.chunks(2) {
            let values = list_of(&list[0], &list[1]);
            scan.add(&list[0], values.map_err(|error| error.context(format!("-L {}", list[0])))?)?;
        }
        for range in self.parameter_scan.chunks(3) {
            let step = self.parameter_step_size.as_deref().unwrap_or("1");
            let values = range_of(&range[0], [&range[1], &range[2], step]);
            scan.add(&range[0], values.map_err(|e| e.context(format!("-P {}", range[0])))?)?;
        }
        Ok(scan)
    }
}

impl Scan {
    pub(crate) fn add(&mut self, name: &str, mut values: Vec<f64>) -> Result<()> {
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if !is_name {
            let cause = format!("`{name}` cannot name a parameter");
            return Err(Error::new(cause, "write the name, then the values: `-L n 100,200`"));
        } else if self.has(name) {
            return Err(Error::new(format!("`{name}` is given twice"), "put its values in one -L"));
        }
        values.sort_by(f64::total_cmp);
        values.dedup();
        self.0.push((name.to_owned(), values));
        check_count(self.0.iter().map(|(_, values)| values.len() as f64).product())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Every combination, smallest first. With no parameter, that is one empty point.
    pub(crate) fn points(&self) -> Vec<Point> {
        self.0.iter().fold(vec![Point::default()], |points, (name, values)| {
            let extended = |point: Point| values.iter().map(move |v| point.clone().with(name, *v));
            points.into_iter().flat_map(extended).collect()
        })
    }
}

fn value_of(name: &str, text: &str) -> Result<f64> {
    Point::parse_value(text).or_else(|error| match name {
        Point::INPUT => text.parse().map(|Bytes(bytes)| bytes as f64).map_err(|_| {
            let remedy = "give sample sizes such as 1M,2M,4M, and files with --input";
            Error::new(error.cause(), remedy)
        }),
        _ => Err(error),
    })
}

fn list_of(name: &str, text: &str) -> Result<Vec<f64>> {
    let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items.is_empty() {
        return Err(Error::new("the list is empty", "give values such as 100,200,400"));
    } else if items.iter().skip(1).any(|item| item.len() == 3 && item.starts_with("00")) {
        let cause = format!("the commas in `{text}` may separate values or thousands");
        return Err(Error::new(cause, "write 1000 or 1_000, with commas only between values"));
    }
    items.into_iter().map(|item| value_of(name, item)).collect()
}

fn range_of(name: &str, texts: [&str; 3]) -> Result<Vec<f64>> {
    let [min, max, step] = texts.map(|text| value_of(name, text));
    let (min, max, step) = (min?, max?, step?);
    if step <= 0.0 {
        return Err(Error::new(format!("the step is {step}"), "give -D a value above zero"));
    } else if max < min {
        return Err(Error::new(format!("the range {min} to {max} is empty"), "put MIN first"));
    }
    let count = ((max - min) / step + 1e-9).floor() + 1.0;
    check_count(count)?;
    // To 15 digits, so that steps of 0.1 give 0.3 and not 0.30000000000000004.
    let rounded = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    Ok((0..count as u32).map(|index| rounded(min + f64::from(index) * step)).collect())
}

fn check_count(count: f64) -> Result<()> {
    if count <= MOST_POINTS as f64 {
        return Ok(());
    }
    let cause = format!("{count} sizes are more than the limit of {MOST_POINTS}");
    Err(Error::new(cause, "use fewer values or a larger step (-D); six for a parameter is plenty"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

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
            ("-L 1,2 n", "not a number"),
            ("-L {n} 1", "cannot name"),
        ] {
            let error = points(line).unwrap_err();
            assert!(error.cause().contains(cause), "{line}: {error}");
        }
    }
}
