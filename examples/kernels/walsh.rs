//! The dyadic convolution of two signals of N points, by three fast Walsh-Hadamard transforms.
//! N is rounded up to a power of two.

fn transform(signal: &mut [f64]) {
    let mut half = 1;
    while half < signal.len() {
        for block in signal.chunks_exact_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            for (a, b) in low.iter_mut().zip(high) {
                (*a, *b) = (*a + *b, *a - *b);
            }
        }
        half *= 2;
    }
}

fn main() {
    let n = std::env::args().nth(1).and_then(|text| text.parse::<usize>().ok());
    let n = n.filter(|n| *n > 0).expect("usage: walsh N").next_power_of_two();
    let mut signal: Vec<f64> = (0..n).map(|i| (i % 13) as f64).collect();
    let mut filter: Vec<f64> = (0..n).map(|i| 1.0 / (1 + i) as f64).collect();
    transform(&mut signal);
    transform(&mut filter);
    signal.iter_mut().zip(&filter).for_each(|(a, b)| *a *= b / n as f64);
    transform(&mut signal);
    println!("{}", signal[n / 2]);
}
