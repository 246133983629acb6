//! Page-locked host memory, which a copy reads only when its turn comes.

use std::sync::{Mutex, MutexGuard};

use crate::{Failure, Outcome};

fn blocks() -> MutexGuard<'static, Vec<Vec<u8>>> {
    static BLOCKS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    BLOCKS.lock().expect("no panic in a call")
}

pub fn allocate(bytes: usize) -> usize {
    let mut block = vec![0xFF; bytes];
    let address = block.as_mut_ptr() as usize;
    blocks().push(block);
    address
}

pub fn free(address: usize) -> Outcome {
    let mut blocks = blocks();
    let index = blocks.iter().position(|block| block.as_ptr() as usize == address);
    index.map(|index| drop(blocks.remove(index))).ok_or(Failure::InvalidValue)
}

/// Whether all the bytes are in one block.
pub fn holds(address: usize, bytes: usize) -> bool {
    blocks().iter().any(|block| {
        let offset = address.checked_sub(block.as_ptr() as usize);
        offset.is_some_and(|offset| offset + bytes <= block.len())
    })
}
