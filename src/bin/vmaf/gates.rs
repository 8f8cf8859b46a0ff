//! `--fail_below` and `--fail_above`: limits on pooled scores that decide the exit status.

use std::fmt;

use anyhow::{Result, bail};
use clap::Args;
use vmaf::{ErrorKind, Model, Pool, Report};

#[derive(Args, Clone)]
#[command(rename_all = "snake_case")]
pub struct GateArgs {
    /// Exit with 104 if a video's pooled score is below VALUE, as in vmaf=93 or vmaf:p5=85. May be repeated
    #[arg(long, value_name = "KEY[:POOL]=VALUE", value_parser = parse_gate)]
    fail_below: Vec<Gate>,
    /// The same if it is above VALUE, for metrics where lower is better
    #[arg(long, value_name = "KEY[:POOL]=VALUE", value_parser = parse_gate)]
    fail_above: Vec<Gate>,
}

#[derive(Clone)]
struct Gate {
    key: String,
    pool: Option<Pool>,
    limit: f64,
}

fn parse_gate(text: &str) -> Result<Gate, &'static str> {
    let (name, limit) = text.rsplit_once('=').ok_or("expected KEY=VALUE or KEY:POOL=VALUE")?;
    let limit = limit
        .trim()
        .parse()
        .ok()
        .filter(|limit: &f64| limit.is_finite())
        .ok_or("VALUE is not a finite number")?;
    let pooled_key = name.rsplit_once(':').and_then(|(key, pool)| Some((key, Some(pool.parse().ok()?))));
    let (key, pool) = pooled_key.unwrap_or((name, None));
    Ok(Gate { key: key.into(), pool, limit })
}

/// A limit that a video has missed.
#[derive(Debug)]
pub struct GateFailure(String);

impl fmt::Display for GateFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for GateFailure {}

impl Gate {
    /// A model's label stands for its key. An aggregate has no pooling method.
    fn get_score(&self, report: &Report) -> Option<f64> {
        let model = report.provenance().models.iter().find(|model| model.label == self.key);
        let key = model.filter(|_| report.scores(&self.key).is_none()).map_or(&self.key, |model| &model.name);
        self.pool.map_or_else(|| report.get_clip_score(key), |pool| Some(pool.apply(report.scores(key)?)))
    }
}

impl GateArgs {
    pub fn is_empty(&self) -> bool {
        self.fail_below.is_empty() && self.fail_above.is_empty()
    }

    /// Fails if a gate names none of `keys` and `models`, so that no scoring is wasted on a typo.
    pub fn check_keys(&self, keys: &[&str], models: &[Model]) -> Result<()> {
        let is_known = |key: &str| {
            keys.is_empty() || keys.contains(&key) || models.iter().any(|model| model.label() == key)
        };
        if let Some(Gate { key, .. }) =
            self.fail_below.iter().chain(&self.fail_above).find(|gate| !is_known(&gate.key))
        {
            bail!(ErrorKind::Usage.because(format!(
                "a gate names {key}, which is no key or KEY:POOL of this run; add a --feature, or use one of {}",
                keys.join(", ")
            )));
        }
        Ok(())
    }

    /// A score that is missing or NaN misses its limit.
    pub fn list_failures(&self, report: &Report) -> Vec<GateFailure> {
        let gates = self
            .fail_below
            .iter()
            .map(|gate| (gate, true))
            .chain(self.fail_above.iter().map(|gate| (gate, false)));
        let check_gate = |(gate, is_minimum): (&Gate, bool)| {
            let (name, Gate { key, pool, limit }) = (report.name(), gate);
            let label = pool.map_or(key.clone(), |pool| format!("{key}:{pool}"));
            let message = match gate.get_score(report).filter(|score| !score.is_nan()) {
                None => format!("{name} has no score for {label}"),
                Some(score) if is_minimum && score < *limit => {
                    format!("{name}: {label} is {score:.6}, below {limit}")
                }
                Some(score) if !is_minimum && score > *limit => {
                    format!("{name}: {label} is {score:.6}, above {limit}")
                }
                Some(_) => return None,
            };
            Some(GateFailure(message))
        };
        gates.filter_map(check_gate).collect()
    }
}
