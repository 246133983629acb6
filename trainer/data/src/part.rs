//! The training or the held-out part of a corpus, as a list of blocks.

use crate::Error;
use crate::content::{Content, Cut};
use crate::file::{DataFile, Files};
use crate::formats::{Extent, Options};

/// The weight of the blocks that are in memory together.
const POOL_WEIGHT: u64 = 8 << 20;
/// What a document costs in memory besides its text, so that a pool of short ones is no larger.
const DOCUMENT_WEIGHT: u64 = 32;

/// A file of a [`Part`], and an extent of that file.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    file: u32,
    extent: u32,
}

pub(crate) struct Part {
    pub options: Options,
    pub files: Files,
    blocks: Vec<Block>,
    /// Where the part starts in its first block, if it shares that with the other part.
    start: Option<Cut>,
    /// Likewise, where it ends in its last.
    end: Option<Cut>,
    /// In bytes of text, or tokens.
    pub size: u64,
}

impl Part {
    pub fn new(files: Files, options: &Options) -> Self {
        let blocks = (0..).zip(&files).flat_map(|(file, data)| {
            (0..data.extents.len() as u32).map(move |extent| Block { file, extent })
        });
        let (blocks, size) = (blocks.collect(), files.iter().map(|file| file.size()).sum());
        Self { options: options.clone(), files, blocks, start: None, end: None, size }
    }

    /// Keeps all but about `size` at the end, and returns that. Both keep the list of files.
    pub fn split_off(&mut self, size: u64) -> Result<Self, Error> {
        let (mut block, mut after) = (self.len() - 1, 0);
        while after + self.extent(block).size < size {
            after += self.extent(block).size;
            block -= 1;
        }
        // The block's size in the index may be an estimate.
        let (content, indexed) = (self.read(block)?, self.extent(block).size.max(1) as usize);
        let wanted = (indexed - (size - after) as usize) * content.size() / indexed;
        let cut = content.cut_near(wanted, size as usize / 2);
        let size = after + (indexed - cut * indexed / content.size().max(1)) as u64;

        let (options, files) = (self.options.clone(), self.files.clone());
        let blocks = self.blocks[block..].to_vec();
        self.blocks.truncate(block + 1);
        (self.end, self.size) = (Some(cut), self.size - size);
        Ok(Self { options, files, blocks, start: Some(cut), end: None, size })
    }

    /// The number of blocks.
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    pub fn file(&self, block: usize) -> &DataFile {
        &self.files[self.blocks[block].file as usize]
    }

    fn extent(&self, block: usize) -> &Extent {
        &self.file(block).extents[self.blocks[block].extent as usize]
    }

    /// Whether there is such a block, and it carries on the file of the one before it.
    pub fn continues(&self, block: usize) -> bool {
        block > 0 && self.blocks.get(block).is_some_and(|block| block.extent > 0)
    }

    pub fn starts_file(&self, block: usize) -> bool {
        self.blocks[block].extent == 0 && (block > 0 || self.start.unwrap_or(0) == 0)
    }

    pub fn read(&self, block: usize) -> Result<Content, Error> {
        let mut content = self.file(block).read(self.extent(block), &self.options)?;
        if let Some(end) = self.end.filter(|_| block + 1 == self.len()) {
            content.split_off(end);
        }
        Ok(match self.start {
            Some(start) if block == 0 => content.split_off(start),
            _ => content,
        })
    }

    pub fn weight(&self, blocks: &[usize]) -> u64 {
        let extents = blocks.iter().map(|&block| self.extent(block));
        extents.map(|extent| extent.size + DOCUMENT_WEIGHT * extent.documents).sum()
    }

    /// Divides `blocks` into runs that fit in memory. They are of about equal weight, because a
    /// small last one would be poorly mixed.
    pub fn pools(&self, blocks: &[usize]) -> Vec<Vec<usize>> {
        let total = self.weight(blocks);
        let share = total.div_ceil(total.div_ceil(POOL_WEIGHT).max(1));
        let mut before = 0;
        let runs = blocks.chunk_by(|&block, _| {
            let pool = before / share;
            before += self.weight(&[block]);
            before / share == pool
        });
        runs.map(Vec::from).collect()
    }
}
