//! Reads the scores of a JSON or XML report of vmaf or libvmaf, in time and memory linear in its size.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::path::Path;

use quick_xml::events::{BytesStart, Event};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

use super::unescape_name;
use crate::ErrorKind;
use crate::error::{Error, Result, fail};

/// Far above a report of every feature for a day of video, and far below most videos given by mistake.
const MAX_FILE_BYTES: u64 = 8 << 30;
/// Bounds the cost of looking up a key in a merged [`Report`](super::Report), which is a linear search.
const MAX_KEY_COUNT: usize = 4096;
const MALFORMED_MESSAGE: &str = "damaged or invalid JSON or XML report";

/// The scores of a report file, in file order. A JSON `null` is NaN.
#[derive(Debug, Default)]
pub struct ParsedScores {
    pub frames: Vec<u64>,
    /// Each per-frame key, with a frame number and a score for each frame that has the key.
    pub columns: Vec<(String, Vec<(u64, f64)>)>,
    /// Each pooled key, with its score for each pooling method.
    pub pooled: Vec<(String, NamedScores)>,
    pub aggregates: NamedScores,
    column_indices: HashMap<String, usize>,
}

type NamedScores = Vec<(String, f64)>;

fn wrap_parser_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    ErrorKind::Input.because(MALFORMED_MESSAGE).with_source(error)
}

/// Reads a report file as UTF-8, or as UTF-16 if its byte-order mark says so.
pub fn read_text(path: &Path) -> Result<String> {
    let wrap_io_error = |error| ErrorKind::Input.because("cannot be read").with_source(error);
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(wrap_io_error)?, Vec::new());
    (&mut file).take(1024).read_to_end(&mut bytes).map_err(wrap_io_error)?;
    if !encoding_rs::UTF_8.decode(&bytes).0.trim_start().starts_with(['{', '<']) {
        fail!(Input, "not a JSON or XML report");
    }
    if file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(wrap_io_error)? as u64 == MAX_FILE_BYTES {
        fail!(Input, "too large for a report: the limit is {} GiB", MAX_FILE_BYTES >> 30);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(wrap_parser_error)
}

impl ParsedScores {
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim_start().starts_with('<') { Self::from_xml(text) } else { Self::from_json(text) }
    }

    fn push_frame(&mut self, frame: u64, scores: NamedScores) -> Result<()> {
        self.frames.push(frame);
        for (key, score) in scores {
            let index = *self.column_indices.entry(key).or_insert_with_key(|key| {
                self.columns.push((key.clone(), Vec::new()));
                self.columns.len() - 1
            });
            if index >= MAX_KEY_COUNT {
                fail!(Input, "more than {MAX_KEY_COUNT} per-frame keys");
            }
            let (key, column) = &mut self.columns[index];
            if column.last().is_some_and(|&(previous_frame, _)| previous_frame == frame) {
                fail!(Input, "duplicate score for {key} in frame {frame}");
            }
            column.push((frame, score));
        }
        Ok(())
    }

    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Document {
            #[serde(deserialize_with = "deserialize_frames")]
            frames: ParsedScores,
            #[serde(default)]
            pooled_metrics: JsonObject<ScoreObject>,
            #[serde(default)]
            aggregate_metrics: ScoreObject,
        }
        let Document { frames, pooled_metrics, aggregate_metrics } = parse_json(text)?;
        let pooled =
            pooled_metrics.0.into_iter().map(|(key, methods)| (key, methods.into_scores())).collect();
        Ok(Self { pooled, aggregates: aggregate_metrics.into_scores(), ..frames })
    }

    fn from_xml(text: &str) -> Result<Self> {
        let (mut reader, mut scores, mut is_closed) =
            (quick_xml::Reader::from_str(text), Self::default(), false);
        loop {
            match reader.read_event().map_err(wrap_parser_error)? {
                Event::Start(element) | Event::Empty(element) => scores.push_element(&element)?,
                Event::End(element) => is_closed = element.name().as_ref() == "VMAF",
                Event::Eof if is_closed => return Ok(scores),
                Event::Eof => fail!(Input, "{MALFORMED_MESSAGE}: missing </VMAF>"),
                _ => {}
            }
        }
    }

    fn push_element(&mut self, element: &BytesStart) -> Result<()> {
        match element.name().as_ref() {
            "frame" => {
                let (label, scores) = parse_attributes(element, "frameNum")?;
                let Ok(frame) = label.parse() else {
                    fail!(Input, "{MALFORMED_MESSAGE}: frameNum is {label:?}")
                };
                self.push_frame(frame, scores)?;
            }
            "metric" => self.pooled.push(parse_attributes(element, "name")?),
            "aggregate_metrics" => self.aggregates.extend(parse_attributes(element, "")?.1),
            _ => {}
        }
        Ok(())
    }
}

/// Returns the text of `label_attribute`, and all other attributes as scores.
fn parse_attributes(element: &BytesStart, label_attribute: &str) -> Result<(String, NamedScores)> {
    let (mut label, mut scores) = (String::new(), Vec::new());
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(wrap_parser_error)?;
        let name = attribute.key.into_inner();
        let value =
            attribute.normalized_value(quick_xml::XmlVersion::Implicit1_0).map_err(wrap_parser_error)?;
        if name == label_attribute {
            label = value.into();
        } else if let Ok(score) = value.parse() {
            scores.push((unescape_name(name), score));
        } else {
            fail!(Input, "{MALFORMED_MESSAGE}: {name} is {value:?}");
        }
    }
    Ok((label, scores))
}

/// The members of a JSON object in file order, including duplicates.
#[derive(Default)]
struct JsonObject<T>(Vec<(String, T)>);

type ScoreObject = JsonObject<Option<f64>>;

impl ScoreObject {
    fn into_scores(self) -> NamedScores {
        self.0.into_iter().map(|(key, score)| (key, score.unwrap_or(f64::NAN))).collect()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for JsonObject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for JsonObject<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of scores")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Consumes one frame at a time, so that keys are not stored for each frame.
fn deserialize_frames<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ParsedScores, D::Error> {
    deserializer.deserialize_seq(ParsedScores::default())
}

impl<'de> Visitor<'de> for ParsedScores {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of frames")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct FrameEntry {
            #[serde(rename = "frameNum")]
            number: u64,
            metrics: ScoreObject,
        }
        while let Some(FrameEntry { number, metrics }) = sequence.next_element()? {
            self.push_frame(number, metrics.into_scores()).map_err(serde::de::Error::custom)?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparse_keys_store_only_the_scores_in_the_file() {
        let format_frame =
            |frame| format!(r#"{{"frameNum":{frame},"metrics":{{"k{}":1}}}}"#, frame % MAX_KEY_COUNT);
        let frames: Vec<_> = (0..20_000).map(format_frame).collect();
        let scores = ParsedScores::parse(&format!(r#"{{"frames":[{}]}}"#, frames.join(","))).unwrap();
        assert_eq!(scores.columns.len(), MAX_KEY_COUNT);
        assert_eq!(scores.columns.iter().map(|(_, column)| column.len()).sum::<usize>(), 20_000);
    }
}
