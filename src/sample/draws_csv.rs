//! Draws as CSV rows. Spelling the numbers is most of the cost of `--out`, so all threads share it.

use std::io::Write;

use anyhow::Result;
use sgtula_cpu::Cpu;
use sgtula_sampler::Draws;

/// The values that one thread spells at a time.
const PIECE_VALUES: usize = 1 << 15;
/// The most that all threads do, which bounds the memory unless one draw is longer.
const MOST_VALUES: usize = 1 << 21;

/// Each row has its chain, its draw's number, and the shortest text that gives each value back.
pub fn write_rows(file: &mut dyn Write, draws: &Draws, threads: usize) -> Result<()> {
    let [chains, len, quantities] = draws.shape();
    let piece_rows = PIECE_VALUES.div_ceil(quantities);
    let pieces = (chains * len).div_ceil(piece_rows).min(MOST_VALUES / (piece_rows * quantities));
    let cpu = Cpu::with_threads(threads.min(pieces).max(1))?;
    let mut texts = vec![Vec::new(); 2 * cpu.threads()];
    let block_values = texts.len() * piece_rows * quantities;
    let (mut block, mut rows_done) = (Vec::new(), 0);

    let mut flush = |block: &mut Vec<f64>| {
        let firsts = (rows_done..).step_by(piece_rows);
        let pieces = block.chunks(piece_rows * quantities).zip(firsts).zip(&mut texts);
        cpu.for_each(pieces, |((values, first), text)| {
            for (row, draw) in (first..).zip(values.chunks(quantities)) {
                spell([row / len, row % len], draw, text);
            }
        });
        rows_done += block.len() / quantities;
        block.clear();
        texts.iter_mut().try_for_each(|text| file.write_all(text).map(|()| text.clear()))
    };
    draws.for_each(0..quantities, |_, draw| {
        block.extend_from_slice(draw);
        if block.len() == block_values {
            flush(&mut block)?;
        }
        anyhow::Ok(())
    })?;
    Ok(flush(&mut block)?)
}

fn spell([chain, number]: [usize; 2], draw: &[f64], text: &mut Vec<u8>) {
    write!(text, "{chain},{number}").expect("a vector takes any bytes");
    let mut digits = zmij::Buffer::new();
    for &value in draw {
        text.push(b',');
        text.extend_from_slice(digits.format(value).as_bytes());
    }
    text.push(b'\n');
}
