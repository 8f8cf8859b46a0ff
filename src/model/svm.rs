//! Support vector regression, and LIBSVM's text format.

use std::collections::HashMap;

use strum::{EnumString, VariantNames};

use super::parse_variant;
use crate::error::{Result, fail};

/// Far above any trained model, and low enough to bound the memory that a crafted file can allocate.
const MAX_COORDINATES: usize = 1 << 24;

/// The header lines that LIBSVM writes. Those from `label` on do not affect a regression's prediction.
const HEADER_KEYS: [&str; 13] = [
    "svm_type",
    "kernel_type",
    "degree",
    "gamma",
    "coef0",
    "nr_class",
    "total_sv",
    "rho",
    "label",
    "nr_sv",
    "probA",
    "probB",
    "prob_density_marks",
];

/// The supported values of `svm_type`. Both predict in the same way.
#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum SvmType {
    NuSvr,
    EpsilonSvr,
}

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum KernelType {
    Linear,
    Polynomial,
    Rbf,
    Sigmoid,
}

#[derive(Clone, Debug)]
pub enum Kernel {
    Linear,
    Polynomial { gamma: f64, coef0: f64, degree: i32 },
    Rbf { gamma: f64 },
    Sigmoid { gamma: f64, coef0: f64 },
}

#[derive(Clone, Debug)]
pub struct Svm {
    pub kernel: Kernel,
    pub rho: f64,
    /// Each support vector's coefficient, followed by its coordinates.
    pub vectors: Vec<f64>,
}

fn parse_number(text: &str) -> Result<f64> {
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok(value),
        _ => fail!(Model, "expected a finite number, found {text:?}"),
    }
}

/// The `KEY VALUE` lines that precede the support vectors.
struct Header<'a>(HashMap<&'a str, &'a str>);

impl<'a> Header<'a> {
    fn parse(lines: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut values = HashMap::new();
        for line in lines {
            let (key, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            if !HEADER_KEYS.contains(&key) {
                fail!(Model, "unsupported header line {key:?}");
            }
            if values.insert(key, value.trim()).is_some() {
                fail!(Model, "duplicate {key} line");
            }
        }
        Ok(Self(values))
    }

    fn get_text(&self, key: &str) -> Result<&'a str> {
        let Some(text) = self.0.get(key) else { fail!(Model, "missing {key} line") };
        Ok(text)
    }

    fn get_number(&self, key: &str) -> Result<f64> {
        parse_number(self.get_text(key)?).map_err(|error| error.with_context(key))
    }

    fn get_kernel(&self) -> Result<Kernel> {
        // Any other gamma or degree makes the kernel constant or unbounded.
        let get_gamma = || match self.get_number("gamma")? {
            gamma if gamma > 0.0 => Ok(gamma),
            gamma => fail!(Model, "gamma is {gamma}; expected a positive number"),
        };
        let get_degree = || match self.get_number("degree")? {
            degree if degree >= 1.0 && degree == f64::from(degree as i32) => Ok(degree as i32),
            degree => fail!(Model, "degree is {degree}; expected a positive integer"),
        };
        Ok(match parse_variant("kernel_type", self.get_text("kernel_type")?)? {
            KernelType::Linear => Kernel::Linear,
            KernelType::Polynomial => Kernel::Polynomial {
                gamma: get_gamma()?,
                coef0: self.get_number("coef0")?,
                degree: get_degree()?,
            },
            KernelType::Rbf => Kernel::Rbf { gamma: get_gamma()? },
            KernelType::Sigmoid => Kernel::Sigmoid { gamma: get_gamma()?, coef0: self.get_number("coef0")? },
        })
    }
}

/// Parses `COEFFICIENT INDEX:VALUE...` into `vector`, whose element 0 is the coefficient.
fn parse_support_vector(line: &str, vector: &mut [f64]) -> Result<()> {
    let (mut fields, mut previous_index) = (line.split_ascii_whitespace(), 0);
    vector[0] = parse_number(fields.next().unwrap_or_default())?;
    for field in fields {
        match field.split_once(':').map(|(index, value)| (index.parse(), value)) {
            Some((Ok(index), value)) if (previous_index + 1..vector.len()).contains(&index) => {
                (vector[index], previous_index) = (parse_number(value)?, index)
            }
            _ => fail!(
                Model,
                "invalid coordinate {field:?}; expected INDEX:VALUE with ascending indices from 1 to {}",
                vector.len() - 1
            ),
        }
    }
    Ok(())
}

impl Svm {
    pub fn parse(text: &str, feature_count: usize) -> Result<Self> {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let header = Header::parse(lines.by_ref().take_while(|line| *line != "SV"))?;
        parse_variant::<SvmType>("svm_type", header.get_text("svm_type")?)?;
        if let Some(class_count) = header.0.get("nr_class").filter(|&&text| text != "2") {
            fail!(Model, "nr_class is {class_count}; expected 2 for a regression");
        }
        let (kernel, rho) = (header.get_kernel()?, header.get_number("rho")?);

        let (vector_count, declared_count) = (lines.clone().count(), header.get_number("total_sv")?);
        if vector_count as f64 != declared_count {
            fail!(Model, "total_sv is {declared_count}, but the number of support vectors is {vector_count}");
        }
        let stride = 1 + feature_count;
        if vector_count * stride > MAX_COORDINATES {
            fail!(Model, "too many support vectors: the limit is {MAX_COORDINATES} coordinates");
        }
        let mut vectors = vec![0.0; vector_count * stride];
        for (line, vector) in lines.zip(vectors.chunks_mut(stride)) {
            parse_support_vector(line, vector)?;
        }
        let magnitude = vectors.iter().step_by(stride).fold(0.0, |sum, coefficient| sum + coefficient.abs());
        if magnitude == 0.0 || !(magnitude + rho.abs()).is_finite() {
            fail!(Model, "the support vector coefficients are absent, all zero, or overflow when summed");
        }
        Ok(Self { kernel, rho, vectors })
    }

    pub fn predict(&self, features: &[f64]) -> f64 {
        let evaluate_term = |vector: &[f64]| {
            let pairs = || features.iter().zip(&vector[1..]);
            let dot_product = || pairs().map(|(a, b)| a * b).sum::<f64>();
            vector[0]
                * match self.kernel {
                    Kernel::Linear => dot_product(),
                    Kernel::Polynomial { gamma, coef0, degree } => {
                        (gamma * dot_product() + coef0).powi(degree)
                    }
                    Kernel::Rbf { gamma } => {
                        (-gamma * pairs().map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp()
                    }
                    Kernel::Sigmoid { gamma, coef0 } => (gamma * dot_product() + coef0).tanh(),
                }
        };
        self.vectors.chunks(1 + features.len()).map(evaluate_term).sum::<f64>() - self.rho
    }
}
