//! Writing a model or a checkpoint.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Seek, Write};
use std::path::Path;

use safetensors::Dtype;
use sgtula_gpt::{Model, Ops};
use sgtula_store::{Replacement, safetensors_header};
use sgtula_tokenizer::Tokenizer;

use super::{FORMAT_VERSION, PIECE_VALUES, Progress, Survey, hexadecimal, key, metadata_checksum};
use crate::optimiser::StateBuffer;
use crate::{Divergence, Error};

pub(crate) struct Contents<'a, O: Ops> {
    pub model: &'a Model<O>,
    pub tokenizer: &'a Tokenizer,
    pub step: u64,
    pub starts_with_bos: bool,
    pub state: Vec<StateBuffer<'a, O>>,
    pub progress: Option<Progress>,
}

impl<O: Ops> Contents<'_, O> {
    /// A tensor at a time, so that saving needs no second copy of the run.
    pub fn write(&self, ops: &mut O, path: &Path) -> Result<(), Error> {
        let failed = |cause| Error::Write { path: path.into(), cause };
        let mut checksums: BTreeMap<_, _> =
            self.tensors().map(|(name, _)| (name, hexadecimal(0))).collect();
        let mut file = Replacement::begin(path).map_err(failed)?;
        self.header(&checksums).and_then(|header| file.write_all(&header)).map_err(failed)?;

        let weights = self.model.weights();
        for (at, (name, dimensions)) in self.tensors().enumerate() {
            let values = match at.checked_sub(weights.len()) {
                None => ops.read_weights(&weights[at])?,
                Some(at) => ops.view_floats(self.state[at].2, dimensions.iter().product())?,
            };
            let mut survey = Survey::default();
            for piece in values.chunks(PIECE_VALUES) {
                survey.add(piece);
                file.write_all(bytemuck::cast_slice(piece)).map_err(failed)?;
            }
            if survey.has_not_finite {
                return Err(Error::Diverged { step: self.step, cause: Divergence::StateNotFinite });
            }
            checksums.insert(name, survey.checksum());
        }
        let finish = || {
            file.rewind()?;
            file.write_all(&self.header(&checksums)?)?;
            file.commit()
        };
        finish().map_err(failed)
    }

    fn tensors(&self) -> impl Iterator<Item = (&str, &[usize])> {
        let weights = self.model.parameters().iter().map(|parameter| (&parameter.name, parameter));
        let state = self.state.iter().map(|(name, parameter, _)| (name, *parameter));
        weights.chain(state).map(|(name, parameter)| (&name[..], &parameter.dimensions[..]))
    }

    fn header(&self, checksums: &BTreeMap<&str, String>) -> io::Result<Vec<u8>> {
        let entries = [
            (key::VERSION, FORMAT_VERSION.to_string()),
            (key::SHAPE, serde_json::to_string(self.model.shape())?),
            (key::TOKENIZER, self.tokenizer.definition().into()),
            (key::STEP, self.step.to_string()),
            (key::STARTS_WITH_BOS, self.starts_with_bos.to_string()),
            (key::TENSOR_CHECKSUMS, serde_json::to_string(checksums)?),
        ];
        let mut metadata = HashMap::from(entries.map(|(key, value)| (key.to_string(), value)));
        if let Some(progress) = &self.progress {
            metadata.insert(key::PROGRESS.into(), serde_json::to_string(progress)?);
        }
        metadata.insert(key::CHECKSUM.into(), metadata_checksum(&metadata));
        let tensors = self.tensors().map(|(name, shape)| (name.into(), Dtype::F32, shape.into()));
        let header = safetensors_header(tensors, metadata)?;
        if header.len() as u64 > super::MOST_HEADER_BYTES {
            return Err(io::Error::other("the tokenizer is too large for a safetensors header"));
        }
        Ok(header)
    }
}
