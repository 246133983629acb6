//! Reading a model or a checkpoint, of any format version.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::de::DeserializeOwned;
use sgtula_data::Corpus;
use sgtula_gpt::{Model, Ops, Shape};
use sgtula_store::{LFS_POINTER, is_lfs_pointer};
use sgtula_tokenizer::Tokenizer;

use super::{
    FORMAT_VERSION, MOST_HEADER_BYTES, PIECE_VALUES, Progress, Survey, Trained, key,
    metadata_checksum,
};
use crate::{Error, Settings};

/// An open model or checkpoint. Its description has been checked, and each tensor is when read.
pub struct Saved {
    path: PathBuf,
    file: File,
    index: Metadata,
    first_value: u64,
    description: Description,
}

struct Description {
    shape: Shape,
    tokenizer: Tokenizer,
    step: u64,
    starts_with_bos: bool,
    /// Version 1 has none.
    checksums: Option<HashMap<String, String>>,
    progress: Option<Progress>,
}

impl Saved {
    /// Reads all but the tensors.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |cause| Error::Read { path: path.into(), cause };
        let refused = |reason| refusal(path, reason);
        let mut file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        let mut take = |len| {
            let mut bytes = Vec::new();
            file.by_ref().take(len).read_to_end(&mut bytes).map(|_| bytes).map_err(failed)
        };
        let start = take(8)?;
        let len = start[..].try_into().map_or(u64::MAX, u64::from_le_bytes);
        if len > MOST_HEADER_BYTES.min(size.saturating_sub(8)) {
            return Err(refused(match is_lfs_pointer(&[start, take(24)?].concat()) {
                true => LFS_POINTER.into(),
                false => "it is cut short, or is not a safetensors file".into(),
            }));
        }
        let index: Metadata = serde_json::from_slice(&take(len)?).map_err(|error| {
            refused(format!("it is damaged, or is not a safetensors file ({error})"))
        })?;
        let (first_value, values) = (8 + len, index.data_len() as u64);
        if size - first_value != values {
            let found = size - first_value;
            return Err(refused(format!(
                "it is cut short or damaged: it has {found} bytes of tensors, and should have {values}"
            )));
        }
        let description = Description::of(&index).map_err(refused)?;
        Ok(Self { path: path.into(), file, index, first_value, description })
    }

    /// The model's dimensions.
    pub fn shape(&self) -> &Shape {
        &self.description.shape
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.description.tokenizer
    }

    /// The steps that the model has had, or 0 if the file does not say.
    pub fn step(&self) -> u64 {
        self.description.step
    }

    /// A checkpoint's settings.
    pub fn settings(&self) -> Result<&Settings, Error> {
        Ok(&self.progress()?.settings)
    }

    /// What the caller of [`crate::Trainer::save_checkpoint`] kept there.
    pub fn notes<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let notes = T::deserialize(&self.progress()?.notes);
        notes.map_err(|error| {
            refusal(&self.path, format_args!("another program wrote it ({error})"))
        })
    }

    /// Reads the weights.
    pub fn trained<O: Ops>(&mut self, ops: &mut O) -> Result<Trained<O>, Error> {
        let (tokenizer, starts_with_bos) =
            (self.tokenizer().clone(), self.description.starts_with_bos);
        let model = Model::with_weights(ops, self.shape().clone(), |parameter, values| {
            let name = &parameter.name;
            let is_finite = self.read_tensor(name, &parameter.dimensions, values)?;
            is_finite.ok_or_else(|| refusal(&self.path, format_args!("its {name} is not finite")))
        })?;
        Ok(Trained { model, tokenizer, starts_with_bos })
    }

    /// Refuses settings that differ from the checkpoint's in more than rounding.
    pub fn check_settings(&self, given: &Settings, saved: &Settings) -> Result<(), Error> {
        let (micro_batch_tokens, fold) = (saved.micro_batch_tokens, saved.fold);
        let given = Settings { micro_batch_tokens, fold, ..given.clone() };
        let ([given, saved], mut differences) =
            ([&given, saved].map(Settings::named_values), Vec::new());
        for ((name, given), (_, saved)) in given.into_iter().zip(saved) {
            if given != saved {
                differences.push(format!("{name} {saved}, not {given}"));
            }
        }
        match differences.is_empty() {
            true => Ok(()),
            false => {
                Err(refusal(&self.path, format_args!("its run has {}", differences.join("; "))))
            }
        }
    }

    /// Refuses a corpus that is not the checkpoint's.
    pub fn check_corpus(&self, corpus: &Corpus) -> Result<(), Error> {
        if corpus.tokenizer().definition() != self.tokenizer().definition() {
            return Err(refusal(&self.path, "its run has another tokenizer"));
        }
        match self.progress()?.data.difference(&corpus.fingerprint()) {
            Some(change) => {
                Err(refusal(&self.path, format_args!("its run has other data: {change}")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn progress_of(
        &self,
        settings: &Settings,
        corpus: &Corpus,
    ) -> Result<Progress, Error> {
        self.check_settings(settings, self.settings()?)?;
        self.check_corpus(corpus)?;
        self.progress().cloned()
    }

    fn progress(&self) -> Result<&Progress, Error> {
        let lacks = || refusal(&self.path, "it has only weights, and no state of a run");
        self.description.progress.as_ref().ok_or_else(lacks)
    }

    pub(crate) fn model<O: Ops>(&mut self, ops: &mut O) -> Result<Model<O>, Error> {
        let shape = self.shape().clone();
        Model::with_weights(ops, shape, |parameter, values| {
            self.read_tensor(&parameter.name, &parameter.dimensions, values).map(drop)
        })
    }

    /// Returns whether every value is finite.
    pub(crate) fn read_tensor(
        &mut self,
        name: &str,
        dimensions: &[usize],
        values: &mut [f32],
    ) -> Result<bool, Error> {
        let refused = |reason: String| refusal(&self.path, reason);
        let info = self.index.info(name).ok_or_else(|| refused(format!("it has no {name}")))?;
        if (info.dtype, &info.shape[..]) != (Dtype::F32, dimensions) {
            let (dtype, shape) = (info.dtype, &info.shape);
            return Err(refused(format!("its {name} is {dtype}{shape:?}, not F32{dimensions:?}")));
        }
        let failed = |cause| Error::Read { path: self.path.clone(), cause };
        let start = SeekFrom::Start(self.first_value + info.data_offsets.0 as u64);
        self.file.seek(start).map_err(failed)?;
        let mut survey = Survey::default();
        for piece in values.chunks_mut(PIECE_VALUES) {
            self.file.read_exact(bytemuck::cast_slice_mut(piece)).map_err(failed)?;
            survey.add(piece);
        }
        match &self.description.checksums {
            Some(all) if all.get(name) != Some(&survey.checksum()) => {
                Err(refused(format!("it is damaged: {name} does not match its checksum")))
            }
            _ => Ok(!survey.has_not_finite),
        }
    }
}

impl Description {
    fn of(index: &Metadata) -> Result<Self, String> {
        let metadata =
            index.metadata().as_ref().filter(|metadata| metadata.contains_key(key::VERSION));
        let metadata = metadata.ok_or("it is not a model of sgtula's: it has no format_version")?;
        let version: u32 = parse(metadata, key::VERSION)?;
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(format!(
                "it has format {version}, and this sgtula reads up to {FORMAT_VERSION}"
            ));
        }
        let is_checked = version > 1 || metadata.contains_key(key::CHECKSUM);
        if is_checked && metadata.get(key::CHECKSUM) != Some(&metadata_checksum(metadata)) {
            return Err("it is damaged: its metadata does not match its checksum".into());
        }

        let shape: Shape = parse(metadata, key::SHAPE)?;
        shape.check().map_err(|error| format!("in its config, {error}"))?;
        let definition = metadata.get(key::TOKENIZER).ok_or("it has no tokenizer")?;
        let tokenizer =
            Tokenizer::from_definition(definition).map_err(|error| error.to_string())?;
        if tokenizer.vocabulary() != shape.vocabulary {
            return Err("its tokenizer and its config have different vocabularies".into());
        }
        let progress: Option<Progress> = optional(metadata, key::PROGRESS)?;
        let step = optional(metadata, key::STEP)?.unwrap_or(0);
        let agrees = |Progress { settings, rows_from_bos, .. }: &Progress| {
            settings.check().is_ok()
                && settings.shape == shape
                && step <= settings.steps
                && *rows_from_bos <= settings.tokens()
        };
        if !progress.iter().all(agrees) {
            return Err("its run's settings do not fit its model".into());
        }
        Ok(Self {
            starts_with_bos: optional(metadata, key::STARTS_WITH_BOS)?.unwrap_or(false),
            checksums: optional(metadata, key::TENSOR_CHECKSUMS)?,
            shape,
            tokenizer,
            step,
            progress,
        })
    }
}

fn optional<T: DeserializeOwned>(
    metadata: &HashMap<String, String>,
    key: &str,
) -> Result<Option<T>, String> {
    let value = metadata.get(key).map(|text| serde_json::from_str(text)).transpose();
    value.map_err(|error| format!("its {key} is not valid ({error})"))
}

fn parse<T: DeserializeOwned>(metadata: &HashMap<String, String>, key: &str) -> Result<T, String> {
    optional(metadata, key)?.ok_or_else(|| format!("it has no {key}"))
}

fn refusal(path: &Path, reason: impl Display) -> Error {
    Error::Refused { path: path.into(), reason: reason.to_string() }
}
