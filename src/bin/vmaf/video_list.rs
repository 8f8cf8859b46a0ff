//! The pairs of videos that a command scores, from its flags or from a CSV file, and their division into batches.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use vmaf::ErrorKind;

use vmaf::input::is_pipe;

use crate::platform;

/// The greatest number of distorted videos that are open at once.
const MAX_BATCH_SIZE: usize = 16;
const MAX_CSV_BYTES: u64 = 64 << 20;
const COLUMN_NAMES: [&str; 2] = ["reference", "distorted"];
/// Spreadsheets choose among these by locale.
const DELIMITERS: [u8; 3] = *b",;\t";

#[derive(Clone)]
pub struct VideoPair {
    pub reference: PathBuf,
    pub distorted: PathBuf,
    /// Why its row of the CSV file cannot be scored.
    pub error: Option<vmaf::Error>,
}

impl VideoPair {
    pub fn new(reference: impl Into<PathBuf>, distorted: impl Into<PathBuf>) -> Self {
        Self { reference: reference.into(), distorted: distorted.into(), error: None }
    }
}

/// Returns the indices of the pairs that are scored together. Each batch has one reference.
pub fn divide_into_batches(pairs: &[VideoPair]) -> Vec<Vec<usize>> {
    let (mut ladders, mut ladder_indices) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, pair) in pairs.iter().enumerate().filter(|(_, pair)| pair.error.is_none()) {
        let ladder_index = *ladder_indices.entry(&pair.reference).or_insert_with(|| {
            ladders.push(Vec::new());
            ladders.len() - 1
        });
        ladders[ladder_index].push(index);
    }
    let divide_ladder = |ladder: &Vec<usize>| {
        // A pipe is read once, and its writer may feed the other pipes too.
        let has_pipe =
            ladder.iter().any(|&index| is_pipe(&pairs[index].reference) || is_pipe(&pairs[index].distorted));
        let batch_count = if has_pipe { 1 } else { ladder.len().div_ceil(MAX_BATCH_SIZE) };
        ladder.chunks(ladder.len().div_ceil(batch_count)).map(<[_]>::to_vec).collect::<Vec<_>>()
    };
    ladders.iter().flat_map(divide_ladder).collect()
}

/// Reads the rows below the first that names both columns.
pub fn read_pairs(path: &Path) -> Result<Vec<VideoPair>> {
    let (mut bytes, source) =
        (Vec::new(), if path == "-" { platform::duplicate_stream(io::stdin()) } else { File::open(path) });
    let byte_count = source.and_then(|file| file.take(MAX_CSV_BYTES).read_to_end(&mut bytes));
    if byte_count.with_context(|| format!("cannot read {}", path.display()))? as u64 == MAX_CSV_BYTES {
        bail!(
            "{} is too large for a list of pairs: the limit is {} MiB",
            path.display(),
            MAX_CSV_BYTES >> 20
        );
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let rows = DELIMITERS.iter().find_map(|&delimiter| parse_rows(&text, delimiter).transpose());
    let Some(rows) = rows.transpose().with_context(|| path.display().to_string())? else {
        bail!(
            "{} is not a CSV file with the columns reference and distorted; name them in its first row",
            path.display()
        );
    };
    if rows.is_empty() {
        bail!("{} lists no pairs", path.display());
    }
    let create_pair = |(line, cells): Row| {
        let paths = [0, 1].map(|side| resolve_path(&cells[side], COLUMN_NAMES[side], path));
        let [reference, distorted] = cells;
        match paths {
            [Ok(reference), Ok(distorted)] => VideoPair::new(reference, distorted),
            [Err(reason), _] | [_, Err(reason)] => VideoPair {
                error: Some(ErrorKind::Input.because(format!("{}, line {line}: {reason}", path.display()))),
                ..VideoPair::new(reference, distorted)
            },
        }
    };
    Ok(rows.into_iter().map(create_pair).collect())
}

/// A line number, and the cells of the two columns.
type Row = (u64, [String; 2]);

/// Returns `None` if no row is a header with this `delimiter`.
fn parse_rows(text: &str, delimiter: u8) -> Result<Option<Vec<Row>>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut columns, mut rows) = (None, Vec::new());
    for record in builder.from_reader(text.as_bytes()).records() {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        let find_columns = |name| {
            (0..record.len()).filter(|&column| record[column].eq_ignore_ascii_case(name)).collect::<Vec<_>>()
        };
        match (COLUMN_NAMES.map(find_columns).each_ref().map(Vec::as_slice), columns) {
            ([&[reference], &[distorted]], _) => columns = Some([reference, distorted]),
            ([[_, ..], [_, ..]], _) => bail!("line {line} names the column reference or distorted twice"),
            (_, Some(columns)) => {
                let cells = columns.map(|column| record.get(column).unwrap_or_default().to_owned());
                rows.extend(cells.iter().any(|cell| !cell.is_empty()).then_some((line, cells)));
            }
            (_, None) => {}
        }
    }
    Ok(columns.map(|_| rows))
}

/// A relative path starts from the directory of `list_path` or from the current one, wherever its file exists.
fn resolve_path(cell: &str, column_name: &str, list_path: &Path) -> Result<PathBuf, String> {
    if cell.is_empty() {
        return Err(format!("the column {column_name} is empty"));
    } else if cell.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("{cell} is not UTF-8; save the file as CSV UTF-8"));
    }
    let from_current = PathBuf::from(if cell == "-" { "./-" } else { cell });
    let from_list = list_path.with_file_name("").join(&from_current);
    match [&from_list, &from_current].map(|path| platform::get_file_id(path)) {
        [Some(first), Some(second)] if first != second => Err(format!(
            "{cell} exists both beside the list and in the current directory; give an absolute path"
        )),
        [None, Some(_)] => Ok(from_current),
        _ => Ok(from_list),
    }
}

#[test]
fn a_batch_has_one_reference_and_a_bounded_size() {
    let pairs: Vec<_> =
        (0..400).map(|index| VideoPair::new(["a", "b"][index % 2], index.to_string())).collect();
    let batches = divide_into_batches(&pairs);
    assert!(batches.iter().all(|batch| batch.len() <= MAX_BATCH_SIZE && batch.iter().all(|index| index % 2 == batch[0] % 2)));
    let mut indices = batches.concat();
    indices.sort();
    assert_eq!((batches.len(), indices), (26, (0..400).collect()));
    assert_eq!(divide_into_batches(&vec![VideoPair::new("-", "a"); 40]).len(), 1);
}
