//! The optimiser's saved form, which docs/c.md describes.
//!
//! Every unsafe function here needs the caller's buffers to still follow the header's rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::slice;

use bytemuck::bytes_of_mut;
use safetensors::{Dtype, SafeTensors};
use sgtula_stateless::pointer::Array;
use sgtula_stateless::status::*;
use sgtula_store::{Replacement, destination, read_file_at_most, safetensors_header};

use super::group::{Config, Optimizer, Progress};
use crate::check::Role;
use crate::error::{Error, Result};
use crate::tensor::*;

const VERSION_KEY: &str = "sgtula_optimizer";
const VERSION: &str = "1";
const CHECKSUM: &str = "checksum";
/// More than the index takes for one entry.
const INDEX_BYTES: usize = 1024;

const _: () = assert!(cfg!(target_endian = "little"), "safetensors is little-endian");

/// A named piece of the state. Saving and restoring go by the same list.
struct Entry<'a> {
    name: String,
    dtype: Dtype,
    bytes: &'a mut [u8],
}

impl Entry<'_> {
    fn len(&self) -> usize {
        self.bytes.len() / (self.dtype.bitsize() / 8)
    }
}

impl Progress {
    fn entries(&mut self, group: usize) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        macro_rules! list {
            ($dtype:ident, $owner:expr, $($field:ident),*) => {{$(
                let name = format!("{group}.{}", stringify!($field));
                let bytes = bytes_of_mut(&mut $owner.$field);
                entries.push(Entry { name, dtype: Dtype::$dtype, bytes });
            )*}};
        }
        list!(U64, self, steps);
        match &mut self.config {
            Config::TheoPouLa(config) => {
                list!(F64, self, beta1_product);
                list!(F64, config, step_size, threshold, beta1, weight_decay, gradient_scale);
                list!(F64, config, inverse_temperature, earlier_beta1_product);
                list!(U64, config, seed, stream, offset);
            }
            Config::AdamW(config) => {
                list!(F64, config, step_size, beta1, beta2, epsilon, weight_decay, gradient_scale);
                list!(U64, config, seed, stream, offset);
            }
        }
        entries
    }
}

impl Optimizer {
    fn progress(&self) -> Vec<Progress> {
        self.groups.iter().map(|group| group.progress).collect()
    }

    unsafe fn buffers(&mut self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for (group, tensors) in self.groups.iter().map(|group| &group.tensors).enumerate() {
            for (index, tensor) in tensors.iter().enumerate().filter(|(_, t)| t.length > 0) {
                for role in [Role::Momentum, Role::Variance, Role::Scales, Role::Master] {
                    let span = tensor.span(role);
                    let dtype = match span.format {
                        _ if span.data.is_null() => continue,
                        SGTULA_FORMAT_F32 => Dtype::F32,
                        SGTULA_FORMAT_F64 => Dtype::F64,
                        SGTULA_FORMAT_BF16 => Dtype::BF16,
                        _ => Dtype::U8,
                    };
                    // SAFETY: the buffers were checked, and none overlaps another.
                    let bytes = unsafe { slice::from_raw_parts_mut(span.data.cast(), span.size()) };
                    let name = format!("{group}.{index}.{}", role.name());
                    entries.push(Entry { name, dtype, bytes });
                }
            }
        }
        entries
    }

    /// Hands `write` the index and then each buffer as it is, so that saving needs no second copy.
    pub unsafe fn save(&mut self, mut write: impl FnMut(&[u8]) -> Result) -> Result {
        let mut progress = self.progress();
        let mut entries = scalars(&mut progress);
        // SAFETY: as the caller vouches.
        entries.extend(unsafe { self.buffers() });
        let mut checksum = checksum(entries.iter().map(|entry| (&*entry.name, &*entry.bytes)));
        entries.push(Entry { name: CHECKSUM.into(), dtype: Dtype::U32, bytes: &mut checksum });

        // The widest first, which aligns them all.
        entries.sort_by_key(|entry| Reverse(entry.dtype.bitsize()));
        let tensors =
            entries.iter().map(|entry| (entry.name.clone(), entry.dtype, vec![entry.len()]));
        let header =
            safetensors_header(tensors, HashMap::from([(VERSION_KEY.into(), VERSION.into())]));
        write(&header.map_err(|error| Error::new(SGTULA_ERROR_INTERNAL, error))?)?;
        entries.iter().try_for_each(|entry| write(entry.bytes))
    }

