//! The mapping from a regression's output to the reported score.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Result, fail};

/// A polynomial, then a piecewise linear function through `knots`, then clamping to the input. Each is optional.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transform {
    #[serde(deserialize_with = "deserialize_boolean")]
    pub enabled: bool,
    pub p0: Option<f64>,
    pub p1: Option<f64>,
    pub p2: Option<f64>,
    pub knots: Option<Vec<[f64; 2]>>,
    #[serde(deserialize_with = "deserialize_boolean")]
    pub out_lte_in: bool,
    #[serde(deserialize_with = "deserialize_boolean")]
    pub out_gte_in: bool,
}

/// Model files write booleans both as JSON booleans and as strings.
fn deserialize_boolean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let flag = value.as_bool().or_else(|| value.as_str()?.parse().ok());
    flag.ok_or_else(|| D::Error::custom(format!("score_transform: expected true or false, found {value}")))
}

impl Transform {
    pub fn validate(&self) -> Result<()> {
        let is_valid_segment = |[a, b]: &[[f64; 2]; 2]| {
            a[0] < b[0] && a[1] <= b[1] && ((b[1] - a[1]) / (b[0] - a[0])).is_finite()
        };
        let are_valid_knots =
            |knots: &[[f64; 2]]| knots.len() > 1 && knots.array_windows().all(is_valid_segment);
        if !self.knots.as_deref().is_none_or(are_valid_knots) {
            fail!(
                Model,
                "score_transform requires two or more knots, with increasing inputs and non-decreasing outputs"
            );
        }
        Ok(())
    }

    pub fn apply(&self, input: f64) -> f64 {
        let terms = [self.p0, self.p1.map(|p| p * input), self.p2.map(|p| p * input * input)];
        let mut score = terms.into_iter().flatten().reduce(|sum, term| sum + term).unwrap_or(input);
        if let Some(knots) = &self.knots {
            // The first and last segments are extrapolated.
            let index = knots.partition_point(|knot| knot[0] <= score).clamp(1, knots.len() - 1) - 1;
            let ([x0, y0], [x1, y1]) = (knots[index], knots[index + 1]);
            let slope = (y1 - y0) / (x1 - x0);
            score = slope * score + (y0 - x0 * slope);
        }
        // `min` and `max` discard a NaN operand, and a constant polynomial ignores its input.
        if input.is_nan() || score.is_nan() {
            return f64::NAN;
        }
        if self.out_lte_in {
            score = score.min(input);
        }
        if self.out_gte_in {
            score = score.max(input);
        }
        score
    }
}
