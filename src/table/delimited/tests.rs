use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::*;

fn read(text: &str, decimal: Option<DecimalMark>) -> Result<Table> {
    super::read(text, decimal, 3)
}

#[track_caller]
fn assert_refused(text: &str, parts: &[&str]) {
    let message = format!("{:#}", read(text, None).expect_err(text));
    assert!(parts.iter().all(|part| message.contains(part)), "{text:?}: {message}");
}

/// Each text must hold the rows 1.5, -2 and 3, 4000.
#[track_caller]
fn assert_all_read(texts: &[&str], names: Option<[&str; 2]>) {
    let names = names.map(|names| names.map(String::from).to_vec());
    let real = vec![1.5, -2.0, 3.0, 4000.0];
    let expected = Table { names, rows: 2, columns: 2, real, imaginary: None };
    for text in texts {
        let table = read(text, None).unwrap_or_else(|error| panic!("{text:?}: {error:#}"));
        assert_eq!(table, expected, "{text:?}");
    }
}

#[test]
fn separators_and_padding_do_not_change_the_table() {
    let texts = [
        "x,y\n1.5,-2\n3,4000\n",
        "x;y\n1,5;-2\n3;4.000,0\n",
        "x\ty\n1,5\t-2\n3\t4 000\n",
        "x,\ty\n1.5,\t-2\n3,\t4e3\n",
        "sep=:\nx:y\n1.5:-2\n3:4000\n",
        "\"x\",\"y\"\n\"1,5\",\"-2\"\n\"3\",\"4000\"\n",
        " x , \"y\" \n 1.5 , -2 \n3,\"4,000.00\"\n",
        "  x     y\n1.5    -2\n  3  4000\n",
        "\n;;\nx;y;\n\n1,5;-2;\n;;\n3;4000;;\n \n",
        "x,y\n1.5,-2\n\"\"\n3,4000\n",
        ",x,y\n,1.5,-2\n,3,4000\n",
    ];
    assert_all_read(&texts, Some(["x", "y"]));
}

#[test]
fn titles_comments_and_row_labels_are_left_out() {
    let texts = [
        "Trial; March\nx,y\n1.5,-2\n3,4000\n",
        "Trial, March;\n;\nx;y\n1,5;-2\n3;4000\n",
        "Trial, March\n\nx,y\n1.5,-2\n3,4000\n",
        "Year,2024\n,x,y\n0,1.5,-2\n7,3,4000\n",
        "# made today\n# x y\n1.5e+00 -2.0e+00\n3.0e+00 4.0e+03\n# the end\n",
        "# x,y\n1.5,-2\n3,4000\n",
        "Unnamed: 0,x,y\n0,1.5,-2\n1,3,4000\n",
        "\"\",\"x\",\"y\"\n\"Mazda\",1.5,-2\n\"Fiat\",3,4000\n",
        "\"x\" \"y\"\n\"1\" 1.5 -2\n\"2\" 3 4000\n",
    ];
    assert_all_read(&texts, Some(["x", "y"]));
}

#[test]
fn a_grid_needs_no_header() {
    let texts = [
        "1.5,-2\n3,4000\n",
        "An image,\n1.5,-2\n3,4000\n",
        "# 2 2\n1.5 -2\n3 4000\n",
        ",0,1\n0,1.5,-2\n1,3,4000\n",
    ];
    assert_all_read(&texts, None);
}

#[test]
fn names_are_one_printable_line() {
    assert_all_read(&["\"dose,\n\x1bmg\",inf\n1.5,-2\n3,4000\n"], Some(["dose, mg", "inf"]));
}

#[test]
fn one_complex_cell_makes_the_table_complex() {
    let table = read("1 (2-3j)\n4i TRUE\n", None).unwrap();
    assert_eq!(table.real, [1.0, 2.0, 0.0, 1.0]);
    assert_eq!(table.imaginary.unwrap(), [0.0, -3.0, 4.0, 0.0]);
}

#[test]
fn the_flag_settles_what_the_file_cannot() {
    for (text, with_point, with_comma) in [
        ("a;b\n1.234;5\n", &[1.234, 5.0][..], &[1234.0, 5.0][..]),
        ("a,b\n\"1,234\",5\n", &[1234.0, 5.0], &[1.234, 5.0]),
        ("1,5\n2,25\n", &[1.0, 5.0, 2.0, 25.0], &[1.5, 2.25]),
    ] {
        assert_refused(text, &["line", "--decimal point", "--decimal comma"]);
        assert_eq!(read(text, Some(DecimalMark::Point)).unwrap().real, with_point);
        assert_eq!(read(text, Some(DecimalMark::Comma)).unwrap().real, with_comma);
    }
}

#[test]
fn another_cell_can_show_a_decimal_mark_but_not_a_grouping() {
    assert_eq!(read("1,234;5\n6;0,5\n", None).unwrap().real, [1.234, 5.0, 6.0, 0.5]);
    assert_eq!(read("a,b\n1.234,5\n", None).unwrap().real, [1.234, 5.0]);
    assert_eq!(read("a,b\n1,5\n2,25\n", None).unwrap().columns, 2);
    assert_refused("a;b\n0,5;1.234\n", &["line 2, column 2", "1.234 or 1234"]);
    assert_refused("a;b\n0,5;1.5\n", &["line 2, column 2", "one mark"]);
}

