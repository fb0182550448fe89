//! Sorts N random keys by recursive merging.

fn sort(keys: &mut [u64], spare: &mut [u64]) {
    if keys.len() < 2 {
        return;
    }
    let middle = keys.len() / 2;
    sort(&mut keys[..middle], &mut spare[..middle]);
    sort(&mut keys[middle..], &mut spare[middle..]);
    let (mut left, mut right) = (0, middle);
    for place in spare.iter_mut() {
        if right == keys.len() || (left < middle && keys[left] <= keys[right]) {
            *place = keys[left];
            left += 1;
        } else {
            *place = keys[right];
            right += 1;
        }
    }
    keys.copy_from_slice(spare);
}

fn main() {
    let n = std::env::args().nth(1).and_then(|text| text.parse::<usize>().ok());
    let n = n.filter(|n| *n > 0).expect("usage: mergesort N");
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let mut keys: Vec<u64> = std::iter::successors(Some(1), next).take(n).collect();
    sort(&mut keys, &mut vec![0; n]);
    println!("{}", keys[n / 2]);
}
