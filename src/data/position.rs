//! An iterator's saved position, and its versioned text form.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use crate::base::{Error, ErrorKind, Result};

const HEADING: &str = "tracewright dataset position, version ";
/// Version 1 has the same fields, but counts the elements of a run whose shards and inner datasets share random numbers.
pub(super) const VERSION: u32 = 2;

/// How far an iterator has come: made by [`Iter::position`](super::Iter::position), and used by
/// [`Dataset::resume`](super::Dataset::resume). `to_string` and `parse` store it as a few lines of versioned text.
///
/// ```
/// use tracewright::prelude::*;
///
/// let data = Dataset::from_iter(["a", "b", "c"]);
/// let mut iter = data.iter();
/// iter.next();
/// let saved = iter.position().to_string();
/// assert_eq!(data.resume(&saved.parse()?)?.next().unwrap()?, "b");
/// # tracewright::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Position {
    pub(super) version: u32,
    pub(super) pipeline: String,
    pub(super) delivered: usize,
    pub(super) overtaken: bool,
    pub(super) lengths: PassLengths,
}

impl Position {
    /// The number of items that the iterator had given, failed elements included.
    pub fn delivered(&self) -> usize {
        self.delivered
    }

    fn body(&self) -> String {
        let Self { pipeline, delivered, overtaken, lengths, .. } = self;
        let passes: Vec<_> = lengths.runs.iter().map(|(passes, len)| format!("{passes}x{len}")).collect();
        let passes = passes.join(" ");
        format!("pipeline: {pipeline}\ndelivered: {delivered}\novertaken: {overtaken}\npasses: [{passes}]\n")
    }

    fn checksum(&self) -> String {
        // The version decides which elements follow, so altering it must show too.
        let text = if self.version == 1 { self.body() } else { format!("{}\n{}", self.version, self.body()) };
        Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn parse_body<'a>(version: u32, mut lines: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut field = |name: &str| lines.next()?.strip_prefix(name)?.strip_prefix(": ");
        let run = |run: &str| run.split_once('x').and_then(|(passes, len)| passes.parse().ok().zip(len.parse().ok()));
        let position = Self {
            version,
            pipeline: field("pipeline")?.into(),
            delivered: field("delivered")?.parse().ok()?,
            overtaken: field("overtaken")?.parse().ok()?,
            lengths: PassLengths {
                runs: field("passes")?.trim_matches(['[', ']']).split_whitespace().map(run).collect::<Option<_>>()?,
            },
        };
        (field("checksum")? == position.checksum()).then_some(position)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}{}\n{}checksum: {}", self.version, self.body(), self.checksum())
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::new(ErrorKind::Data, format!("cannot read a dataset position: {why}"));
        let mut lines = text.lines();
        match lines.next().and_then(|line| line.strip_prefix(HEADING)?.parse::<u32>().ok()) {
            Some(version @ 1..=VERSION) => Self::parse_body(version, lines)
                .ok_or_else(|| refuse(&format!("its text, of format version {version}, is cut short or altered"))),
            Some(version) => {
                Err(refuse(&format!("it has format version {version}, and this build reads 1 to {VERSION}"))
                    .help("use a version of tracewright as new as the one that saved it"))
            }
            None => Err(refuse(&format!("the text does not start with {HEADING:?}"))),
        }
    }
}

/// The lengths of the first passes of a `repeat`.
#[derive(Clone, Debug, Default)]
pub(super) struct PassLengths {
    /// Runs of (number of passes, length of each).
    runs: Vec<(usize, usize)>,
}

impl PassLengths {
    /// Notes the length of the first pass that is not yet known.
    pub fn push(&mut self, len: usize) {
        match self.runs.last_mut() {
            Some((passes, last)) if *last == len => *passes = passes.saturating_add(1),
            _ => self.runs.push((1, len)),
        }
    }

    /// Keeps the leading passes that fit in `count` elements, and returns how many passes and elements those are.
    pub fn keep_within(&mut self, count: usize) -> (usize, usize) {
        let mut passes = 0usize;
        let mut elements = 0;
        for (run, len) in std::mem::take(&mut self.runs) {
            let kept = (count - elements).checked_div(len).map_or(run, |fit| fit.min(run));
            (passes, elements) = (passes.saturating_add(kept), elements + kept * len);
            self.runs.extend((kept > 0).then_some((kept, len)));
            if kept < run {
                break;
            }
        }
        (passes, elements)
    }
}
