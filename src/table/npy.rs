//! NumPy's `.npy` files.

use std::io::{self, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::half::f16;
use npyz::num_complex::{Complex32, Complex64};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar};

use super::{NPY_SIGNATURE, TOO_LARGE, Table, check_size, excerpt, push_cell};

/// A plain array's header takes 128 bytes. NumPy itself refuses more than this.
const MAX_HEADER_BYTES: usize = 10_000;
const DAMAGED: &str = "the .npy header is damaged: write the file again with numpy.save";
const NOT_PLAIN: &str = "save a plain array of numbers, such as array.astype(float)";

pub fn read(file: impl Read) -> Result<Table> {
    let mut reader = BufReader::new(file);
    let header = read_header(&mut reader)?;
    let (rows, columns) = match *header.shape() {
        [rows] => (rows as usize, 1),
        [rows, columns] => (rows as usize, columns as usize),
        ref shape => bail!("the array has {} dimensions: reshape it to 1 or 2", shape.len()),
    };
    ensure!(rows > 0 && columns > 0, "the array is empty");
    check_size(rows.saturating_mul(columns))?;

    let DType::Plain(element) = header.dtype() else { bail!(NOT_PLAIN) };
    let order = header.order();
    let is_native = header.dtype() == <f64 as AutoSerialize>::default_dtype();
    let file = NpyFile::with_header(header, &mut reader);
    let mut values = match (element.type_char(), element.size_field()) {
        _ if is_native => read_native(&mut reader, rows * columns),
        (TypeChar::Bool, 1) => widen(file, |x: bool| [x.into()]),
        (TypeChar::Int, 1) => widen(file, |x: i8| [x.into()]),
        (TypeChar::Int, 2) => widen(file, |x: i16| [x.into()]),
        (TypeChar::Int, 4) => widen(file, |x: i32| [x.into()]),
        (TypeChar::Int, 8) => widen(file, |x: i64| [x as f64]),
        (TypeChar::Uint, 1) => widen(file, |x: u8| [x.into()]),
        (TypeChar::Uint, 2) => widen(file, |x: u16| [x.into()]),
        (TypeChar::Uint, 4) => widen(file, |x: u32| [x.into()]),
        (TypeChar::Uint, 8) => widen(file, |x: u64| [x as f64]),
        (TypeChar::Float, 2) => widen(file, |x: f16| [x.into()]),
        (TypeChar::Float, 4) => widen(file, |x: f32| [x.into()]),
        (TypeChar::Float, 8) => widen(file, |x: f64| [x]),
        (TypeChar::Complex, 8) => widen(file, |z: Complex32| [z.re.into(), z.im.into()]),
        (TypeChar::Complex, 16) => widen(file, |z: Complex64| [z.re, z.im]),
        (TypeChar::Object, _) => bail!("the array holds Python objects: {NOT_PLAIN}"),
        _ => bail!("the array's dtype is {}: {NOT_PLAIN}", excerpt(&element.to_string())),
    }?;
    for part in &mut values {
        if order == Order::Fortran {
            *part = (0..part.len()).map(|at| part[at % columns * rows + at / columns]).collect();
        }
        if let Some(at) = part.iter().position(|value| !value.is_finite()) {
            let (row, column, value) = (at / columns, at % columns, part[at]);
            bail!("element [{row}, {column}] is {value}: replace it, or remove its row");
        }
    }
    let real = values.remove(0);
    Ok(Table { names: None, rows, columns, real, imaginary: values.pop() })
}

/// `npyz` trusts a header: it allocates whatever length is stated, multiplies the shape unchecked
/// and parses nested brackets in exponential time. So it gets only those that are safe.
fn read_header(reader: &mut impl Read) -> Result<NpyHeader> {
    let mut bytes = Vec::new();
    let mut next = |count: usize| -> Result<Vec<u8>> {
        let mut part = vec![0; count];
        reader.read_exact(&mut part).map_err(describe)?;
        bytes.extend(&part);
        Ok(part)
    };
    let version = next(NPY_SIGNATURE.len() + 2)?[NPY_SIGNATURE.len()];
    let length = next(if version == 1 { 2 } else { 4 })?;
    let length = length.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte));
    ensure!(length <= MAX_HEADER_BYTES, DAMAGED);
    let text = String::from_utf8(next(length)?).ok().context(DAMAGED)?;

    ensure!(!text.contains("[("), "the array has named fields: {NOT_PLAIN}");
    ensure!(text.matches(['{', '(']).count() == 2 && text.matches('[').count() <= 1, DAMAGED);
    let (_, shape) = text.split_once("shape").context(DAMAGED)?;
    let shape = shape.split(['(', ')']).nth(1).context(DAMAGED)?;
    let mut cells = 1_usize;
    for extent in shape.split(',').map(str::trim).filter(|extent| !extent.is_empty()) {
        cells = cells.saturating_mul(extent.parse::<usize>().ok().context(DAMAGED)?.max(1));
    }
    check_size(cells)?;
    NpyHeader::from_reader(bytes.as_slice()).ok().context(DAMAGED)
}

