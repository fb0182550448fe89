//! Times the cutting of eight samples, from 1/1000 to 1/4 of the input, and leaves them in place.
//!
//! `cargo run --release -p ecost-samples --example cut -- SCRATCH [NAME=]FILE...`

use std::time::Instant;

use ecost_samples::{Input, Named};

fn main() {
    if let Err(error) = cut() {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

fn cut() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let scratch = arguments.next().ok_or("name a scratch folder")?;
    let files = arguments.map(|text| text.parse()).collect::<Result<Vec<Named>, _>>()?;
    let started = Instant::now();
    let mut input = Input::open(&files, scratch.as_ref())?.ok_or("name an input")?;
    let (full, coverage) = (input.full().0, input.coverage());
    println!(
        "{:5.2} s  opened {full} bytes, coverage {coverage:.3}",
        started.elapsed().as_secs_f64()
    );
    for step in 0..8 {
        let wanted = full as f64 / 1000.0 * 250f64.powf(f64::from(step) / 7.0);
        let bytes = input.prepare(wanted, &|| false)?;
        let paths: Vec<_> = input.paths(bytes).into_iter().map(|(_, path)| path).collect();
        let (seconds, ratio) = (started.elapsed().as_secs_f64(), bytes as f64 / wanted);
        println!("{seconds:5.2} s  {ratio:.3} of the wanted size  {}", paths.join(" "));
    }
    std::mem::forget(input);
    Ok(())
}
