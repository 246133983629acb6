//! The start of a safetensors file. The crate's own writer needs every tensor in memory at once.

use std::collections::HashMap;
use std::io;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

/// What comes before the values of tensors with these names, types and dimensions, which follow
/// in this order. The same arguments give the same bytes.
pub fn safetensors_header(
    tensors: impl IntoIterator<Item = (String, Dtype, Vec<usize>)>,
    metadata: HashMap<String, String>,
) -> io::Result<Vec<u8>> {
    let mut end = 0;
    let tensors = tensors.into_iter().map(|(name, dtype, shape)| {
        let data_offsets = (end, end + shape.iter().product::<usize>() * (dtype.bitsize() / 8));
        end = data_offsets.1;
        (name, TensorInfo { dtype, shape, data_offsets })
    });
    let index = Metadata::new(Some(metadata), tensors.collect()).map_err(io::Error::other)?;
    let mut index = serde_json::to_value(index)?;
    index.sort_all_objects();
    let mut json = serde_json::to_vec(&index)?;
    // Spaces align the values, for readers that map the file.
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}
