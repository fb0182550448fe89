//! The shortest paths from a corner of an N x N grid of roads with random lengths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

fn main() {
    let n = std::env::args().nth(1).and_then(|text| text.parse::<usize>().ok());
    let n = n.filter(|n| *n > 0).expect("usage: dijkstra N");
    let mut state = 1u64;
    let mut roads = vec![Vec::new(); n * n];
    for from in 0..n * n {
        let east = (from % n + 1 < n).then_some(from + 1);
        let south = (from / n + 1 < n).then_some(from + n);
        for to in east.into_iter().chain(south) {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let length = 1 + (state >> 57) as u32;
            roads[from].push((to as u32, length));
            roads[to].push((from as u32, length));
        }
    }
    let mut distances = vec![u32::MAX; n * n];
    distances[0] = 0;
    let mut queue = BinaryHeap::from([Reverse((0, 0))]);
    while let Some(Reverse((distance, from))) = queue.pop() {
        if distance > distances[from as usize] {
            continue;
        }
        for &(to, length) in &roads[from as usize] {
            if distance + length < distances[to as usize] {
                distances[to as usize] = distance + length;
                queue.push(Reverse((distance + length, to)));
            }
        }
    }
    println!("{}", distances[n * n - 1]);
}