/// The real parts, then any imaginary ones, in the file's order. They grow as they are read, so a
/// header cannot claim memory that the file does not fill.
fn widen<T: Deserialize, const PARTS: usize>(
    file: NpyFile<impl Read>,
    split: impl Fn(T) -> [f64; PARTS],
) -> Result<Vec<Vec<f64>>> {
    let mut parts = vec![Vec::new(); PARTS];
    for element in file.data()? {
        for (part, value) in parts.iter_mut().zip(split(element.map_err(describe)?)) {
            push_cell(part, value)?;
        }
    }
    Ok(parts)
}

/// The usual array needs no conversion. Zeroed memory is not claimed until the file fills it.
fn read_native(reader: &mut impl Read, cells: usize) -> Result<Vec<Vec<f64>>> {
    let mut values = bytemuck::allocation::try_zeroed_vec(cells).ok().context(TOO_LARGE)?;
    reader.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(describe)?;
    Ok(vec![values])
}

fn describe(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("the file is cut short: copy or save it again"),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(dtype: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Table> {
        read(&file(dtype, fortran, shape, data)[..])
    }

    fn file(dtype: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': {dtype}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let length = (header.len() as u16).to_le_bytes();
        [NPY_SIGNATURE, &[1, 0], &length, header.as_bytes(), data].concat()
    }

    #[test]
    fn a_damaged_header_gives_a_whole_table_or_an_error() {
        let sound = file("'<i2'", "True", "(12, 2)", &[1; 48]);
        for at in 0..sound.len() - 48 {
            assert!(read(&sound[..at]).is_err());
            for &byte in b"\0\xff09-,('[cU" {
                let mut damaged = sound.clone();
                damaged[at] = byte;
                if let Ok(Table { rows, columns, real, .. }) = read(&damaged[..]) {
                    assert!(real.len() == rows * columns && real[0] == 257.0, "{at}, {byte}");
                }
            }
        }
    }

    #[test]
    fn reads_each_kind_of_number_in_either_byte_order() {
        for (dtype, data, value) in [
            ("'|b1'", &[1][..], 1.0),
            ("'|i1'", &[0xff], -1.0),
            ("'|u1'", &[0xff], 255.0),
            ("'>u2'", &[1, 2], 258.0),
            ("'<i8'", &(-7_i64).to_le_bytes(), -7.0),
            ("'<f2'", &[0, 0x3e], 1.5),
            ("'>f4'", &0.25_f32.to_be_bytes(), 0.25),
            ("'<f8'", &0.1_f64.to_le_bytes(), 0.1),
        ] {
            let table = array(dtype, "False", "(1,)", data).unwrap();
            assert_eq!((table.real, table.imaginary), (vec![value], None), "{dtype}");
        }
    }

    #[test]
    fn puts_both_parts_of_a_fortran_array_in_rows() {
        let parts = [1, -1, 4, -4, 2, -2, 5, -5, 3, -3, 6, -6_i8];
        let data = parts.map(|part| f32::from(part).to_le_bytes()).concat();
        let table = array("'<c8'", "True", "(2, 3)", &data).unwrap();
        assert_eq!((table.rows, table.columns), (2, 3));
        assert_eq!(table.real, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_eq!(table.imaginary.unwrap(), [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]);
    }

    #[test]
    fn refuses_what_is_not_a_table_of_finite_numbers() {
        let data = [0.0, f64::NAN].map(f64::to_le_bytes).concat();
        let nested = format!("{}1{}", "(".repeat(500), ",)".repeat(500));
        for (dtype, shape, cause) in [
            ("'<f8'", "(1, 2)", "element [0, 1] is NaN"),
            ("'<f8'", "(100000000,)", "cut short"),
            ("'<f8'", "(4294967296, 4294967296)", "limit"),
            ("'<f8'", "(0, 4294967296, 4294967296)", "limit"),
            ("'<f8'", "(-1,)", "damaged"),
            ("'<f8'", &nested, "damaged"),
            ("'<f8'", "(0, 3)", "empty"),
            ("'<f8'", "(1, 1, 2)", "3 dimensions"),
            ("'<f8'", "()", "0 dimensions"),
            ("'|O'", "(2,)", "Python objects"),
            ("'<M8[D]'", "(2,)", "<M8[D]"),
            ("[('a', '<f8')]", "(2,)", "named fields"),
        ] {
            let message = array(dtype, "False", shape, &data).unwrap_err().to_string();
            assert!(message.contains(cause), "{dtype} {shape}: {message}");
        }
        let endless_header = b"\x93NUMPY\x02\x00\xff\xff\xff\xff";
        assert_eq!(read(&endless_header[..]).unwrap_err().to_string(), DAMAGED);
    }
}
