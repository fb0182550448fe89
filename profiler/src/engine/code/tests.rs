use ecost_profile::Flops;

use super::*;
use crate::arch::untraceable;

/// A graph of blocks that lie one after another and each ran a thousand times.
fn graph(blocks: &[&[u8]]) -> Graph {
    let mut offset = 0x1000;
    Graph::new(blocks.iter().map(|&code| {
        offset += code.len() as u64;
        ((1, offset - code.len() as u64), code, 1000)
    }))
}

/// A block of `body` that counts `rcx` down and branches back to its start.
fn looped(body: &[u8]) -> Graph {
    graph(&[&[body, &[0x48, 0xff, 0xc9, 0x75, (body.len() as u8 + 5).wrapping_neg()]].concat()])
}

#[test]
fn flops_follow_width_precision_and_fusion() {
    let cases: [(&str, &[u8], [u64; 3]); 11] = [
        ("addsd xmm0, xmm1", &[0xf2, 0x0f, 0x58, 0xc1], [0, 1, 0]),
        ("vmulps ymm0, ymm1, [rax]", &[0xc5, 0xf4, 0x59, 0x00], [8, 0, 0]),
        ("vfmadd231pd ymm0, ymm1, ymm2", &[0xc4, 0xe2, 0xf5, 0xb8, 0xc2], [0, 8, 0]),
        ("vfmadd231pd zmm0, zmm1, zmm2", &[0x62, 0xf2, 0xf5, 0x48, 0xb8, 0xc2], [0, 16, 0]),
        ("vfmadd231ps zmm0, zmm1, [rax]{1to16}", &[0x62, 0xf2, 0x75, 0x58, 0xb8, 0x00], [32, 0, 0]),
        ("vaddpd zmm0, zmm1, zmm2, {rn-sae}", &[0x62, 0xf1, 0xf5, 0x18, 0x58, 0xc2], [0, 8, 0]),
        ("vaddpd xmm16, xmm1, xmm2", &[0x62, 0xe1, 0xf5, 0x08, 0x58, 0xc2], [0, 2, 0]),
        ("fdivrp", &[0xde, 0xf1], [0, 0, 1]),
        ("andpd xmm0, xmm1", &[0x66, 0x0f, 0x54, 0xc1], [0, 0, 0]),
        ("pminsd xmm0, xmm1", &[0x66, 0x0f, 0x38, 0x39, 0xc1], [0, 0, 0]),
        ("add eax, ecx", &[0x01, 0xc8], [0, 0, 0]),
    ];
    for (text, code, [single, double, x87]) in cases {
        assert_eq!(graph(&[code]).nodes[0].code.flops, Flops { single, double, x87 }, "{text}");
    }
}

#[test]
fn masked_arithmetic_counts_only_its_active_lanes() {
    // vfmadd231pd zmm0{k1}, zmm1, zmm2
    let node = &graph(&[&[0x62, 0xf2, 0xf5, 0x49, 0xb8, 0xc2]]).nodes[0];
    assert_eq!((node.code.flops.total(), node.code.ops[0].flops(3).double), (0, 6));
}

#[test]
fn cycles_are_the_longer_of_issue_and_recurrence() {
    let cases: [(&str, &[u8], f64); 6] = [
        ("six nops", &[0x90; 6], 2.0),
        ("addsd xmm0, [rax]", &[0xf2, 0x0f, 0x58, 0x00], 3.0),
        ("vfmadd231pd ymm0, ymm1, ymm2", &[0xc4, 0xe2, 0xf5, 0xb8, 0xc2], 4.0),
        ("mov rax, [rax]", &[0x48, 0x8b, 0x00], 4.0),
        ("add [rbp - 8], eax", &[0x01, 0x45, 0xf8], 5.0),
        ("vdivsd xmm0, xmm1, xmm2", &[0xc5, 0xf3, 0x5e, 0xc2], 5.0),
    ];
    for (text, body, cycles) in cases {
        assert_eq!(looped(body).cycles(0), cycles, "{text}");
    }
}

#[test]
fn a_sum_restarts_only_if_the_outer_loop_clears_it() {
    // The given instruction and a jump; addsd xmm0, [rax]; dec rcx; jnz; dec rdx; jnz
    let nest = |first: [u8; 4]| {
        let inner = [0xf2, 0x0f, 0x58, 0x00, 0x48, 0xff, 0xc9, 0x75, 0xf7];
        graph(&[&[&first[..], &[0xeb, 0x00]].concat(), &inner, &[0x48, 0xff, 0xca, 0x75, 0xec]])
    };
    let (pxor, nop) = ([0x66, 0x0f, 0xef, 0xc0], [0x0f, 0x1f, 0x40, 0x00]);
    assert_eq!((nest(pxor).chained(1), nest(pxor).restarts(1)), (2.25, 1000));
    assert_eq!((nest(nop).chained(1), nest(nop).restarts(1)), (2.25, 0));
}

#[test]
fn only_a_load_that_feeds_its_own_address_is_a_chain() {
    // mov eax, [rdi + rax * 4]
    assert_eq!(looped(&[0x8b, 0x04, 0x87]).chain_from(0, 0), [(0, 0)]);
    // mov eax, [rsi + rcx * 4]; add edx, [rdi + rax * 4]
    let indexed = looped(&[0x8b, 0x04, 0x8e, 0x03, 0x14, 0x87]);
    assert!(indexed.chain_from(0, 0).is_empty() && indexed.chain_from(0, 1).is_empty());
}

#[test]
fn a_loop_that_carries_nothing_is_a_spin() {
    // mov eax, [rdi]; test eax, eax; jz back
    assert!(graph(&[&[0x8b, 0x07, 0x85, 0xc0, 0x74, 0xfa]]).is_spin(0));
    assert!(!looped(&[0x8b, 0x07]).is_spin(0));
}

#[test]
fn an_unrolled_loop_is_dense_unless_it_skips_lines() {
    // mov eax, [rdi]; mov eax, [rdi + 64]
    let unrolled = looped(&[0x8b, 0x07, 0x8b, 0x47, 0x40]);
    assert!(unrolled.is_dense(0, 0, 128) && unrolled.is_dense(0, 1, -128));
    assert!(!unrolled.is_dense(0, 0, 256));
}

#[test]
fn instructions_beyond_the_engine_are_named() {
    assert_eq!(untraceable(&[0xc4, 0xe2, 0x7b, 0x49, 0xc0]).unwrap(), "tilezero (AMX_TILE)");
    assert_eq!(untraceable(&[0x0f, 0x0b]), None);
}