    pub unsafe fn restore(&mut self, bytes: &[u8]) -> Result {
        let extent = Array::new("bytes", bytes.as_ptr(), bytes.len())?.extent(false);
        self.footprint.check_apart_from("bytes", extent)?;
        let saved = open(bytes)?;
        let mut progress = self.progress();
        // SAFETY: as the caller vouches.
        let (scalars, buffers) = (scalars(&mut progress), unsafe { self.buffers() });
        let sources = scalars.iter().chain(&buffers).map(|entry| source(&saved, entry));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        if saved.len() > sources.len() + 1 {
            return Err(refusal(
                "it has more groups, tensors or master weights than the optimiser",
            ));
        }

        // The scalars are copies, so nothing has changed until they too have passed.
        let (scalar_sources, buffer_sources) = sources.split_at(scalars.len());
        fill(scalars, scalar_sources);
        if progress.iter().any(|progress| progress.checked().is_err()) {
            return Err(refusal("it has settings that are out of range"));
        }
        fill(buffers, buffer_sources);
        self.groups.iter_mut().zip(progress).for_each(|(group, saved)| group.progress = saved);
        Ok(())
    }

    pub unsafe fn save_file(&mut self, path: &Path) -> Result {
        let failed = |cause| file_error("write", path, cause);
        let mut file =
            destination(path).and_then(|path| Replacement::begin(&path)).map_err(failed)?;
        // SAFETY: as the caller vouches.
        unsafe { self.save(|bytes| file.write_all(bytes).map_err(failed)) }?;
        file.commit().map_err(failed)
    }

    pub unsafe fn restore_file(&mut self, path: &Path) -> Result {
        let mut progress = self.progress();
        // SAFETY: as the caller vouches.
        let entries = scalars(&mut progress).into_iter().chain(unsafe { self.buffers() });
        let most = entries.fold(1 << 20, |sum, entry| sum + INDEX_BYTES + entry.bytes.len());
        let read = read_file_at_most(path, most as u64);
        let restored = match read.map_err(|error| file_error("read", path, error))? {
            // SAFETY: as the caller vouches.
            Some(bytes) => unsafe { self.restore(&bytes) },
            None => Err(refusal("it is larger than this optimiser's state")),
        };
        restored.map_err(|error| error.within(format_args!("{path:?}")))
    }
}

fn scalars(progress: &mut [Progress]) -> Vec<Entry<'_>> {
    progress.iter_mut().enumerate().flat_map(|(group, progress)| progress.entries(group)).collect()
}

/// Of every other tensor's bytes, in the order of their names.
fn checksum<'a>(tensors: impl Iterator<Item = (&'a str, &'a [u8])>) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    let sorted: BTreeMap<_, _> = tensors.filter(|&(name, _)| name != CHECKSUM).collect();
    sorted.values().for_each(|bytes| hasher.update(bytes));
    hasher.finalize().to_le_bytes()
}

fn open(bytes: &[u8]) -> Result<SafeTensors<'_>> {
    let unreadable = |error| refusal(format_args!("it is cut short or not safetensors ({error})"));
    let (_, index) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
    let version = index.metadata().as_ref().and_then(|metadata| metadata.get(VERSION_KEY));
    let version = version.ok_or_else(|| refusal("it is not the state of an sgtula optimiser"))?;
    if version != VERSION {
        return Err(refusal(format_args!(
            "it has format {version:?}, and this sgtula reads {VERSION}"
        )));
    }
    let saved = SafeTensors::deserialize(bytes).map_err(unreadable)?;
    let found = checksum(saved.iter().map(|(name, view)| (name, view.data())));
    match saved.tensor(CHECKSUM).is_ok_and(|stored| stored.data() == found) {
        true => Ok(saved),
        false => Err(refusal("it is damaged: its checksum does not match")),
    }
}

fn source<'a>(saved: &SafeTensors<'a>, entry: &Entry) -> Result<&'a [u8]> {
    let (name, dtype, len) = (&entry.name, entry.dtype, entry.len());
    let view = saved.tensor(name).map_err(|_| refusal(format_args!("it has no {name}")))?;
    match (view.dtype(), view.shape()) {
        found if found == (dtype, &[len]) => Ok(view.data()),
        (saved_dtype, shape) => Err(refusal(format_args!(
            "its {name} is {saved_dtype}{shape:?}, and the optimiser's is {dtype}[{len}]"
        ))),
    }
}

fn fill(entries: Vec<Entry>, sources: &[&[u8]]) {
    entries.into_iter().zip(sources).for_each(|(entry, bytes)| entry.bytes.copy_from_slice(bytes));
}

fn refusal(reason: impl Display) -> Error {
    Error::new(SGTULA_ERROR_SAVED_STATE, reason).within("cannot restore the saved state")
}

fn file_error(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::new(SGTULA_ERROR_FILE, format_args!("cannot {action} {path:?}: {cause}"))
}
