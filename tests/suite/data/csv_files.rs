//! CSV and text files, clean and as people save them.

use tracewright::data::{Csv, Record, Vocabulary, csv, lines};

use super::*;

const CLEAN: &str = "name,size,kind\nAda,1.5,x\n\"Zoë, Jr\",NA,y\nCy,-20,x\n";

fn table(records: &Dataset<Record>) -> Vec<(String, Option<f32>)> {
    all(records).iter().map(|row| (row.get("name").unwrap().unwrap(), row.get("size").unwrap())).collect()
}

fn clean_table() -> Vec<(String, Option<f32>)> {
    vec![("Ada".into(), Some(1.5)), ("Zoë, Jr".into(), None), ("Cy".into(), Some(-20.0))]
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The first error from reading the rows of `text` and their `size` column.
fn refusal(text: impl AsRef<[u8]>) -> String {
    first_error(&csv(file(".csv", text).path()).try_map_host(|row| row.get::<f32>("size")))
}

#[test]
fn files_as_spreadsheets_save_them_read_as_the_clean_one() {
    let variants = [
        CLEAN.into(),
        gzip(CLEAN),
        [gzip(&CLEAN[..20]), gzip(&CLEAN[20..])].concat(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16(&format!("\u{feff}{CLEAN}")),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        format!("\n,,\n{} , ,\n,,\n", CLEAN.replace('\n', "\n\n \t\n")).into(),
        [gzip(CLEAN), vec![0; 70_000]].concat(),
        [gzip(&CLEAN[..20]), vec![0; 5], gzip(&CLEAN[20..])].concat(),
        "\"name\",\"size\"\n1,Ada,1.5\n2,\"Zoë, Jr\",NA\n3,Cy,-20".into(),
        "name;size\nAda;1.500\nZoë, Jr;\nCy;-20.0".into(),
        CLEAN.replace('\n', ",,\n").into(),
        " name , size ,kind\n Ada\t, 1.5 , x\n  \"Zoë, Jr\"  , NA,y \nCy, \"-20\",x\n".into(),
        "name;size\nAda;1.5\nZoë, Jr;\nCy;-20".into(),
        "\"name\"\t\"size\"\nAda\t1.5\nZoë, Jr\t\nCy\t-20".into(),
        "name,size\nAda,1.5,\n\"Zoë, Jr\",,\nCy,-20,".into(),
        "sep=;\nname;size;kind\nAda;1.5;x\nZoë, Jr;;y\nCy;-2E+01;x\n".into(),
    ];
    for text in variants {
        assert_eq!(table(&csv(file(".csv", &text).path())), clean_table(), "{:?}", String::from_utf8_lossy(&text));
    }
    assert_eq!(
        table(&csv(file(".tsv.gz", gzip("name\tsize\ta,b\nAda\t1.5\t\nZoë, Jr\t\t\nCy\t-20\t")).path())),
        clean_table()
    );
}

#[test]
fn what_could_be_misread_names_the_option_that_reads_it() {
    type Case = (Vec<u8>, &'static str, fn(Csv) -> Csv);
    let cases: [Case; 13] = [
        ("name;size;a,b\nAda;1.5;\nZoë, Jr;;\nCy;-20;".into(), "delimiter(';')", |file| file.delimiter(';')),
        ("name;size\nAda;1.500\nZoë, Jr;\nCy;-20".into(), "decimal('.')", |file| file.decimal('.')),
        (CLEAN.replace("1.5", "\"1,5\"").into(), "decimal(',')", |file| file.decimal(',')),
        (CLEAN.replace("NA", "?").into(), "Csv::missing", |file| file.missing(&["?"])),
        (format!("Sizes\n\n{CLEAN}").into(), "skip_lines", |file| file.skip_lines(1)),
        (format!("Sizes,,\n{CLEAN}").into(), "skip_lines", |file| file.skip_lines(1)),
        (CLEAN.chars().map(|c| c as u8).collect(), "windows-1252", |file| file.encoding("windows-1252")),
        (format!("# Sizes\n{CLEAN} # The end, at last\n").into(), "comment('#')", |file| file.comment('#')),
        (format!("# Sizes, in m, by kind, too\n{CLEAN}").into(), "comment('#')", |file| file.comment('#')),
        (CLEAN.replace("Cy", "#Bo,x,y\nCy").into(), "comment('#')", |file| file.comment('#')),
        ("  name   size\n  Ada\t 1.5 \n\"Zoë, Jr\"  NA\nCy  -20\n".into(), "aligned(true)", |file| file.aligned(true)),
        ("\"name\" \"size\"\n\"1\" Ada 1.5\n\"2\" \"Zoë, Jr\" NA\n\"3\" Cy -20".into(), "aligned(true)", |file| {
            file.aligned(true)
        }),
        (utf16(CLEAN), "utf-16le", |file| file.encoding("utf-16le")),
    ];
    for (text, option, set) in cases {
        assert_mentions(refusal(&text), &[option]);
        assert_eq!(table(&set(Csv::new(file(".csv", &text).path())).records()), clean_table(), "{option}");
    }
    assert_mentions(refusal("1,2\n3,4\n"), &["header(false)"]);
    assert_mentions(first_error(&Csv::new(file("", "1,a\n2,b\n").path()).tensors([0], DType::F32)), &["header(false)"]);
    assert_mentions(refusal("size,note\n1,a\n2,5,\n"), &["line 3", "has 3 cells"]);
    assert_mentions(refusal("size,size\n3,4\n"), &["several columns are named \"size\""]);
    assert_mentions(refusal("name,weight\na,4\n"), &["no column \"size\" among \"name\", \"weight\""]);
    assert_mentions(refusal(""), &["empty"]);
}

#[test]
fn beside_decimal_commas_a_point_is_refused_in_numbers_only() {
    let file = file(".csv", "a;b\n1.234;1,5\n");
    let row = all(&Csv::new(file.path()).delimiter(';').decimal(',').records()).remove(0);
    assert_mentions(row.get::<f64>("a").unwrap_err(), &["cannot read \"1.234\" as f64"]);
    assert_eq!((row.get("b").unwrap(), row.get("b").unwrap()), (Some(1.5), Some("1,5".to_owned())));
}

#[test]
fn quotes_keep_spaces_line_endings_and_quotes() {
    let file = file(".csv", "a,b\n\" x \",\"1\r\n\r\n\"\"2\"\"\"\n5\" tall,TRUE\n");
    let rows = all(&csv(file.path()));
    assert_eq!(rows[0].cells().collect::<Vec<_>>(), [" x ", "1\r\n\r\n\"2\""]);
    assert_eq!(
        (rows[1].line(), rows[1].get(0).unwrap(), rows[1].get("b").unwrap()),
        (5, Some("5\" tall".to_owned()), Some(true))
    );
}

#[test]
fn a_bad_row_names_its_place_and_the_next_rows_follow() {
    let file = file(".csv", b"a,b\n1,2\n3\n4,5,6\n7,x\n\"8\"8\",9\n1,\xff\n1,300\n1,\n1,2.5\n10,11.0\n");
    let data = Csv::new(file.path()).tensors(["b", "a"], DType::U8);
    assert_eq!(batches(&data.skip_errors()), [[2, 1], [11, 10]]);
    let errors: Vec<_> = data.iter().filter_map(Result::err).collect();
    let causes = [
        "line 3: the row has only 1 of 2 cells",
        "line 4: the row has 3 cells",
        "line 5, column \"b\": cannot read \"x\" as u8",
        "line 6, column \"a\": text follows the closing quote",
        "line 7, column \"b\": the text is not UTF-8",
        "line 8, column \"b\": cannot read \"300\" as u8",
        "line 9, column \"b\": the cell is missing",
        "line 10, column \"b\": cannot read \"2.5\" as u8",
    ];
    assert_eq!(errors.len(), causes.len());
    errors
        .iter()
        .zip(causes)
        .for_each(|(error, cause)| assert_mentions(error, &[file.path().to_str().unwrap(), cause]));
}

#[test]
fn columns_go_to_tensors_with_fills_and_ids() {
    let clean = file(".csv", CLEAN);
    let options = Csv::new(clean.path()).fill_missing(9.0);
    let kinds = options.vocabulary("kind").unwrap();
    assert_eq!(kinds.tokens().collect::<Vec<_>>(), ["x", "y"]);
    let data = options.clone().ids(2, &kinds).tensors(["size", "kind"], DType::F32).batch(8);
    assert_eq!(all(&data)[0].to_vec::<f32>().unwrap(), [1.5, 0., 9., 1., -20., 0.]);
    let partial = options.ids("kind", &Vocabulary::from_iter(["x"])).tensors([2], DType::I32);
    assert_mentions(first_error(&partial), &["line 3", "\"y\" is not in the vocabulary"]);

    let bare = file(".csv", "9007199254740993,2\n3,4\n");
    assert_eq!(
        batches(&Csv::new(bare.path()).header(false).tensors(0..2, DType::I64)),
        [[9007199254740993, 2], [3, 4]]
    );
}

#[test]
fn a_truncated_or_missing_file_is_never_a_short_dataset() {
    let packed = gzip(CLEAN);
    for len in 0..packed.len() {
        let cut = file(".csv.gz", &packed[..len]);
        assert_mentions(first_error(&csv(cut.path()).skip_errors().chunks(10)), &["truncated"]);
        assert_mentions(first_error(&lines(cut.path()).skip_errors()), &["truncated"]);
    }
    assert_mentions(refusal("size,b\n1,\"open\n2,3\n"), &["line 2", "never closed"]);
    let items: Vec<_> = csv("absent.csv").repeat(usize::MAX).skip_errors().iter().collect();
    assert!(
        matches!(&items[..], [Err(error)] if error.kind() == ErrorKind::Io && error.to_string().contains("absent.csv"))
    );
}

#[test]
fn lines_lose_only_their_endings() {
    let text = "\u{feff}one\r\n\n two \rlast";
    for contents in [text.into(), gzip(text), utf16(text)] {
        assert_eq!(all(&lines(file(".txt", contents).path())), ["one", "", " two ", "last"]);
    }
    let bad = file(".txt", b"a\n\xff\nb\n");
    assert_mentions(first_error(&lines(bad.path())), &["line 2", "not UTF-8"]);
    assert_eq!(all(&lines(bad.path()).skip_errors()), ["a", "b"]);
}

#[test]
fn lines_and_rows_past_the_limits_are_refused() {
    assert_mentions(first_error(&lines(file(".txt", vec![b'x'; 65 << 20]).path())), &["line 1", "limit of 64 MiB"]);
    assert_mentions(refusal(format!("size,b\n{}", ",".repeat(1_000_001))), &["line 2", "limit of 1000000"]);
}

#[test]
fn a_position_follows_a_moved_file_but_not_a_changed_one() {
    let [first, moved, changed] = ["a\nb\n", "a\nb\n", "a\nb\nc\n"].map(|text| file(".txt", text));
    let mut iter = lines(first.path()).iter();
    iter.next();
    assert_eq!(lines(moved.path()).resume(&iter.position()).unwrap().next().unwrap().unwrap(), "b");
    assert_mentions(lines(changed.path()).resume(&iter.position()).unwrap_err(), &["4 bytes", "6 bytes"]);
}

fn numbers_of(file: &Csv, columns: &[&str]) -> Vec<f32> {
    all(&file.tensors(columns, DType::F32)).iter().flat_map(|row| row.to_vec::<f32>().unwrap()).collect()
}

#[test]
fn every_usual_mark_is_a_missing_number_but_may_be_a_word() {
    let file = file(".csv", "a\nNaN\nnan\nNone\nn/a\n<NA>\nNA\n\"\"\n?\n2\n");
    let options = Csv::new(file.path()).missing(&["?"]);
    assert_eq!(numbers_of(&options.clone().fill_missing(7.0), &["a"]), [7., 7., 7., 7., 7., 7., 7., 7., 2.]);
    let rows = all(&options.records());
    assert!(rows[..8].iter().all(|row| row.get::<f64>(0).unwrap().is_none() && row.get::<bool>(0).unwrap().is_none()));
    assert_eq!(rows[2].get::<String>(0).unwrap().unwrap(), "None");
    assert_eq!(Csv::new(file.path()).vocabulary(0).unwrap().len(), 7);
}

#[test]
fn a_row_of_delimiters_has_missing_cells_unless_it_is_at_the_end() {
    for text in ["a,b\n1,2\n,\n\n,\n3,4\n,\n,\n".to_owned(), "a\tb\n1\t2\n\t\n\n\t\n3\t4\n\t\n".to_owned()] {
        let file = file("", text);
        assert_eq!(numbers_of(&Csv::new(file.path()).fill_missing(0.0), &["a", "b"]), [1., 2., 0., 0., 0., 0., 3., 4.]);
        assert_eq!(Vec::from_iter(all(&csv(file.path())).iter().map(Record::line)), [2, 3, 5, 6]);
    }
}

#[test]
fn the_other_numbers_settle_a_decimal_mark_and_a_doubt_cannot_be_skipped() {
    let settled = file(".csv", "a;b\n1.001;11\n0.9978;7.4\n");
    assert_eq!(numbers_of(&Csv::new(settled.path()), &["a"]), [1.001, 0.9978]);
    for (text, option) in [
        ("a;b\n2;3\n1.001;11\n", "decimal('.')"),
        ("a;b\n2;3,5\n1.001;1.5\n", "decimal('.')"),
        ("a\tb\n950\t2,5\n1.234\t1,5\n", "decimal('.')"),
        ("a;b\n2;3\n1,5;11\n", "decimal(',')"),
        ("c;b\n2;3\n", "no column \"a\""),
    ] {
        let file = file(".csv", text);
        assert_mentions(first_error(&Csv::new(file.path()).tensors(["a"], DType::F32).skip_errors()), &[option]);
        assert_mentions(
            first_error(&csv(file.path()).try_map_host(|row| row.get::<f32>("a")).skip_errors()),
            &[option],
        );
    }
    let with_a_slip = file(".csv", "a;b\n0.5;2.5\n1,5;1\n");
    assert_eq!(all(&Csv::new(with_a_slip.path()).tensors(["a"], DType::F32).skip_errors()).len(), 1);
}

#[test]
fn a_quote_between_tabs_never_merges_rows_silently() {
    let texts =
        |options: Csv| Vec::from_iter(all(&options.records()).iter().map(|row| row.get::<String>(1).unwrap().unwrap()));
    for cells in [["\"So", "it", "goes\""], ["\"So\" it", "goes", "on"], ["\"So", "it", "goes"]] {
        let file = file(".tsv", format!("id\ttext\n1\t{}\n2\t{}\n3\t{}\n", cells[0], cells[1], cells[2]));
        assert_mentions(first_error(&csv(file.path()).skip_errors()), &["line 2", "quoting(false)"]);
        assert_eq!(texts(Csv::new(file.path()).quoting(false)), cells);
    }
    assert_eq!(texts(Csv::new(file(".tsv", "id\ttext\n1\t\"two\nlines\"\n").path())), ["two\nlines"]);
    assert_eq!(texts(Csv::new(file(".tsv", "id\ttext\n1\t\"a\n\tb\"\n").path()).quoting(true)), ["a\n\tb"]);
}

#[test]
fn row_names_are_told_from_a_stray_delimiter() {
    let named = file(".csv", "a,b\nx,1,2\ny,3,4\n");
    assert_eq!(numbers_of(&Csv::new(named.path()), &["a", "b"]), [1., 2., 3., 4.]);
    assert_eq!(all(&csv(named.path()))[1].get::<String>(0).unwrap().unwrap(), "y");
    for text in ["size,b\n1,5,2\n3,4\n", "size,b\nx,5,2\nx,7,4\n", "size,b\n1,2,50\n2,3,75\n", "size\tb\n0.5\t1\t0\n"] {
        assert_mentions(refusal(text), &["line 2", "has 3 cells", "row_names(true)"]);
    }
    assert_eq!(numbers_of(&Csv::new(file(".csv", "a,b\n1,2,50\n").path()).row_names(true), &["a"]), [2.]);
    assert_mentions(first_error(&Csv::new(named.path()).row_names(false).records()), &["has 3 cells"]);
}

#[test]
fn a_run_of_spaces_never_shifts_columns() {
    let file = file(".txt", " 1  2\n 3  4\n");
    let options = Csv::new(file.path()).header(false);
    for unsettled in [options.clone(), options.clone().delimiter(' ')] {
        assert_mentions(first_error(&unsettled.tensors([0], DType::I32).skip_errors()), &["aligned(true)"]);
    }
    assert_eq!(batches(&options.clone().aligned(true).tensors(0..2, DType::I32)), [[1, 2], [3, 4]]);
    assert_eq!(
        all(&options.delimiter(' ').aligned(false).records())[0].cells().collect::<Vec<_>>(),
        ["", "1", "", "2"]
    );
}

#[test]
fn booleans_are_read_in_any_spelling_and_as_any_number() {
    let file = file(".csv", "a\nTrue\nFALSE\nT\nF\ntrue\n0\n1\n");
    let expected = [true, false, true, false, true, false, true];
    for options in [Csv::new(file.path()), Csv::new(file.path()).decimal(',')] {
        for dtype in [DType::Bool, DType::U8, DType::F32] {
            assert_eq!(
                all(&options.tensors([0], dtype).batch(9))[0].cast(DType::Bool).to_vec::<bool>().unwrap(),
                expected
            );
        }
        for (row, flag) in all(&options.records()).iter().zip(expected) {
            assert_eq!((row.get(0).unwrap(), row.get(0).unwrap()), (Some(flag), Some(i32::from(flag))));
        }
    }
    assert!(all(&csv(file.path()))[0].get::<char>(0).is_err());
}

#[test]
fn text_that_is_invalid_in_any_encoding_is_a_failed_element() {
    let lone_surrogate = [utf16("\u{feff}a\n\u{fffd}\n"), vec![0, 0xd8], utf16("x\nb\n"), vec![7]].concat();
    let items = Vec::from_iter(lines(file(".txt", lone_surrogate).path()).iter());
    let [Ok(_), Ok(replacement), Err(surrogate), Ok(_), Err(cut)] = &items[..] else { panic!("{items:?}") };
    assert_eq!(replacement, "\u{fffd}");
    assert_mentions(surrogate, &["line 3", "not UTF-16LE"]);
    assert_mentions(cut, &["line 5"]);
    let file = file(".csv", b"a,b\n\x82\xa0,1\n\x82,2\nc,3\n");
    let rows = Csv::new(file.path()).encoding("shift_jis").records().try_map_host(|row| row.get::<String>("a"));
    assert_mentions(first_error(&rows), &["line 3", "not Shift_JIS"]);
    assert_eq!(all(&rows.skip_errors()), [Some("あ".into()), Some("c".into())]);
}

#[test]
fn a_position_of_version_1_counts_rows_as_that_version_read_them() {
    let file = file(".csv", "a,b\n1,1\n,\nT,0\n2,2\n3,3\n");
    let data = Csv::new(file.path()).fill_missing(0.0).tensors(["a"], DType::I32).skip_errors();
    assert_eq!(numbers(&data), [1, 0, 1, 2, 3]);
    let rest = data.resume(&include_str!("stored/position-v1-csv.txt").parse().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(rest.map(|row| number(&row.unwrap()))), [3]);
}
