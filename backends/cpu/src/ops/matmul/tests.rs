use ndarray::{Array2, ShapeBuilder};

use super::*;
use crate::InstructionSet;

fn filled(rows: usize, columns: usize, by_columns: bool) -> Array2<f32> {
    let value = |(row, column)| ((row * 7919 + column * column * 31) % 257) as f32 / 129.0 - 1.0;
    Array2::from_shape_fn((rows, columns).set_f(by_columns), value)
}

/// Every set, so that under test the baseline runs the wide panels of AVX-512.
fn cpus(threads: usize) -> impl Iterator<Item = Cpu> {
    let sets = InstructionSet::NAMES.into_iter().filter_map(InstructionSet::named);
    sets.map(move |set| Cpu::with_threads(threads).unwrap().using(set))
}

#[test]
fn products_are_right_in_every_layout_with_the_same_bits_on_any_threads() {
    // Each size straddles a strip, a band, a panel or a block.
    let sizes = [
        [1, 1, 1],
        [1, 901, 130],
        [2, 70, 1],
        [5, 15, 3],
        [7, 17, 4],
        [49, 65, 385],
        [97, 449, 301],
    ];
    for (one, five) in cpus(1).zip(cpus(5)) {
        for (case, [rows, columns, inner]) in (0..8).flat_map(|case| sizes.map(|size| (case, size)))
        {
            let (left, right) =
                (filled(rows, inner, case & 1 > 0), filled(inner, columns, case & 2 > 0));
            let (keep, old) = if case & 4 > 0 { (0.3, 2.0) } else { (0.0, f32::NAN) };
            let add_place = |[row, column]: [usize; 2], values: &mut [f32]| {
                (column..)
                    .zip(values)
                    .for_each(|(at, value)| *value += ((row + 3 * at) % 7) as f32);
            };
            let [found, again] = [&one, &five].map(|cpu| {
                let mut target = Array2::from_elem((rows, columns), old);
                let how = (target.view_mut(), Accumulation { keep, gain: 0.7 });
                cpu.multiply([
                    Multiplication::new(how, left.view(), right.view()).finished_by(&add_place)
                ]);
                target
            });
            assert!(found == again, "case {case} of {rows} × {columns} × {inner}");
            for ((row, column), &found) in found.indexed_iter() {
                let terms = (0..inner)
                    .map(|at| f64::from(left[[row, at]]) * f64::from(right[[at, column]]));
                let expected =
                    2.0 * keep + 0.7 * terms.sum::<f64>() + ((row + 3 * column) % 7) as f64;
                assert!((f64::from(found) - expected).abs() < 1e-4, "{found}, not {expected}");
            }
        }
    }
}

#[test]
fn a_part_of_a_packed_operand_gives_the_bits_of_a_plain_one() {
    let (left, right) = (filled(13, 400, false), filled(421, 203, true));
    let mut room = vec![f32::NAN; Panels::room(421, 203)];
    for set in cpus(1).map(|cpu| cpu.instruction_set) {
        let plain = Right::Plain(right.view());
        let [expected, found] = [plain, plain.packed(set, &mut room)].map(|right| {
            let mut target = Array2::zeros((13, 100));
            let how = (target.view_mut(), Accumulation::OVERWRITE, None);
            multiply(set, how, left.view(), right.part(9..409, 64..164));
            target
        });
        assert!(found == expected && found.iter().all(|&value| value != 0.0));
    }
}