#[test]
fn a_bad_cell_is_named_even_in_the_first_row() {
    for (cell, cause) in [
        ("", "missing"),
        ("NA", "missing"),
        ("#DIV/0!", "missing"),
        ("NaN", "not finite"),
        ("1e999", "not finite"),
        ("1+infj", "not finite"),
        ("5%", "plain number"),
        ("male", "not a number"),
    ] {
        let named = format!("a,b\n\n{cell},2.5\n3,4.5\n");
        assert_refused(&named, &["line 3, column 1 (\"a\")", cell, cause]);
        assert_refused(&format!("{cell},2.5\n3,4.5\n"), &["line 1, column 1", cell, cause]);
    }
    assert_refused("y\nNA\n1\n", &["line 2", "missing"]);
    assert_refused("Title\n\"\"\ny\n1\n\"\"\n2\n", &["line 5", "missing"]);
}

#[test]
fn a_doubtful_layout_is_refused() {
    for (text, cause) in [
        ("a,b\n", "no row of numbers"),
        ("#\n\"\"\n", "no row of numbers"),
        ("a,b\n1.5,2\n3\n", "line 3: the row \"3\" ends at column 1"),
        ("a,b\n1.5,2,3\n", "line 2: the row \"1.5,2,3\" ends at column 3"),
        ("a,b\n1.5,2\nSource: us\n", "line 3"),
        ("a,b,a\n1,2,3\n", "column 3: the name \"a\" is used twice"),
        ("a,,c\n1,2,3\n", "column 2: the column has no name"),
        ("a,b\nkg,m\n1.5,2\n", "lines 1 (\"a,b\") and 2 (\"kg,m\")"),
        ("y,2019\n1.5,2\n", "a header has no numbers"),
        ("0,1\n1.5,2\n", "column numbers"),
        ("2019,2020,2021\n1.5,2,3\n", "column numbers"),
        (",y\n0.5,2\n", "line 2, column 1: the column has no name"),
        (",y\n1,2.5\n1,3.5\n", "line 3, column 1: the column has no name"),
        (",y\nA,2.5\nTotal,2.5\n", "summary"),
        ("a,b\n1.1,2\n3.3,4\n5.5,-1\n9.91,5\n\n", "line 5: the last row is the sum"),
        ("\"\"\n1.5\n2.5\n", "line 1, column 1: the value is missing"),
        ("1 2\n# \"open\n3 4\n", "line 2"),
    ] {
        assert_refused(text, &[cause]);
    }
}

#[test]
fn rows_that_add_up_by_chance_are_data() {
    assert_eq!(read("0,0,0\n0,1,0\n0,0,0\n0,1,0\n", None).unwrap().rows, 4);
}

/// If the reader of plain rows takes `text`, the careful one must agree with it.
fn is_read_plainly(text: &str) -> bool {
    let Ok(separator) = separator::find(text, None) else { return false };
    let source = Source { text, separator };
    let Ok(layout) = layout::find(source.rows_from(0)) else { return false };
    let is_taken = |mark| {
        let Some((real, last_start)) = plain::read(source, &layout, mark, 3) else { return false };
        let careful = read_carefully(source, &layout, Notation::Stated(mark));
        assert_eq!(careful.ok(), Some((layout.table(real), last_start)), "{text:?}");
        true
    };
    is_taken(DecimalMark::Point) | is_taken(DecimalMark::Comma)
}

#[test]
fn what_pandas_r_numpy_and_excel_save_is_read_plainly() {
    for text in [
        ",x,y\n0,1.5,-2\n1,3,4e3\n2,5,6\n",
        "\"\",\"x\"\n\"1\",1.5\n\"2\",3\n\"3\",7\n",
        "# x y\n1.5e+00 -2.0e+00\n3.0e+00 4.0e+03\n",
        "Größe;y\n1,5;-2\n3;4000\n\n\n",
    ] {
        assert!(is_read_plainly(text), "{text:?}");
    }
    for text in ["a,b\n1,2\n3,4,5\n6\n", "a,b\n1,2\n3,inf\n", ",a\n1,2\n1,3\n", "a\n1\n\n2\n"] {
        assert!(!is_read_plainly(text), "{text:?}");
    }
}

#[test]
fn any_jumble_is_a_whole_table_or_an_error() {
    const CELLS: &str = "1~2.5~-3~0~4,5~1.234~7e3~a~b~~ ~\"~\"\"~\"1\n\"~# ~#~é~−1~1+2j~(i)~1'000~NA~1e999~\
                         TRUE~Total~Unnamed: 0~sep=~sep=é~sep=\"~\n~\u{a0}~,~;";
    let cells: Vec<_> = CELLS.split('~').collect();
    let (mut random, mut tables, mut plain_tables) = (Pcg32::seed_from_u64(1), 0, 0);
    let mut below = |end: usize| random.next_u32() as usize % end;
    for _ in 0..1500 {
        let (separator, width) = ([",", ";", "\t", " ", "|", ""][below(6)], 1 + below(3));
        let mut text = String::new();
        for at in 1..=width * (1 + below(5)) {
            let choices = [4, 4, cells.len()][below(3)];
            text.extend([cells[below(choices)], if at % width == 0 { "\n" } else { separator }]);
        }
        let decimal = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)][below(3)];
        plain_tables += usize::from(is_read_plainly(&text));
        let Ok(Table { names, rows, columns, real, imaginary }) = read(&text, decimal) else {
            continue;
        };
        let is_whole = |part: &Vec<f64>| {
            part.len() == rows * columns && part.iter().all(|cell| cell.is_finite())
        };
        assert!(!real.is_empty() && is_whole(&real) && imaginary.iter().all(is_whole), "{text:?}");
        assert!(names.is_none_or(|names| names.len() == columns), "{text:?}");
        tables += 1;
    }
    assert!(tables > 150 && plain_tables > 50, "{tables}, {plain_tables}");
}
