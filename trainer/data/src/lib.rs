//! Streams a corpus of any size into rows of tokens.
//!
//! Opening a [`Corpus`] indexes its files as *blocks*, which can be read on their own. An epoch
//! shuffles the blocks and deals them into *pools* of a few megabytes. Each pool is tokenised, cut
//! into rows and shuffled again, with no state from the one before, so three counters say where a
//! run is.
//!
//! ```
//! use sgtula_data::{Corpus, Rows};
//! use sgtula_tokenizer::Tokenizer;
//!
//! let corpus = Corpus::from_text(&"To be, or not to be.\n".repeat(100), Tokenizer::bytes())?;
//! let (mut first, mut again) = (Rows::default(), Rows::default());
//! let mut training = corpus.training(16, 7, None)?;
//! let start = training.position();
//! training.fill(4, &mut first)?;
//! corpus.training(16, 7, Some(&start))?.fill(4, &mut again)?;
//! assert_eq!(first, again);
//! # Ok::<(), sgtula_data::Error>(())
//! ```

mod ahead;
mod content;
mod corpus;
mod discover;
mod error;
mod file;
mod fingerprint;
mod formats;
mod hold_out;
mod named_split;
mod pack;
mod part;
mod passage;
mod random;
mod rows;
mod storage;
mod training;
mod validation;

pub use corpus::{Corpus, Sources};
pub use error::{Error, Place};
pub use fingerprint::Fingerprint;
pub use rows::{IGNORED, Rows};
pub use training::{Position, TrainingRows};
pub use validation::ValidationRows;
