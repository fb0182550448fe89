//! Puts the words of 14 bases of a random genome of length N in a trie, and finds the longest
//! match for each word of a second genome.

const WORD: usize = 14;

#[derive(Default)]
struct Node {
    children: [Option<Box<Node>>; 4],
}

fn main() {
    let n = std::env::args().nth(1).and_then(|text| text.parse::<usize>().ok());
    let n = n.filter(|n| *n > 0).expect("usage: trie N");
    let mut state = 1u64;
    let mut base = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 62) as u8
    };
    let first: Vec<u8> = (0..n).map(&mut base).collect();
    let second: Vec<u8> = (0..n).map(&mut base).collect();
    let mut root = Node::default();
    for word in first.windows(WORD) {
        let mut node = &mut root;
        for &base in word {
            node = node.children[usize::from(base)].get_or_insert_with(Box::default);
        }
    }
    let mut matched = 0u64;
    for word in second.windows(WORD) {
        let mut node = &root;
        for &base in word {
            let Some(child) = &node.children[usize::from(base)] else { break };
            node = child;
            matched += 1;
        }
    }
    println!("{matched}");
}
