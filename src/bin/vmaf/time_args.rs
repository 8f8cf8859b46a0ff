//! The flags that select a time range.

use std::time::Duration;

use clap::Args;
use vmaf::input::{Pairing, TimeRange};

#[derive(Args)]
pub struct TimeArgs {
    /// Score from this timestamp of the reference, in seconds or as hh:mm:ss.mmm. Frames keep a full run's numbers and scores
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "shard")]
    start: Option<Duration>,
    /// Score for this long
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "shard")]
    duration: Option<Duration>,
}

impl TimeArgs {
    /// With a time range, the frame limit counts from its start.
    pub fn apply(&self, pairing: Pairing) -> Pairing {
        if self.start.or(self.duration).is_none() {
            return pairing;
        }
        let range = TimeRange {
            start: self.start.unwrap_or_default(),
            duration: self.duration,
            max_frame_count: pairing.limit,
        };
        Pairing { time_range: Some(range), limit: None, ..pairing }
    }
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let fields: Vec<_> = text.trim().split(':').collect();
    let add_field = |seconds: f64, (index, field): (usize, &&str)| {
        let is_number = field.chars().all(|c| c.is_ascii_digit() || c == '.' && index + 1 == fields.len());
        let value = field.parse::<f64>().ok().filter(|&value| is_number && (index == 0 || value < 60.0))?;
        Some(60.0 * seconds + value)
    };
    let seconds = fields.iter().enumerate().try_fold(0.0, add_field).filter(|_| fields.len() <= 3);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected seconds, mm:ss or hh:mm:ss.mmm")
}

#[test]
fn a_time_is_seconds_or_a_clock() {
    let times =
        ["90", "1.5", "01:30", "1:00:00.25", "90:00"].map(|text| parse_time(text).unwrap().as_secs_f64());
    assert_eq!(times, [90.0, 1.5, 90.0, 3600.25, 5400.0]);
    for text in
        ["", "-1", "1:60", "1.5:00", "1:2:3:4", "1,5", "nan", "1e400", "1:", "99999999999999999999999"]
    {
        assert!(parse_time(text).is_err(), "{text}");
    }
}
