//! The sweep for overlapping buffers.

use rand_core::{Rng, SeedableRng};
use sgtula_core::Extent;

#[test]
fn the_sweep_finds_a_clash_exactly_when_a_written_byte_is_shared() {
    let (mut random, mut clashes) = (rand_xoshiro::Xoshiro128PlusPlus::seed_from_u64(1), 0);
    for _ in 0..20_000 {
        let mut extents = [0, 1, 2, 3, 4].map(|label| {
            let start = random.next_u64() % 40;
            let (end, is_written) = (start + random.next_u64() % 9, random.next_u32() % 3 == 0);
            Extent { start, end, is_written, label }
        });
        extents.sort_by_key(|extent| extent.start);
        let is_shared = |byte, extents: &[Extent]| {
            let users: Vec<_> =
                extents.iter().filter(|e| (e.start..e.end).contains(&byte)).collect();
            users.len() > 1 && users.iter().any(|extent| extent.is_written)
        };
        let clash = Extent::first_clash(&extents);
        assert_eq!(clash.is_some(), (0..50).any(|byte| is_shared(byte, &extents)), "{extents:?}");
        if let Some(pair) = clash {
            assert!(pair[0].label != pair[1].label && (0..50).any(|byte| is_shared(byte, &pair)));
            clashes += 1;
        }
    }
    assert!((4000..16_000).contains(&clashes), "{clashes}");
}
