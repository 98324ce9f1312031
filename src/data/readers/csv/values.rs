//! How people write numbers, booleans and the lack of them.

use std::str::FromStr;

const MISSING_NUMBERS: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "+nan", "none", "null"];

/// Whether a cell is a number, with either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
}

pub(super) fn is_missing_number(text: &str) -> bool {
    !text.ends_with(|c: char| c.is_ascii_digit()) && MISSING_NUMBERS.iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

/// Whether `T` is a number or a boolean, as opposed to a type that takes any text or names of its own.
pub(super) fn is_numeric<T: FromStr>() -> bool {
    ("01".parse::<T>().is_ok() || "true".parse::<T>().is_ok()) && "x?".parse::<T>().is_err()
}

/// Whether `T` takes a decimal point. One that takes any text, as `String` does, is given a cell as it is.
pub(super) fn is_decimal<T: FromStr>() -> bool {
    "0.5".parse::<T>().is_ok() && "0,5".parse::<T>().is_err()
}

/// A truth value as spreadsheets, Python or R write it, as a `bool` or a number.
pub(super) fn boolean<T: FromStr>(text: &str) -> Option<T> {
    let is = |word: &str, short: [&str; 2]| text.eq_ignore_ascii_case(word) || short.contains(&text);
    let [word, number] = match () {
        _ if is("true", ["T", "1"]) => ["true", "01"],
        _ if is("false", ["F", "0"]) => ["false", "00"],
        _ => return None,
    };
    word.parse().or_else(|_| number.parse()).ok()
}

/// Whether the `mark` in a number may separate thousands: that of 1.234 may, but not those of 1.23 and 0.123.
pub(super) fn may_mark_thousands(mark: char, number: &str) -> bool {
    number.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && rest.len() == 3
            && rest.bytes().all(|c| c.is_ascii_digit())
    })
}
