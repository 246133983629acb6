//! Turning blocks into tokens.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::Error;
use crate::content::{Content, pieces};
use crate::formats::{BLOCK_BYTES, Format};
use crate::part::Part;

/// A text file of up to this many contexts is packed as a document.
const SHORT_FILE_CONTEXTS: usize = 8;
const MOST_THREADS: usize = 8;

/// The tokens of a document, or of one block of a long file.
pub(crate) struct Passage {
    /// They start with BOS, unless they continue a file.
    pub tokens: Vec<i32>,
    /// How many are its own. The rest are of the blocks that follow, for rows that run on into them.
    pub own: usize,
    pub continues: bool,
    pub is_document: bool,
}

/// Reads passages for rows of one length.
pub(crate) struct PassageReader<'a> {
    pub part: &'a Part,
    pub context: usize,
    /// Fails if the work should be given up.
    pub check: &'a (dyn Fn() -> Result<(), Error> + Sync),
}

impl PassageReader<'_> {
    /// The passages of `blocks` in order, without the documents that `keep` turns down.
    pub fn read(
        &self,
        blocks: &[usize],
        mut keep: impl FnMut() -> bool,
    ) -> Result<Vec<Passage>, Error> {
        let mut jobs = Vec::new();
        for &block in blocks {
            (self.check)()?;
            match self.part.read(block)? {
                Content::Documents(documents) => jobs.extend(
                    documents
                        .into_iter()
                        .filter(|_| keep())
                        .map(|text| (block, Content::Text(text))),
                ),
                content if content.size() > 0 => jobs.push((block, content)),
                _ => {}
            }
        }
        in_parallel(jobs, |(block, content)| self.passage(block, content)).into_iter().collect()
    }

    fn passage(&self, block: usize, content: Content) -> Result<Passage, Error> {
        let (part, bos) = (self.part, self.part.options.tokenizer.bos());
        let format = part.file(block).format;
        let is_record = matches!(format, Format::JsonLines | Format::Parquet);
        let continues = !is_record && part.continues(block);
        let has_bos = matches!(&content, Content::Tokens(tokens) if tokens[0] == bos);
        let mut tokens = if continues || has_bos { vec![] } else { vec![bos] };
        self.append(block, &content, usize::MAX, &mut tokens)?;

        let own = tokens.len();
        let wanted = own + self.context;
        let mut next = block + 1;
        while !is_record && tokens.len() < wanted && part.continues(next) {
            self.append(next, &part.read(next)?, wanted, &mut tokens)?;
            next += 1;
        }
        tokens.truncate(wanted);
        tokens.shrink_to_fit();

        let is_whole_file = part.starts_file(block) && tokens.len() == own;
        let contexts = if format == Format::Text { SHORT_FILE_CONTEXTS } else { 1 };
        let is_document = is_record || is_whole_file && own.div_ceil(contexts) <= self.context;
        Ok(Passage { tokens, own, continues, is_document })
    }

    /// Adds the tokens of `content`, and may stop once there are `enough`.
    fn append(
        &self,
        block: usize,
        content: &Content,
        enough: usize,
        tokens: &mut Vec<i32>,
    ) -> Result<(), Error> {
        let text = match content {
            Content::Text(text) => text,
            Content::Tokens(more) => {
                tokens.extend(more.iter().take(enough - tokens.len()));
                return Ok(());
            }
            Content::Documents(_) => unreachable!("documents are tokenised one by one"),
        };
        // Tokenizers take many times their input in memory.
        for piece in pieces(text, (enough.saturating_sub(tokens.len())).clamp(2048, BLOCK_BYTES)) {
            (self.check)()?;
            (self.part.options.tokenizer.encode(piece, tokens)).map_err(|cause| {
                Error::Tokenize { path: self.part.file(block).path.clone(), cause }
            })?;
            if tokens.len() >= enough {
                break;
            }
        }
        Ok(())
    }
}

/// The results of `work`, in the order of `jobs`.
fn in_parallel<J: Send, R: Send>(jobs: Vec<J>, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MOST_THREADS).min(jobs.len());
    let jobs = Mutex::new(jobs.into_iter().enumerate());
    let take = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || std::iter::from_fn(take).map(|(at, job)| (at, work(job))).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        // The jobs of a thread that cannot start fall to the others.
        let others: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, run)).collect();
        let mut results = run();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(at, _)| at);
    results.into_iter().map(|(_, result)| result).collect()
}
